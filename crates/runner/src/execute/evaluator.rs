//! Does the jobs of one stage, a group of traces that are computed together (see `Grid::stages`). It prepares each
//! condition's examples or adapter, then evaluates the questions concurrently.

use crate::{
    models::tested::{CellRepeat, TestedModel},
    progress::ProgressTracker,
    time_left::{CellTasks, Task},
};
use domain::{
    Error, Result,
    experiment::Cell,
    results::{calibration::is_control, preparation::Preparation, run::Run},
    trace::{Trace, TraceId},
};
use futures::{Stream, StreamExt, TryStreamExt, future::OptionFuture, stream};
use methods::{
    evals::unlearning::UnlearningPlan,
    interventions::{PreparedCondition, check_context_fits},
    suite,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};
use store::{Job, Lease, Store};

/// For each cell of the stage, whether it has failed in this process.
type Failures = BTreeMap<usize, AtomicBool>;

/// Does one tested model's jobs, under a worker's lease.
pub struct Evaluator<'a> {
    pub model: TestedModel<'a>,
    pub lease: &'a Lease,
    pub store: &'a Store,
    pub run: &'a Run,
    pub tracker: &'a ProgressTracker,
    pub tasks: &'a BTreeMap<Cell, CellTasks>,
}

impl Evaluator<'_> {
    /// Does the job `first`, and claims more jobs of the same stage whenever the batch has room. `jobs` lists the
    /// traces of every job in the stage.
    pub async fn work_on_stage(&self, first: Job, jobs: &[Vec<TraceId>]) -> Result<()> {
        let Self { store, lease, .. } = self;
        let (stored, failed): (BTreeSet<TraceId>, _) =
            (store.trace_ids(&lease.run).await?.into_iter().collect(), self.failed_cells().await?);
        let is_due = |trace_id: &TraceId| !stored.contains(trace_id) && !failed.contains(&trace_id.cell);
        self.tracker.expect_tasks(self.remaining_tasks(is_due));
        let jobs: Vec<Vec<TraceId>> =
            jobs.iter().map(|trace_ids| trace_ids.iter().copied().filter(is_due).collect()).collect();
        let more = stream::try_unfold((), async |()| {
            Ok(store.claim_job(lease, first.model, first.stage).await?.map(|job| (job, ())))
        });
        let claimed =
            stream::iter([Ok(first)]).chain(more).map(|job| job.map(|job| (Some(job), jobs[job.part].clone())));
        self.compute(&jobs.concat(), claimed).await
    }

    /// The tasks that the whole run has left, each with its count. Returns `None` if they are not all known: another
    /// worker has planned some of the models, or a test will draw more items until it has seen enough.
    fn remaining_tasks(&self, is_due: impl Fn(&TraceId) -> bool) -> Option<Vec<(&Task, usize)>> {
        let (grid, experiment, mut remaining) = (self.model.grid, &self.run.spec.experiment, Vec::new());
        if suite::of(experiment).iter().any(|test| test.needs_more_items(experiment, &[])) {
            return None;
        }
        for (index, cell) in grid.cells.iter().enumerate().filter(|(_, cell)| !is_control(&cell.model)) {
            let asked = grid.trace_ids(index, 0..self.model.questions_of(index).record.test_items);
            let due: Vec<TraceId> = asked.filter(&is_due).collect();
            if !due.is_empty() {
                let CellTasks { preparation, trace } = self.tasks.get(cell)?;
                let repeats: BTreeSet<usize> = due.iter().map(|&trace_id| grid.repeat(trace_id)).collect();
                remaining.extend([(preparation, repeats.len()), (trace, due.len())]);
            }
        }
        Some(remaining)
    }

    /// Prepares the conditions of `trace_ids`, which must include every trace that `jobs` can yield, and evaluates the
    /// jobs. Each trace is stored as soon as it ends, and a job is marked finished with its last trace.
    pub async fn compute(
        &self,
        trace_ids: &[TraceId],
        jobs: impl Stream<Item = Result<(Option<Job>, Vec<TraceId>)>>,
    ) -> Result<()> {
        let (Self { store, lease, tracker, .. }, grid) = (self, self.model.grid);
        let keys: BTreeSet<CellRepeat> =
            trace_ids.iter().map(|&trace_id| (trace_id.cell, grid.repeat(trace_id))).collect();
        let failures: Failures = keys.iter().map(|&(cell, _)| (cell, AtomicBool::new(false))).collect();

        // Preparing a steered cell evaluates it on every validation item. So prepare enough cells concurrently to have
        // about `at_once` items in progress.
        let validation = keys.first().map_or(0, |&(cell, _)| self.model.questions_of(cell).material.validation.len());
        let concurrency = self.model.at_once.div_ceil(validation.max(1));
        let tasks = |cell: usize| self.tasks.get(&grid.cells[cell]);
        let prepare = async |key: CellRepeat| {
            let prepared = tracker.time(tasks(key.0).map(|tasks| &tasks.preparation), self.prepare(key)).await;
            Ok::<_, Error>((key, self.isolate_failure(key, &failures, prepared).await?))
        };
        let conditions: BTreeMap<CellRepeat, Option<PreparedCondition>> =
            stream::iter(keys).map(prepare).buffer_unordered(concurrency).try_collect().await?;

        tracker.begin(format!("Measuring {}", self.model.runtime.name));
        let evaluate = async |trace_id: TraceId| -> Result<()> {
            let key = (trace_id.cell, grid.repeat(trace_id));
            let Some(condition) = conditions[&key].as_ref().filter(|_| !failures[&trace_id.cell].load(Relaxed)) else {
                return Ok(());
            };
            let task = tasks(trace_id.cell).map(|tasks| &tasks.trace);
            let evaluated = tracker.time(task, self.evaluate(condition, trace_id)).await;
            if let Some(trace) = self.isolate_failure(key, &failures, evaluated).await? {
                store.add_trace(lease, trace_id, trace).await?;
                tracker.finish(trace_id);
            }
            Ok(())
        };
        // Each trace holds an `Arc` of its job, and the trace that drops the last `Arc` marks the job as finished. Each
        // job also gets one entry in `steps` with no trace, so that a job with no traces left to compute is finished
        // too.
        let steps = jobs.map_ok(|(job, trace_ids)| {
            let job = Arc::new(job);
            stream::iter(
                trace_ids
                    .into_iter()
                    .map(Some)
                    .chain([None])
                    .map(|trace_id| Ok((trace_id, Arc::clone(&job))))
                    .collect::<Vec<_>>(),
            )
        });
        let step = async |(trace_id, job): (Option<TraceId>, Arc<Option<Job>>)| {
            OptionFuture::from(trace_id.map(&evaluate)).await.transpose()?;
            OptionFuture::from(Arc::into_inner(job).flatten().map(|job| store.finish_job(lease, job)))
                .await
                .unwrap_or(Ok(()))
        };
        steps.try_flatten().try_for_each_concurrent(self.model.at_once, step).await?;
        if failures.values().any(|has_failed| has_failed.load(Relaxed)) { self.record_failures().await } else { Ok(()) }
    }

    /// The indexes of the run's cells that have failed, on any worker.
    pub async fn failed_cells(&self) -> Result<BTreeSet<usize>> {
        Ok(self.store.failures(&self.run.id).await?.into_iter().map(|(cell, ..)| cell).collect())
    }

    /// Replaces the results of each failed cell with the reason for its failure.
    pub async fn record_failures(&self) -> Result<()> {
        let Self { store, lease, .. } = self;
        for (cell, repeat, reason) in store.failures(&lease.run).await? {
            // A training that diverged keeps its data, its curves and its last good adapter.
            let stored = store.preparations(&lease.run, Some(cell)).await?.into_iter().map(|(_, record)| record);
            let Preparation { examples, training, .. } =
                { stored }.find(|record| record.repeat == repeat).unwrap_or_default();
            let (name, failure) = (self.model.grid.cells[cell].clone(), Some(reason));
            let record = Preparation { cell: name, repeat, failure, examples, training, ..Preparation::default() };
            store.put_preparation(lease, cell, &record, &[]).await?;
        }
        Ok(())
    }

    /// Turns an intervention's error into a failure of its cell alone, and returns `None`. Any other error is passed
    /// on, and ends the work on the run.
    async fn isolate_failure<T>(
        &self,
        (cell, repeat): CellRepeat,
        failures: &Failures,
        result: Result<T>,
    ) -> Result<Option<T>> {
        match result.map_err(Error::without_key) {
            Err(error @ (Error::Input(_) | Error::Diverged(_) | Error::Declined | Error::TooLong { .. }))
                if self.model.grid.condition(cell).intervention.is_some() =>
            {
                failures[&cell].store(true, Relaxed);
                self.store.fail_cell(self.lease, cell, repeat, &error.to_string()).await.map(|()| None)
            }
            other => other.map(Some),
        }
    }

    /// Prepares a condition, checks that every prompt still fits the context, and stores the preparation's record.
    async fn prepare(&self, (cell, repeat): CellRepeat) -> Result<PreparedCondition> {
        let (base, questions) = (self.model.base_context(cell), self.model.questions_of(cell));
        let (material, at_once, mut condition) =
            (&questions.material, self.model.at_once, self.model.prepare_condition((cell, repeat)).await?);
        for item in questions.test_items() {
            check_context_fits(condition.apply(base, &condition.examples_for(item, &self.model.roles).await?), item)?;
        }
        let announce = &|activity| self.tracker.begin(activity);
        condition.plans = condition.plan_tests(base, (material, questions.test_items()), at_once, announce).await?;
        let unlearning = condition.apply(base, &[]).plan::<UnlearningPlan>().map(|plan| plan.rate_choice.clone());
        condition.record.unlearning = unlearning;
        if condition.intervention.is_some() || condition.record.unlearning.is_some() {
            self.store.put_preparation(self.lease, cell, &condition.record, &condition.conversations).await?;
        }
        Ok(condition)
    }

    async fn evaluate(&self, condition: &PreparedCondition, trace_id: TraceId) -> Result<Trace> {
        let item = &self.model.questions_of(trace_id.cell).items[self.model.grid.item(trace_id)];
        let examples = condition.examples_for(item, &self.model.roles).await?;
        let trace = condition
            .apply(self.model.base_context(trace_id.cell), &examples)
            .evaluate(item, self.model.grid.sample(trace_id))
            .await?;
        Ok(Trace { repeat: self.model.grid.repeat(trace_id), ..trace })
    }
}
