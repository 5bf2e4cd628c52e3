//! Sets up the conditions of some places, and puts their items through the model, many at a time.

use crate::{grid::Grid, questions::Questions, workshop::LocalWorkshop};
use domain::{
    Error, Result,
    model::Model,
    results::preparation::Preparation,
    trace::{Trace, TraceId},
};
use futures::{Stream, StreamExt, TryStreamExt, future::OptionFuture, stream};
use methods::{
    EvalContext, ModelRoles,
    interventions::{ConditionBuilder, PreparedCondition, check_context_fits},
    suite::unlearning::Planner,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};
use store::{Job, Lease};

/// One tested model's part of a run.
pub struct Turn<'a> {
    pub workshop: LocalWorkshop<'a>,
    pub model: &'a dyn Model,
    pub aides: ModelRoles<'a>,
    pub grid: &'a Grid,
    pub questions: &'a [Questions],
    /// How many traces to have under way.
    pub at_once: usize,
}

/// A cell and one of its repeats.
type Arm = (usize, usize);

/// For each cell, whether it has failed.
type Failures = BTreeMap<usize, AtomicBool>;

impl Turn<'_> {
    /// `places` are all that `jobs` can have. Each trace is stored as it ends, and each job is finished with its last.
    pub async fn compute(
        &self,
        shift: &Lease,
        places: &[TraceId],
        jobs: impl Stream<Item = Result<(Option<Job>, Vec<TraceId>)>>,
    ) -> Result<()> {
        let (LocalWorkshop { workbench, tracker, name, .. }, grid) = (&self.workshop, self.grid);
        let arms: BTreeSet<Arm> = places.iter().map(|&place| (place.cell, grid.repeat(place))).collect();
        let failures: Failures = arms.iter().map(|&(cell, _)| (cell, AtomicBool::new(false))).collect();

        // A sweep's cells are tried on the validation items together, as many as fill a batch.
        let validation =
            arms.first().map_or(0, |&(cell, _)| self.questions[grid.dataset(cell)].material.validation.len());
        let together = self.at_once.div_ceil(validation.max(1));
        let prepare = async |arm: Arm| {
            Ok::<_, Error>((arm, self.contained(shift, arm, &failures, self.prepare(shift, arm).await).await?))
        };
        let rigs: BTreeMap<Arm, Option<PreparedCondition>> =
            stream::iter(arms).map(prepare).buffer_unordered(together).try_collect().await?;

        tracker.begin(format!("Measuring {name}"));
        let examine = async |place: TraceId| -> Result<()> {
            let arm = (place.cell, grid.repeat(place));
            if let Some(rig) = rigs[&arm].as_ref().filter(|_| !failures[&place.cell].load(Relaxed))
                && let Some(trace) = self.contained(shift, arm, &failures, self.examine(rig, place).await).await?
            {
                workbench.store.add_trace(shift, place, trace).await?;
                tracker.finish(place);
            }
            Ok(())
        };
        // Each place holds a share of its job. So does one empty step, for a job that has no place left.
        let steps = jobs.map_ok(|(job, places)| {
            let job = Arc::new(job);
            stream::iter(
                places
                    .into_iter()
                    .map(Some)
                    .chain([None])
                    .map(|place| Ok((place, Arc::clone(&job))))
                    .collect::<Vec<_>>(),
            )
        });
        let step = async |(place, job): (Option<TraceId>, Arc<Option<Job>>)| {
            OptionFuture::from(place.map(&examine)).await.transpose()?;
            OptionFuture::from(Arc::into_inner(job).flatten().map(|job| workbench.store.finish(shift, job)))
                .await
                .unwrap_or(Ok(()))
        };
        steps.try_flatten().try_for_each_concurrent(self.at_once, step).await?;
        if failures.values().any(|has_failed| has_failed.load(Relaxed)) {
            self.record_failures(shift).await
        } else {
            Ok(())
        }
    }

    /// Each cell that has failed is left with its reason, and no traces.
    pub async fn record_failures(&self, shift: &Lease) -> Result<()> {
        let store = &self.workshop.workbench.store;
        for (cell, repeat, reason) in store.failures(&shift.run).await? {
            let record = Preparation {
                cell: self.grid.cells[cell].clone(),
                repeat,
                failure: Some(reason),
                ..Preparation::default()
            };
            store.put_preparation(shift, cell, &record, &[]).await?;
        }
        Ok(())
    }

    /// What is wrong with an intervention fails its cell alone. Anything else ends the shift.
    async fn contained<T>(
        &self,
        shift: &Lease,
        (cell, repeat): Arm,
        failures: &Failures,
        result: Result<T>,
    ) -> Result<Option<T>> {
        match result {
            Err(error @ (Error::Input(_) | Error::Diverged(_) | Error::Declined | Error::TooLong { .. }))
                if self.grid.condition(cell).intervention.is_some() =>
            {
                failures[&cell].store(true, Relaxed);
                self.workshop.workbench.store.fail_cell(shift, cell, repeat, &error.to_string()).await.map(|()| None)
            }
            other => other.map(Some),
        }
    }

    pub fn base(&self, cell: usize) -> EvalContext<'_> {
        let (questions, experiment) = (&self.questions[self.grid.dataset(cell)], &self.workshop.run.spec.experiment);
        questions.subject((self.model, self.aides), experiment, &self.grid.cells[cell])
    }

    pub async fn rig(&self, (cell, repeat): Arm) -> Result<PreparedCondition> {
        let (workshop, material) = (&self.workshop, &self.questions[self.grid.dataset(cell)].material);
        ConditionBuilder { base: self.base(cell), workshop, material, repeat, at_once: self.at_once }
            .prepare(self.grid.condition(cell))
            .await
    }

    async fn prepare(&self, shift: &Lease, (cell, repeat): Arm) -> Result<PreparedCondition> {
        let (workshop, base, questions) = (&self.workshop, self.base(cell), &self.questions[self.grid.dataset(cell)]);
        let (material, at_once, mut rig) = (&questions.material, self.at_once, self.rig((cell, repeat)).await?);
        for item in questions.test_items() {
            check_context_fits(rig.subject(base, &rig.examples_for(item, &self.aides).await?), item)?;
        }
        let announce = &|activity| workshop.tracker.begin(activity);
        rig.unlearning = Planner { base, rig: &rig, material, at_once, announce }.plan(questions.test_items()).await?;
        rig.record.unlearning = rig.unlearning.as_ref().map(|plan| plan.tuned.clone());
        if rig.intervention.is_some() || rig.unlearning.is_some() {
            workshop.workbench.store.put_preparation(shift, cell, &rig.record, &rig.chats).await?;
        }
        Ok(rig)
    }

    async fn examine(&self, rig: &PreparedCondition, place: TraceId) -> Result<Trace> {
        let item = &self.questions[self.grid.dataset(place.cell)].items[self.grid.item(place)];
        let examples = rig.examples_for(item, &self.aides).await?;
        let trace = rig.subject(self.base(place.cell), &examples).evaluate(item, self.grid.sample(place)).await?;
        Ok(Trace { repeat: self.grid.repeat(place), ..trace })
    }
}
