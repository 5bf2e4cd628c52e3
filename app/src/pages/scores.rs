//! Run: every test's scores for every cell, the warnings, and what they were computed from.

use super::provenance;
use crate::{
    parts::{
        self,
        choices::{self, Choice},
        save, score, table,
    },
    route::At,
};
use domain::{
    api::views::Overview,
    experiment::{
        BASELINE, Cell, POOLED,
        catalogue::{MetricInfo, MetricRole, TestInfo},
    },
};
use leptos::prelude::*;

/// With more datasets than this, one is shown at a time.
const MOST_DATASETS: usize = 4;

/// With more conditions than this, one is shown at a time, beside the baseline.
const MOST_CONDITIONS: usize = 4;

pub fn page(at: &At, overview: &Overview) -> AnyView {
    let Overview { run, scores, .. } = overview;
    if scores.metrics.is_empty() {
        return (score::none_yet(run), provenance::section(overview)).into_any();
    }
    let datasets = &run.spec.experiment.datasets;
    let chosen = datasets.iter().find(|name| **name == at.filter.dataset).map_or(POOLED, String::as_str);
    let chosen = Some(chosen).filter(|_| datasets.len() > MOST_DATASETS);
    let choice = |name: &str| {
        let label = if name == POOLED { "All" } else { choices::short_dataset(name, datasets) };
        Choice::new(label, at.filtered(|filter| filter.dataset = name.into()).href(), chosen == Some(name))
    };
    let pills = chosen.map(|_| {
        choices::folding_pills(
            "Dataset",
            [POOLED].into_iter().chain(datasets.iter().map(String::as_str)).map(choice).collect(),
        )
    });
    let mut cells = scores.cells();
    cells.retain(|cell| chosen.is_none_or(|name| name == cell.dataset));
    let conditions = run.spec.experiment.conditions();
    let one = (conditions.len() > MOST_CONDITIONS && run.spec.experiment.intervenes()).then(|| {
        let at = at.filtered(|filter| filter.complete(Cell { condition: BASELINE.into(), ..Cell::default() }));
        cells.retain(|cell| cell.condition == BASELINE || cell.condition == at.filter.condition);
        choices::condition_pills(&at, conditions, None)
    });
    let pills = parts::boxed("filters", (pills, one));
    let has_failed = |cell: &Cell| scores.assessment(cell).is_some_and(|found| found.failure.is_some());
    let warnings =
        score::warnings(run, scores, |cell| has_failed(cell) || cells.iter().any(|shown| cell.is_within(shown)));
    let warnings = (!warnings.is_empty())
        .then(|| parts::section("Before you trust these", "", parts::boxed("warnings", warnings)));
    let guide = format!(
        "Under each value are its {} interval and the number of traces. Select a value to see its items. A verdict \
         compares a condition with its baseline on the same items.",
        run.spec.experiment.statistics.level()
    );
    view! {
        {pills}
        {warnings}
        <div class="toolbar"><p class="lead">{guide}</p>{downloads(overview)}</div>
        {scores.tests.iter().map(|test| section(overview, test, &cells)).collect_view()}
        {provenance::section(overview)}
    }
    .into_any()
}

fn downloads(Overview { run, scores, .. }: &Overview) -> AnyView {
    let (scores, name) = (std::sync::Arc::new(scores.clone()), format!("{} scores", run.id));
    let (exact, file) = (scores.clone(), name.clone());
    let csv = parts::button("All scores as CSV", move || save::csv(&file, &exact.exact_rows()));
    parts::boxed(
        "tools",
        (csv, parts::button("The main ones as LaTeX", move || save::latex(&name, &scores.rounded_rows()))),
    )
}

fn section(Overview { run, scores, .. }: &Overview, test: &TestInfo, cells: &[&Cell]) -> Option<AnyView> {
    let has_test = |cell: &&Cell| scores.metrics.iter().any(|row| row.test == test.name && row.cell == **cell);
    let cells: Vec<&Cell> = cells.iter().copied().filter(has_test).collect();
    let heading = |cell: &&Cell| {
        let dataset = if cell.dataset == POOLED { "All datasets" } else { &cell.dataset };
        (parts::span("line", dataset), parts::span("line quiet", run.spec.experiment.arm(cell))).into_any()
    };
    let row = |info: &&MetricInfo| {
        let value = |cell: &&Cell| {
            let figure = scores.find(cell, &info.name).map(|metric| score::figure(&run.id, metric, info.scale));
            (figure, scores.difference(cell, &info.name).map(|found| score::verdict(found, info.scale))).into_any()
        };
        [score::meaning(info)].into_iter().chain(cells.iter().map(value)).collect()
    };
    let table = |label: &str, infos: &[&MetricInfo]| {
        let head = [parts::text("Score")].into_iter().chain(cells.iter().map(heading)).collect();
        (!infos.is_empty())
            .then(|| parts::boxed("card flush scores", table::table(label, head, infos.iter().map(row).collect())))
    };
    // A long test keeps its details a click away.
    let (shown, details): (Vec<_>, Vec<_>) =
        test.metrics.iter().partition(|info| info.role != MetricRole::Detail || test.metrics.len() <= 10);
    let more = table(&format!("{}, in detail", test.title), &details)
        .map(|table| parts::folded(format!("{} more scores", details.len()), table));
    (!cells.is_empty()).then(|| parts::section(&test.title, &test.summary, (table(&test.title, &shown), more)))
}
