//! The Scores tab: the run's findings, then every test's scores for every cell, with the warnings and the run's
//! provenance.

mod provenance;
pub mod summary;

use crate::{
    components::{
        choices::{self, Choice},
        filters, html, score, table, warnings,
    },
    dom::download,
    pages::run::layout,
    route::RunRoute,
};
use domain::{
    api::views::Overview,
    experiment::{
        BASELINE, Cell, POOLED,
        catalogue::{MetricInfo, MetricRole, TestInfo},
    },
};
use leptos::prelude::*;

/// With more datasets than this, the tab shows one dataset at a time.
const MAX_DATASETS: usize = 4;

/// With more conditions than this, the tab shows one condition at a time, beside the baseline.
const MAX_CONDITIONS: usize = 4;

pub fn page(route: &RunRoute, overview: &Overview) -> AnyView {
    let Overview { run, scores, .. } = overview;
    if scores.metrics.is_empty() {
        return (score::none_yet(run), provenance::section(overview)).into_any();
    }
    let datasets = &run.spec.experiment.datasets;
    let chosen = datasets.iter().find(|name| **name == route.filter.dataset).map_or(POOLED, String::as_str);
    let chosen = Some(chosen).filter(|_| datasets.len() > MAX_DATASETS);
    let choice = |name: &str| {
        let label = if name == POOLED { "All" } else { filters::short_dataset(name, datasets) };
        Choice::new(label, route.filtered(|filter| filter.dataset = name.into()).href(), chosen == Some(name))
    };
    let pills = chosen.map(|_| {
        choices::collapsible_pills(
            "Dataset",
            [POOLED].into_iter().chain(datasets.iter().map(String::as_str)).map(choice).collect(),
        )
    });
    let mut cells = scores.cells();
    cells.retain(|cell| chosen.is_none_or(|name| name == cell.dataset));
    let conditions = run.spec.experiment.conditions();
    let condition_pills = (conditions.len() > MAX_CONDITIONS && run.spec.experiment.has_interventions()).then(|| {
        let route = route.filtered(|filter| filter.fill_from(Cell { condition: BASELINE.into(), ..Cell::default() }));
        cells.retain(|cell| cell.condition == BASELINE || cell.condition == route.filter.condition);
        filters::condition_pills(&route, conditions, None)
    });
    let pills = html::div("filters", (pills, condition_pills));
    let has_failed = |cell: &Cell| scores.assessment(cell).is_some_and(|assessment| assessment.failure.is_some());
    let warnings = warnings(overview, |cell| has_failed(cell) || cells.iter().any(|shown| cell.is_within(shown)));
    let guide = format!(
        "Select a value for its traces, or its {} interval for how many were scored and excluded. A verdict \
         compares a condition with its baseline on the same items.",
        run.spec.experiment.statistics.level()
    );
    view! {
        {summary::view(overview, ())}
        {warnings}
        {html::section("All scores", guide, html::div("toolbar", (pills, downloads(overview))))}
        {scores.tests.iter().map(|test| section(overview, test, &cells)).collect_view()}
        {provenance::section(overview)}
    }
    .into_any()
}

/// The warnings about the cells that `is_shown` accepts, collapsed. `None` if there are none.
pub fn warnings(Overview { run, scores, .. }: &Overview, is_shown: impl Fn(&Cell) -> bool) -> Option<AnyView> {
    let warnings = warnings::grouped(run, scores, is_shown);
    let label = format!("Every warning, with what to do about it ({})", warnings.len());
    (!warnings.is_empty()).then(|| html::div("cautions", html::details(label, html::div("warnings", warnings))))
}

fn downloads(Overview { run, scores, .. }: &Overview) -> AnyView {
    let (scores, name) = (std::sync::Arc::new(scores.clone()), format!("{} {} scores", layout::summary(run), run.id));
    let (exact, file) = (scores.clone(), name.clone());
    let csv = html::button("All scores as CSV", move || download::csv(&file, &exact.exact_rows()));
    html::div(
        "tools",
        (csv, html::button("The main ones as LaTeX", move || download::latex(&name, &scores.rounded_rows()))),
    )
}

fn section(Overview { run, scores, .. }: &Overview, test: &TestInfo, cells: &[&Cell]) -> Option<AnyView> {
    let has_test = |cell: &&Cell| scores.metrics.iter().any(|row| row.test == test.name && row.cell == **cell);
    let cells: Vec<&Cell> = cells.iter().copied().filter(has_test).collect();
    let heading = |cell: &&Cell| {
        let dataset = if cell.dataset == POOLED { "All datasets" } else { &cell.dataset };
        (html::span("line", dataset), html::span("line quiet", run.spec.experiment.arm_label(cell))).into_any()
    };
    let row = |info: &&MetricInfo| {
        let value = |cell: &&Cell| {
            let figure = scores.find(cell, &info.name).map(|metric| score::figure(&run.id, metric, info.scale));
            (figure, scores.difference(cell, &info.name).map(|difference| score::verdict(difference, info))).into_any()
        };
        [score::meaning(info)].into_iter().chain(cells.iter().map(value)).collect()
    };
    let table = |label: &str, infos: &[&MetricInfo]| {
        let head = [html::text("Score")].into_iter().chain(cells.iter().map(heading)).collect();
        (!infos.is_empty())
            .then(|| html::div("card flush scores", table::table(label, head, infos.iter().map(row).collect())))
    };
    // If a test has more than 10 metrics, those with the role `Detail` go into a collapsed table.
    let (shown, details): (Vec<_>, Vec<_>) =
        test.metrics.iter().partition(|info| info.role != MetricRole::Detail || test.metrics.len() <= 10);
    let more = table(&format!("{}, in detail", test.title), &details)
        .map(|table| html::details(format!("{} more scores", details.len()), table));
    (!cells.is_empty()).then(|| html::section(&test.title, &test.summary, (table(&test.title, &shown), more)))
}
