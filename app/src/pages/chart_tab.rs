//! The tab of any chart that the server builds: see `methods::charts`.

use super::frame;
use crate::{
    parts::{
        self,
        choices::{self, Arms},
        content::{self, CellScores},
        score,
    },
    route::At,
};
use domain::api::views::{ChartView, Overview};
use leptos::prelude::*;

pub fn page(at: &At, Overview { run, scores, charts, .. }: &Overview, chart: &ChartView) -> AnyView {
    if charts.iter().all(|tab| tab.id != at.chart) {
        return frame::not_run(run, &chart.needs);
    }
    let (experiment, cell) = (&run.spec.experiment, at.filter.cell());
    let body = match &chart.content {
        Some(body) => content::view(body, Some(&CellScores { run: &run.id, scores, cell: &cell })),
        None => score::none_yet(run),
    };
    view! {
        <div class="filters">{choices::cell_pills(at, experiment, Arms::One, &experiment.datasets)}</div>
        {parts::lead(&chart.lead)}
        {score::warnings_folded(run, scores, |warned| warned.is_within(&cell))}
        {body}
    }
    .into_any()
}
