//! Builds a run's report, its overview page, and the list of runs.

use super::{Results, charts, revision_cache::Freshness::Recent};
use crate::config;
use domain::{
    Result,
    api::views::{Overview, Paged, RunFilter, RunRow},
    results::{
        report::{Report, Scores},
        run::Run,
    },
};
use std::sync::Arc;

const RUNS_PER_PAGE: usize = 20;

impl Results {
    pub async fn report(&self, id: &str) -> Result<Report> {
        self.report_of(self.run(id).await?).await
    }

    /// The report of a run in this state, which another process may since have changed.
    pub async fn report_of(&self, run: Run) -> Result<Report> {
        let (usage, scores) = (self.context.store.usage(&run.id).await?, Scores::clone(&*self.scores(&run).await?));
        let unfinished = run.spec.experiment.generation.unfinished;
        let cost =
            usage.iter().filter_map(|(model, usage)| Some((model.clone(), run.spec.cost(model, usage)?))).collect();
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
            cost,
            grouped: None,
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
        let toml = if run.spec.experiment.imported.is_some() && run.spec.experiment.scan_of().is_none() {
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
        for mut run in std::mem::take(&mut page.rows) {
            let scores = if filter.deleted { Arc::default() } else { self.scores_with(Recent, &run).await? };
            // The templates are most of a run's JSON, and the list does not show them.
            run.spec.templates.clear();
            rows.push(RunRow { run, finding: scores.findings.first().cloned() });
        }
        Ok(page.with_rows(rows))
    }
}
