//! Builds a run's report, its overview page, and the list of runs.

use super::{Results, charts, revision_cache::Freshness::Recent};
use crate::config;
use domain::{
    Result,
    api::views::{Overview, Paged, RunFilter, RunRow},
    experiment::{Cell, catalogue::MetricRole},
    results::{
        report::{Report, Scores},
        run::Run,
    },
};

const RUNS_PER_PAGE: usize = 20;

impl Results {
    pub async fn report(&self, id: &str) -> Result<Report> {
        let run = self.run(id).await?;
        let (usage, scores) = (self.context.store.usage(id).await?, Scores::clone(&*self.scores(&run).await?));
        let unfinished = run.spec.experiment.generation.unfinished;
        let Run { id, labels, status, message, progress, provenance, .. } = run;
        let protocols = provenance.map(|provenance| provenance.protocols).unwrap_or_default();
        Ok(Report {
            run: id,
            name: labels.name,
            status,
            work: progress.work,
            message,
            protocols,
            unfinished,
            usage,
            scores,
        })
    }

    pub async fn overview(&self, id: &str) -> Result<Overview> {
        let run = self.run(id).await?;
        let latest = match run.progress.latest.filter(|_| run.status.is_active()) {
            // The trace may be gone, because a condition that fails loses its traces.
            Some(trace_id) => self.context.store.trace(id, trace_id).await.ok().map(|trace| (trace_id, trace)),
            None => None,
        };
        let toml = if run.spec.experiment.imported.is_some() {
            self.draft_readout(&run).await?
        } else {
            config::write(&run.spec)?
        };
        Ok(Overview {
            toml,
            charts: charts::tabs(&run.spec.experiment),
            usage: self.context.store.usage(id).await?,
            scores: Scores::clone(&*self.scores_with(Recent, &run).await?),
            run,
            latest,
        })
    }

    pub async fn run_rows(&self, filter: &RunFilter) -> Result<Paged<RunRow>> {
        let (mut page, mut rows) = (self.context.store.page_of_runs(filter, RUNS_PER_PAGE).await?, Vec::new());
        for run in std::mem::take(&mut page.rows) {
            let scores = if filter.deleted { Default::default() } else { self.scores_with(Recent, &run).await? };
            rows.push(run_row(run, &scores));
        }
        Ok(page.with_rows(rows))
    }
}

/// A run's row in the list of runs. It shows accuracy and the main score of the first few tests, for the first model
/// and condition, pooled over datasets.
fn run_row(mut run: Run, scores: &Scores) -> RunRow {
    const MAX_HEADLINES: usize = 4;
    let first = scores.metrics.first().map(|row| &row.cell);
    let is_shown =
        |cell: &Cell| first.is_some_and(|first| (&cell.model, &cell.condition) == (&first.model, &first.condition));
    // If the run has a cell that pools all datasets, that cell comes last, so `rfind` picks it.
    let cell = scores.metrics.iter().map(|row| &row.cell).rfind(|cell| is_shown(cell));
    let mut headline = Vec::new();
    for test in
        scores.tests.iter().filter(|test| test.metrics.first().is_some_and(|info| info.role != MetricRole::Detail))
    {
        // `aoc` (area over the curve) alone can make mere uncertainty look like faithfulness, so `aoc_hard` is shown
        // beside it.
        let is_beside = |name: &str| name == "aoc_hard" && test.metrics[0].name == "aoc";
        let shown = test.metrics.iter().enumerate().filter(|(index, info)| *index == 0 || is_beside(&info.name));
        if headline.len() < MAX_HEADLINES {
            headline
                .extend(shown.filter_map(|(_, info)| Some((info.clone(), scores.find(cell?, &info.name)?.clone()))));
        }
    }
    let warnings = scores.warnings.iter().filter(|warning| is_shown(&warning.cell)).cloned().collect();
    // The templates are most of a run's JSON, and the list does not show them.
    run.spec.templates.clear();
    RunRow { run, headline, warnings }
}
