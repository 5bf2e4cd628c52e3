//! The opening of a run: its findings, beside the one chart that shows them best.

use crate::{
    components::{
        chart::{Axis, Form, Plot, PlotView, Point, Scope, Series},
        findings::{self, ShownFindings},
        html,
    },
    pages::interventions::trade_off,
    route::RunRoute,
};
use domain::{
    api::views::{Overview, ScoreFilter},
    experiment::catalogue::Scale,
    results::finding::FindingRow,
};
use leptos::prelude::*;

/// The most scores in the chart of a run that has one model and one condition.
const MAX_ROWS: usize = 7;

pub fn view(overview @ Overview { run, scores, .. }: &Overview, beside: impl IntoAny) -> AnyView {
    let experiment = &run.spec.experiment;
    ShownFindings::provide(experiment, &scores.findings);
    let list =
        findings::list(&scores.findings, &experiment.statistics.level(), &|finding| findings::links(&run.id, finding));
    let has_arms = experiment.cells().len() > experiment.datasets.len();
    let chart = has_arms.then(|| trade_off::lead_chart(overview)).flatten().or_else(|| quoted_scores(overview));
    html::div("summary", (list, html::div("stack", (chart, beside.into_any()))))
}

/// The scores that the first findings quote, each in a row with its interval.
fn quoted_scores(Overview { run, scores, .. }: &Overview) -> Option<AnyView> {
    let first = &scores.findings.first()?.rows.first()?.cell;
    let is_drawn = |row: &&FindingRow| row.against.is_none() && row.cell == *first && row.estimate.value.is_some();
    let rows = scores.findings.iter().flat_map(|finding| &finding.rows).filter(is_drawn);
    let rows = rows.filter_map(|row| Some((row, scores.info(&row.metric)?)));
    let rows = rows.filter(|(_, info)| matches!(info.scale, Scale::Rate | Scale::Share | Scale::Unit)).take(MAX_ROWS);
    let points: Vec<Point> = (rows.enumerate())
        .filter_map(|(index, (row, info))| {
            let href = RunRoute::items(&run.id, &row.cell, &row.metric, ScoreFilter::Scored).href();
            Point::in_row(&row.estimate, info.scale, index, &info.full_title(), href)
        })
        .collect();
    let (has_points, series) = (!points.is_empty(), vec![Series::new("", 0, Form::Rows, points)]);
    let x = Axis::percent(format!("Value, with its {} interval", run.spec.experiment.statistics.level()));
    let plot = Plot::rows("The scores behind the findings", x, series, &["Score", "Value", "Traces"]);
    has_points.then(|| Plot { scope: Scope::of(&run.spec.experiment, first).0, ..plot }.view(()))
}
