//! Loads a run's measurements and computes its scores. Both are cached until the run's revision changes.

use crate::{
    Workbench,
    inputs::BUILD,
    kept::{Freshness, Kept},
};
use domain::{
    Result,
    api::views::Curves,
    error::Context,
    experiment::{BASELINE, Cell, POOLED},
    results::{
        calibration::CalibrationTable,
        comparison::Comparison,
        model_evidence::ModelEvidence,
        report::Scores,
        run::{Run, RunStatus},
    },
    trace::{Measurement, TraceId},
};
use methods::scoring;
use std::{sync::Arc, time::Duration};

/// The most measurements that stay in memory, over all the runs that were read recently.
const MOST_MEASUREMENTS: usize = 100_000;

/// Caches the slow parts of a page: reading measurements from the store, and bootstrapping their intervals.
pub struct Cache {
    measured: Kept<Measured>,
    scores: Kept<Scores>,
    curves: Kept<Vec<Curves>>,
    pub calibrations: Kept<CalibrationTable>,
    pub comparisons: Kept<Comparison>,
    pub evidence: Kept<ModelEvidence>,
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            measured: Kept::weighed(MOST_MEASUREMENTS, |own| own.cells.iter().map(Vec::len).sum()),
            scores: Kept::at_most(256),
            curves: Kept::at_most(256),
            calibrations: Kept::at_most(4),
            comparisons: Kept::at_most(64),
            evidence: Kept::at_most(16),
        }
    }
}

/// The measurements of all of a run's traces.
pub struct Measured {
    /// Each cell's measurements, in order of position.
    pub cells: Vec<Vec<Measurement>>,
    /// The position of each of those measurements in its cell. An unfinished run has gaps.
    positions: Vec<Vec<usize>>,
}

impl Measured {
    pub fn placed(&self) -> impl Iterator<Item = (TraceId, &Measurement)> {
        self.cells.iter().zip(&self.positions).enumerate().flat_map(|(cell, (rows, positions))| {
            positions.iter().map(move |&position| TraceId { cell, position }).zip(rows)
        })
    }

    pub fn at(&self, place: TraceId) -> Option<&Measurement> {
        let index = self.positions.get(place.cell)?.binary_search(&place.position).ok()?;
        Some(&self.cells[place.cell][index])
    }

    /// Pairs each trace of a cell with the baseline's first trace of the same question and sample.
    pub fn baselines(&self, cells: &[Cell], cell: usize) -> Vec<(TraceId, TraceId)> {
        let wanted = cells.get(cell).map(|own| Cell { condition: BASELINE.into(), ..own.clone() });
        let Some(baseline) = cells.iter().position(|other| Some(other) == wanted.as_ref()) else { return Vec::new() };
        let [theirs, ours] = [baseline, cell].map(|cell| self.cells[cell].iter().collect::<Vec<_>>());
        let place = |cell: usize, index: usize| TraceId { cell, position: self.positions[cell][index] };
        let mut pairs: Vec<_> =
            scoring::shared(&theirs, &ours).map(|(their, own)| (place(cell, own), place(baseline, their))).collect();
        pairs.dedup_by_key(|(own, _)| *own);
        pairs
    }
}

/// Runs slow, synchronous work on a blocking thread, so that it does not stall the async runtime.
pub async fn computed<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.or_failure("cannot score the run")
}

impl Workbench {
    pub(crate) async fn measured(&self, run: &Run) -> Result<Arc<Measured>> {
        self.measured_as(Freshness::Exact, run).await
    }

    pub(crate) async fn scores(&self, run: &Run) -> Result<Arc<Scores>> {
        self.scores_as(Freshness::Exact, run).await
    }

    pub(crate) async fn measured_as(&self, freshness: Freshness, run: &Run) -> Result<Arc<Measured>> {
        let read = async {
            let cells = run.spec.experiment.cells().len();
            let mut measured = Measured { cells: vec![Vec::new(); cells], positions: vec![Vec::new(); cells] };
            for (place, measurement) in self.store.measurements(&run.id).await? {
                measured.cells[place.cell].push(measurement);
                measured.positions[place.cell].push(place.position);
            }
            Ok(measured)
        };
        self.cache.measured.get(freshness.of(&run.id, [run]), read).await
    }

    pub(crate) async fn scores_as(&self, freshness: Freshness, run: &Run) -> Result<Arc<Scores>> {
        let find = async {
            if let Some(scores) = self.store.cached_scores(run, BUILD).await? {
                return Ok(scores);
            }
            let scores = self.score(run).await?;
            // An interrupted run's process may only be frozen, between storing a trace and raising the revision. Its
            // scores are therefore not saved.
            if !run.status.is_active() && run.status != RunStatus::Interrupted {
                // Saving is optional. The caller gets the scores even if the disk is full or a long import has locked
                // the store.
                let _kept =
                    tokio::time::timeout(Duration::from_secs(1), self.store.cache_scores(run, BUILD, &scores)).await;
            }
            Ok(scores)
        };
        self.cache.scores.get(freshness.of(&run.id, [run]), find).await
    }

    async fn score(&self, run: &Run) -> Result<Scores> {
        let (measured, records, run) = (self.measured(run).await?, self.preparations(&run.id).await?, run.clone());
        computed(move || {
            let (spec, datasets) = (&run.spec, run.provenance.as_ref().map_or(&[][..], |own| &own.datasets));
            let mut scores = scoring::score(&spec.experiment, datasets, &measured.cells);
            scoring::assess(&spec.experiment, &measured.cells, &records, &mut scores);
            crate::cautions::warn(&run, &mut scores);
            scores
        })
        .await
    }

    pub async fn curves(&self, id: &str) -> Result<Arc<Vec<Curves>>> {
        let run = self.run(id).await?;
        let draw = async {
            let (measured, experiment) = (self.measured(&run).await?, run.spec.experiment.clone());
            computed(move || {
                let groups = scoring::groups(&experiment, &measured.cells);
                let own = groups.iter().filter(|group| group.cell.dataset != POOLED);
                own.map(|group| scoring::curves(&experiment, group)).collect()
            })
            .await
        };
        self.cache.curves.get(Freshness::Recent.of(id, [&run]), draw).await
    }
}
