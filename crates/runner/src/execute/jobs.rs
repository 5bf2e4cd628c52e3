//! Divides a run into jobs, and does them one model at a time.
//!
//! A stage is a group of traces that are computed together (see `Grid::stages`), and a job covers some of one stage's
//! items. After those jobs, a model has one closing job for each dataset (see `closing`).

use super::{Worker, evaluator::Evaluator};
use crate::{
    models::{inputs::RunInputs, pool::ModelPool},
    plan::{grid::Grid, questions::Questions},
    progress::ProgressTracker,
};
use domain::{Result, experiment::Experiment, results::run::Run, trace::TraceId};
use std::{collections::BTreeSet, time::Duration};
use store::{FINAL_STAGE, Job, Lease, Stage};

/// How long a run that is failing waits for the final check of a server's weights.
pub const LAST_CHECK_TIMEOUT: Duration = Duration::from_secs(3);

/// Whether all of a model's closing jobs are done, which means that the model is finished.
pub fn is_closed(stages: &[Stage], model: usize, experiment: &Experiment) -> bool {
    stages
        .iter()
        .any(|stage| stage.model == model && stage.number == FINAL_STAGE && stage.done == experiment.datasets.len())
}

/// Chooses a stage of this model that has an unclaimed job. It prefers a stage in which no worker holds a job, because
/// every worker that joins a stage prepares the stage's conditions again.
pub fn next_stage(stages: &[Stage], model: usize) -> Option<usize> {
    let of_model = || stages.iter().filter(|stage| stage.model == model);
    let may_close = of_model().all(|stage| stage.number == FINAL_STAGE || stage.free + stage.held == 0);
    of_model()
        .filter(|stage| stage.free > 0 && (stage.number != FINAL_STAGE || may_close))
        .min_by_key(|stage| stage.held > 0)
        .map(|stage| stage.number)
}

/// The ids of a model's traces, grouped by stage and then by job.
fn divide(grid: &Grid, questions: &[Questions], model: usize) -> Vec<Vec<Vec<TraceId>>> {
    let asked = questions.iter().enumerate().flat_map(|(dataset, questions)| {
        grid.cells_of(model, dataset).flat_map(|cell| grid.trace_ids(cell, 0..questions.record.test_items))
    });
    grid.stages(asked.collect()).iter().map(|stage| grid.jobs(stage)).collect()
}

impl Worker {
    /// Queues the missing jobs of the models with these indexes, and does jobs until none is free.
    pub(super) async fn do_jobs(
        &self,
        run: &Run,
        models: &[usize],
        mut inputs: RunInputs,
        lease: &Lease,
        tracker: &ProgressTracker,
    ) -> Result<()> {
        let (tasks, audit_costs) = (&std::mem::take(&mut inputs.tasks), &std::mem::take(&mut inputs.audit_costs));
        let (mut pool, store, experiment) =
            (ModelPool::new(&self.context, run, inputs, tracker), &self.context.store, &run.spec.experiment);
        let stored: BTreeSet<TraceId> = store.trace_ids(&run.id).await?.into_iter().collect();
        // An audit draws all its items in its closing job.
        let sized = if experiment.audit.is_some() { Default::default() } else { pool.questions.clone() };
        let items = |cell| sized.get(pool.grid.dataset(cell)).map_or(0, |questions| questions.record.test_items);
        let asked = |cell| pool.grid.trace_ids(cell, 0..items(cell));
        tracker.expect(
            stored.len()
                + (0..pool.grid.cells.len()).flat_map(asked).filter(|trace_id| !stored.contains(trace_id)).count(),
        );

        for &model in models {
            let (name, stages) = (&experiment.models[model], divide(&pool.grid, &sized, model));
            let due = stages.iter().enumerate().flat_map(|(stage, jobs)| {
                let missing = jobs
                    .iter()
                    .enumerate()
                    .filter(|(_, trace_ids)| trace_ids.iter().any(|trace_id| !stored.contains(trace_id)));
                missing.map(move |(part, _)| Job { model, stage, part })
            });
            let closing = (0..experiment.datasets.len()).map(|part| Job { model, stage: FINAL_STAGE, part });
            store.add_jobs(lease, &due.chain(closing).collect::<Vec<_>>()).await?;

            let (mut closed, mut is_active) = (Vec::new(), false);
            while let Some(job) = self.next_job(lease, model).await? {
                if !std::mem::replace(&mut is_active, true) {
                    pool.activate(name).await?;
                }
                let evaluator = Evaluator { model: pool.tested(name, Some(lease)), lease, store, run, tracker, tasks };
                let done = match job.stage {
                    FINAL_STAGE => evaluator.close(job, audit_costs).await.map(|()| closed.push(job)),
                    stage => evaluator.work_on_stage(job, &stages[stage]).await,
                };
                if done.is_err() {
                    // Try a last check of the servers' weights. If a server no longer answers, its weights stay marked
                    // as unchecked.
                    let _recorded = tokio::time::timeout(LAST_CHECK_TIMEOUT, pool.deactivate(name)).await;
                    return done;
                }
            }
            // `deactivate` checks that no server's weights have changed, which must happen before the model counts as
            // done.
            pool.deactivate(name).await?;
            for job in closed {
                store.finish_job(lease, job).await?;
            }
        }
        pool.unload_all().await;
        Ok(())
    }

    async fn next_job(&self, lease: &Lease, model: usize) -> Result<Option<Job>> {
        self.context.store.expire_leases(&lease.run, Some(lease)).await?;
        match next_stage(&self.context.store.stages(&lease.run).await?, model) {
            Some(stage) => self.context.store.claim_job(lease, model, stage).await,
            None => Ok(None),
        }
    }
}
