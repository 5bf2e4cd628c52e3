//! The generic tab for any chart that the server builds for a cell (a model, a dataset and a condition). The charts are
//! defined in `methods::charts`.

use super::layout;
use crate::{
    components::{
        content::{self, CellScores},
        filters::{self, CellChoice},
        findings, html, score, warnings,
    },
    route::RunRoute,
};
use domain::api::views::{ChartView, Overview};
use leptos::prelude::*;

pub fn page(route: &RunRoute, Overview { run, scores, charts, .. }: &Overview, chart: &ChartView) -> AnyView {
    if charts.iter().all(|tab| tab.id != route.chart) {
        return layout::not_run(run, &chart.needs);
    }
    let (experiment, cell) = (&run.spec.experiment, route.filter.cell());
    let opening = findings::for_cell(run, scores, &route.chart, &cell);
    let body = match &chart.content {
        Some(body) => content::view(body, Some(&CellScores { run: &run.id, scores, cell: &cell })),
        None => score::none_yet(run),
    };
    view! {
        <div class="filters">{filters::cell_pills(route, experiment, CellChoice::One, &experiment.datasets)}</div>
        {opening}
        {html::lead(&chart.lead)}
        {warnings::collapsed(run, scores, |warned| warned.is_within(&cell))}
        {body}
    }
    .into_any()
}
