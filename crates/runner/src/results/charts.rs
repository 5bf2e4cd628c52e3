//! Builds the charts of `methods::charts` for a run.

use super::{Results, revision_cache::Freshness::Recent};
use domain::{
    Error, Result,
    api::views::{ChartTab, ChartView, RunView},
    experiment::{Cell, Experiment},
    results::{content::Content, report::Scores},
};
use methods::{
    charts::{CellScores, Chart},
    suite,
};

impl Results {
    pub async fn run_view(&self, id: &str) -> Result<RunView> {
        let run = self.run(id).await?;
        Ok(RunView { charts: tabs(&run.spec.experiment), run })
    }

    pub async fn chart(&self, run: &str, chart: &str, cell: &Cell) -> Result<ChartView> {
        let chart = suite::charts().find(|known| known.about().id == chart);
        let chart = chart.ok_or_else(|| Error::NotFound("there is no page at this address".into()))?;
        let scores = self.scores_with(Recent, &self.run(run).await?).await?;
        Ok(view(chart, build(chart, &scores, cell)))
    }
}

pub fn tabs(experiment: &Experiment) -> Vec<ChartTab> {
    let infos = suite::charts().filter(|chart| chart.applies(experiment)).map(Chart::about);
    infos.map(|info| ChartTab { id: info.id.into(), title: info.title.into() }).collect()
}

pub fn view(chart: &dyn Chart, content: Option<Content>) -> ChartView {
    let info = chart.about();
    ChartView { lead: info.lead.into(), needs: info.needs.into(), content }
}

/// Builds every chart that applies to the experiment, for every cell that has scores.
pub fn build_all(experiment: &Experiment, scores: &Scores) -> Vec<(String, Cell, Content)> {
    let cells = || scores.metrics.iter().filter(|row| row.metric == ALWAYS_SCORED).map(|row| &row.cell);
    let of = |chart: &'static dyn Chart| {
        cells().filter_map(move |cell| Some((chart.about().id.into(), cell.clone(), build(chart, scores, cell)?)))
    };
    suite::charts().filter(|chart| chart.applies(experiment)).flat_map(of).collect()
}

/// A cell has a row for this metric as soon as it has a trace.
const ALWAYS_SCORED: &str = "accuracy";

fn build(chart: &dyn Chart, scores: &Scores, cell: &Cell) -> Option<Content> {
    scores.find(cell, ALWAYS_SCORED).map(|_| chart.build(&CellScores { scores, cell }))
}
