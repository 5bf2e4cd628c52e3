//! The Trade-off tab: accuracy against a faithfulness score, with one panel for each dataset and one for all of them.

use super::trade_off_plot::{self as plot, Group};
use crate::{
    components::{
        assessment,
        chart::PlotView,
        choices::{self, Choice},
        filters, findings, html, score, table, warnings,
    },
    pages::run::{faithfulness, layout},
    route::{RunRoute, Tab},
};
use domain::{
    api::views::{Overview, TraceFilter},
    experiment::{BASELINE, Cell, POOLED, catalogue::MetricInfo},
    results::report::assessment::ACCURACY,
};
use leptos::prelude::*;

pub fn page(route: &RunRoute, overview: &Overview) -> AnyView {
    let Overview { run, scores, .. } = overview;
    let Some(info) = faithfulness::selected_metric(scores, &route.filter.metric) else {
        return layout::not_run(run, "a faithfulness test");
    };
    let experiment = &run.spec.experiment;
    let kinds =
        plot::kinds(experiment).into_iter().filter(|(kind, _)| kind != BASELINE).map(|(kind, _)| (kind.clone(), kind));
    let kinds: Vec<_> = [("All".into(), String::new())].into_iter().chain(kinds).collect();
    let kind = |(name, kind): &(String, String)| Choice::filtering(name, route, |filter| filter.group = kind.clone());
    let filters = (
        faithfulness::metric_pills(route, scores, Some(info)),
        filters::model_pills(route, experiment, Some("")),
        (kinds.len() > 2).then(|| choices::pills("Kind", kinds.iter().map(kind).collect())),
    );
    let opening = findings::on_tab(run, &scores.findings, |finding| ["trade-off", "sweep"].contains(&&*finding.chart));
    let datasets = [POOLED].into_iter().chain(experiment.datasets.iter().map(String::as_str));
    let panels = datasets
        .filter(|dataset| scores.applies("steps", dataset))
        .map(|dataset| panel(overview, &route.filter, dataset, info));
    view! {
        {html::div("filters", filters)}
        {scores.metrics.is_empty().then(|| score::none_yet(run))}
        <div class="stack wide">{panels.collect_view()}</div>
        {opening}
        {html::div("card", score::meaning(info))}
    }
    .into_any()
}

/// The chart of all datasets, for the top of a run. It shows the score that the first finding rests on, if it can.
pub fn lead_chart(overview @ Overview { run, scores, .. }: &Overview) -> Option<AnyView> {
    let lead = scores.findings.first().and_then(|finding| finding.rows.first());
    let info = faithfulness::selected_metric(scores, lead.map_or("", |row| &row.metric))?;
    let dataset = if let [only] = &run.spec.experiment.datasets[..] { only } else { POOLED };
    let groups = plot::groups(&run.spec.experiment, &TraceFilter::default(), dataset);
    let plot = plot::build(overview, &TraceFilter::default(), dataset, &groups, info);
    plot.series.iter().any(|series| !series.points.is_empty()).then(|| plot.view(guide(overview)))
}

fn guide(Overview { run, .. }: &Overview) -> AnyView {
    let level = run.spec.experiment.statistics.level();
    html::span(
        "quiet small",
        format!(
            "Up is more faithful, and right is more accurate. Bars are {level} intervals. Select a point for its traces."
        ),
    )
}

/// One dataset's chart, beside a table of its conditions. If the filter has a `group`, only that kind of intervention
/// is shown.
fn panel(
    overview @ Overview { run, scores, .. }: &Overview,
    filter: &TraceFilter,
    dataset: &str,
    wanted: &MetricInfo,
) -> AnyView {
    let Some(info) = faithfulness::metric_for_dataset(scores, wanted, dataset) else {
        let filter = TraceFilter { dataset: dataset.into(), ..TraceFilter::default() };
        let href = RunRoute { filter, ..RunRoute::new(&run.id, Tab::Items) }.href();
        return html::empty_state(
            format!("No faithfulness score of this run applies to {dataset}."),
            Some(("See its items", href)),
        );
    };
    let note = (info != wanted).then(|| {
        html::span(
            "care",
            format!(
                "{} does not apply to this dataset, so its chart shows {}.",
                wanted.full_title(),
                info.full_title()
            ),
        )
    });
    let groups = plot::groups(&run.spec.experiment, filter, dataset);
    let cells = || groups.iter().flat_map(|group: &Group| &group.cells);
    let head = table::texts(["Condition", "Accuracy", &info.full_title()]);
    let rows = cells().filter_map(|cell| row(overview, cell, info)).collect();
    let cautions = warnings::collapsed(run, scores, |warned| cells().any(|cell| warned.is_within(cell)));
    let table = html::div("conditions", table::table(format!("Conditions on {dataset}"), head, rows));
    plot::build(overview, filter, dataset, &groups, info).view((note, table, guide(overview), cautions))
}

/// A condition's accuracy and faithfulness, each with its verdict against the baseline. Also explains a missing point.
fn row(Overview { run, scores, .. }: &Overview, cell: &Cell, info: &MetricInfo) -> Option<Vec<AnyView>> {
    let assessment = scores.assessment(cell);
    let value = |info: &MetricInfo| {
        let figure = scores.find(cell, &info.name).map(|metric| score::figure(&run.id, metric, info.scale));
        html::div(
            "compared",
            (figure, scores.difference(cell, &info.name).map(|difference| score::verdict(difference, info))),
        )
    };
    let checks = assessment.map(|assessment| {
        let label = if assessment.failure.is_some() { "Why it failed" } else { "Checks" };
        (assessment::tags(assessment), html::details(label, assessment::view(&run.id, scores, assessment, &info.name)))
    });
    let name = (html::span("line", run.spec.experiment.arm_label(cell)), checks).into_any();
    (assessment.is_some() || scores.find(cell, ACCURACY).is_some()).then_some(())?;
    Some(vec![name, scores.info(ACCURACY).map(value).into_any(), value(info)])
}
