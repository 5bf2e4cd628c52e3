//! Loads a run's measurements and computes its scores. Both are cached until the run's revision changes. The revision
//! is a counter that rises whenever the run's results change.

use super::{
    Results, cautions,
    keeping::try_to_keep,
    measurements::RunMeasurements,
    revision_cache::{Freshness, RevisionCache},
};
use crate::{blocking::run_blocking, environment::BUILD};
use domain::{
    Result,
    api::views::{ColumnValues, Curves, TraceList},
    experiment::POOLED,
    results::{
        calibration::CalibrationTable, comparison::Comparison, model_evidence::ModelEvidence, report::Scores, run::Run,
    },
    trace::TraceId,
};
use methods::{findings, scoring};
use std::sync::Arc;

/// The most measurements that stay in memory, over all the runs that were read recently.
const MAX_MEASUREMENTS: usize = 100_000;

/// The most entries that stay in memory in lists of traces, and again in search results. Each takes 16 bytes.
const MAX_LISTED_TRACES: usize = 2_000_000;

/// A shorter list counts as this long, which limits the number of lists.
const MIN_LIST_WEIGHT: usize = 5000;

/// Caches the slow parts of a page: reading measurements from the store, and bootstrapping their intervals.
pub struct ResultsCache {
    measurements: RevisionCache<RunMeasurements>,
    scores: RevisionCache<Scores>,
    curves: RevisionCache<Vec<Curves>>,
    pub trace_lists: RevisionCache<TraceList>,
    pub searches: RevisionCache<Vec<TraceId>>,
    pub columns: RevisionCache<Vec<ColumnValues>>,
    pub calibrations: RevisionCache<CalibrationTable>,
    pub comparisons: RevisionCache<Comparison>,
    pub evidence: RevisionCache<ModelEvidence>,
}

impl Default for ResultsCache {
    fn default() -> Self {
        Self {
            measurements: RevisionCache::with_weights(MAX_MEASUREMENTS, |run| run.cells.iter().map(Vec::len).sum()),
            scores: RevisionCache::with_capacity(256),
            curves: RevisionCache::with_capacity(256),
            trace_lists: RevisionCache::with_weights(MAX_LISTED_TRACES, |list| list.count().max(MIN_LIST_WEIGHT)),
            searches: RevisionCache::with_weights(MAX_LISTED_TRACES, |found| found.len().max(MIN_LIST_WEIGHT)),
            columns: RevisionCache::with_capacity(16),
            calibrations: RevisionCache::with_capacity(4),
            comparisons: RevisionCache::with_capacity(64),
            evidence: RevisionCache::with_capacity(16),
        }
    }
}

impl Results {
    pub(crate) async fn measurements(&self, run: &Run) -> Result<Arc<RunMeasurements>> {
        self.measurements_with(Freshness::Exact, run).await
    }

    pub(crate) async fn scores(&self, run: &Run) -> Result<Arc<Scores>> {
        self.scores_with(Freshness::Exact, run).await
    }

    pub(super) async fn measurements_with(&self, freshness: Freshness, run: &Run) -> Result<Arc<RunMeasurements>> {
        let read = async {
            let cells = run.spec.experiment.cells().len();
            let mut measurements =
                RunMeasurements { cells: vec![Vec::new(); cells], positions: vec![Vec::new(); cells] };
            for (trace_id, measurement) in self.context.store.measurements(&run.id).await? {
                measurements.cells[trace_id.cell].push(measurement);
                measurements.positions[trace_id.cell].push(trace_id.position);
            }
            Ok(measurements)
        };
        self.cache.measurements.get(freshness.of(&run.id, [run]), read).await
    }

    pub(super) async fn scores_with(&self, freshness: Freshness, run: &Run) -> Result<Arc<Scores>> {
        self.with_label_rates(run, self.scores_without_labels(freshness, run).await?).await
    }

    /// The scores that depend only on the run's revision. Only these may be cached.
    pub(super) async fn scores_without_labels(&self, freshness: Freshness, run: &Run) -> Result<Arc<Scores>> {
        let find = async {
            if let Some(scores) = self.context.store.cached_scores(run, BUILD).await? {
                return Ok(scores);
            }
            let scores = self.score(run).await?;
            try_to_keep(run, self.context.store.cache_scores(run, BUILD, &scores)).await;
            Ok(scores)
        };
        self.cache.scores.get(freshness.of(&run.id, [run]), find).await
    }

    async fn score(&self, run: &Run) -> Result<Scores> {
        let (measurements, records, run) =
            (self.measurements(run).await?, self.preparations(&run.id).await?, run.clone());
        run_blocking(move || {
            let (spec, datasets) =
                (&run.spec, run.provenance.as_ref().map_or(&[][..], |provenance| &provenance.datasets));
            let mut scores = scoring::score(&spec.experiment, datasets, &measurements.cells);
            scoring::assess(&spec.experiment, &measurements.cells, &records, &mut scores);
            cautions::warn(&run, &mut scores);
            let mut cells = vec![Vec::new(); measurements.cells.len()];
            measurements.with_ids().for_each(|(trace_id, row)| cells[trace_id.cell].push((trace_id, row)));
            scoring::mark_typical(&spec.experiment, &cells, &mut scores);
            scores.findings = findings::of_run(&spec.experiment, &scores);
            scores
        })
        .await
    }

    pub async fn curves(&self, id: &str) -> Result<Arc<Vec<Curves>>> {
        let run = self.run(id).await?;
        let draw = async {
            let (measurements, experiment) = (self.measurements(&run).await?, run.spec.experiment.clone());
            run_blocking(move || {
                let groups = scoring::group_by_cell(&experiment, &measurements.cells);
                let unpooled = groups.iter().filter(|group| group.cell.dataset != POOLED);
                unpooled.map(|group| scoring::curves(&experiment, group)).collect()
            })
            .await
        };
        self.cache.curves.get(Freshness::Recent.of(id, [&run]), draw).await
    }
}
