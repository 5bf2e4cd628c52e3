//! Divides a run into jobs, and takes them, one model at a time.
//!
//! A job is some items of one wave. When all of a model's are done, one more for each dataset draws any further items
//! and adds the scores that depend on a whole cell.

use crate::{Workbench, cast::Cast, grid::Grid, inputs::Inputs, questions::Questions, tracker::Tracker, wave::Turn};
use domain::{Result, experiment::Experiment, results::run::Run, trace::TraceId};
use futures::{StreamExt, future::try_join_all, stream};
use methods::suite;
use std::{collections::BTreeSet, time::Duration};
use store::{CLOSING, Job, Lease, Stage};

/// A test that wants more items gets this many at a time.
const MORE_ITEMS: usize = 24;

const LAST_CHECK: Duration = Duration::from_secs(3);

pub fn is_closed(waves: &[Stage], model: usize, experiment: &Experiment) -> bool {
    waves.iter().any(|own| own.model == model && own.wave == CLOSING && own.done == experiment.datasets.len())
}

/// One with a free job. One that nobody is in comes first, so that its conditions are set up only once.
pub fn next_wave(waves: &[Stage], model: usize) -> Option<usize> {
    let own = || waves.iter().filter(|own| own.model == model);
    let may_close = own().all(|own| own.wave == CLOSING || own.free + own.held == 0);
    own()
        .filter(|own| own.free > 0 && (own.wave != CLOSING || may_close))
        .min_by_key(|own| own.held > 0)
        .map(|own| own.wave)
}

/// A model's places, by wave and job.
fn divide(grid: &Grid, questions: &[Questions], model: usize) -> Vec<Vec<Vec<TraceId>>> {
    let asked = questions.iter().enumerate().flat_map(|(dataset, own)| {
        grid.cells_of(model, dataset).flat_map(|cell| grid.places(cell, 0..own.record.test_items))
    });
    grid.waves(asked.collect()).iter().map(|wave| grid.parts(wave)).collect()
}

impl Workbench {
    pub(crate) async fn measure(
        &self,
        run: &Run,
        models: &[usize],
        inputs: Inputs,
        shift: &Lease,
        tracker: &Tracker,
    ) -> Result<()> {
        let (mut cast, store, experiment) = (Cast::new(self, run, inputs, tracker), &self.store, &run.spec.experiment);
        let stored: BTreeSet<TraceId> = store.places(&run.id).await?.into_iter().collect();
        let asked = |cell| cast.grid.places(cell, 0..cast.questions[cast.grid.dataset(cell)].record.test_items);
        tracker.expect(
            stored.len() + (0..cast.grid.cells.len()).flat_map(asked).filter(|place| !stored.contains(place)).count(),
        );

        for &model in models {
            let (name, waves) = (&experiment.models[model], divide(&cast.grid, &cast.questions, model));
            let due = waves.iter().enumerate().flat_map(|(wave, parts)| {
                let missing =
                    parts.iter().enumerate().filter(|(_, places)| places.iter().any(|place| !stored.contains(place)));
                missing.map(move |(part, _)| Job { model, wave, part })
            });
            let closing = (0..experiment.datasets.len()).map(|part| Job { model, wave: CLOSING, part });
            store.add_jobs(shift, &due.chain(closing).collect::<Vec<_>>()).await?;

            let (mut closed, mut has_entered) = (Vec::new(), false);
            while let Some(job) = self.next_job(shift, model).await? {
                if !std::mem::replace(&mut has_entered, true) {
                    cast.enter(name).await?;
                }
                let turn = cast.turn(name, Some(shift));
                let done = match job.wave {
                    CLOSING => turn.close(shift, job).await.map(|()| closed.push(job)),
                    wave => turn.take(shift, job, &waves[wave]).await,
                };
                if done.is_err() {
                    // The server may be past answering. Its weights then stay unchecked.
                    let _recorded = tokio::time::timeout(LAST_CHECK, cast.leave(name)).await;
                    return done;
                }
            }
            // A server's weights are checked again here, before the model counts as done.
            cast.leave(name).await?;
            for job in closed {
                store.finish(shift, job).await?;
            }
        }
        cast.dismiss().await;
        Ok(())
    }

    async fn next_job(&self, shift: &Lease, model: usize) -> Result<Option<Job>> {
        self.store.reap(&shift.run, Some(shift)).await?;
        match next_wave(&self.store.stages(&shift.run).await?, model) {
            Some(wave) => self.store.claim(shift, model, wave).await,
            None => Ok(None),
        }
    }

    pub(crate) fn rows_at_once(&self) -> usize {
        self.environment.engine().device.rows_at_once()
    }
}

impl Turn<'_> {
    /// Does this job, and claims more of its wave whenever there is room for them in the batch.
    async fn take(&self, shift: &Lease, first: Job, parts: &[Vec<TraceId>]) -> Result<()> {
        let store = &self.workshop.workbench.store;
        let (stored, failed): (BTreeSet<TraceId>, _) =
            (store.places(&shift.run).await?.into_iter().collect(), self.failed().await?);
        let is_due = |place: &TraceId| !stored.contains(place) && !failed.contains(&place.cell);
        let parts: Vec<Vec<TraceId>> =
            parts.iter().map(|places| places.iter().copied().filter(is_due).collect()).collect();
        let more = stream::try_unfold((), async |()| {
            Ok(store.claim(shift, first.model, first.wave).await?.map(|job| (job, ())))
        });
        let jobs = stream::iter([Ok(first)]).chain(more).map(|job| job.map(|job| (Some(job), parts[job.part].clone())));
        self.compute(shift, &parts.concat(), jobs).await
    }

    async fn close(&self, shift: &Lease, Job { model, part: dataset, .. }: Job) -> Result<()> {
        let (grid, questions, store) = (self.grid, &self.questions[dataset], &self.workshop.workbench.store);
        let (cells, mut drawn) = (grid.cells_of(model, dataset), questions.record.test_items);
        let standing = async || -> Result<Vec<usize>> {
            let failed = self.failed().await?;
            Ok(cells.clone().filter(|cell| !failed.contains(cell)).collect())
        };
        // Another worker may have gone on with a cell before it heard of its failure.
        self.record_failures(shift).await?;
        // Every condition gets the same further items, so that they can still be paired.
        while drawn < questions.items.len() && self.wants_more(&standing().await?, drawn).await? {
            let (next, stored) = (questions.items.len().min(drawn + MORE_ITEMS), store.places(&shift.run).await?);
            let places = standing().await?.into_iter().flat_map(|cell| grid.places(cell, drawn..next));
            let places: Vec<TraceId> = places.filter(|place| stored.binary_search(place).is_err()).collect();
            self.workshop.tracker.expect(stored.len() + places.len());
            for mut wave in grid.waves(places) {
                let failed = self.failed().await?;
                wave.retain(|place| !failed.contains(&place.cell));
                self.compute(shift, &wave, stream::iter([Ok((None, wave.clone()))])).await?;
            }
            drawn = next;
        }
        for cell in standing().await? {
            self.score_across(shift, cell, drawn).await?;
        }
        Ok(())
    }

    async fn failed(&self) -> Result<BTreeSet<usize>> {
        Ok(self
            .workshop
            .workbench
            .store
            .failures(&self.workshop.run.id)
            .await?
            .into_iter()
            .map(|(cell, ..)| cell)
            .collect())
    }

    /// It looks at the first `items` of each cell alone, so that a resumed run stops where an undisturbed one would.
    async fn wants_more(&self, cells: &[usize], items: usize) -> Result<bool> {
        let (run, experiment) = (self.workshop.run, &self.workshop.run.spec.experiment);
        let tests = suite::of(experiment);
        if !tests.iter().any(|test| test.wants_more(experiment, &[])) {
            return Ok(false);
        }
        let measured = self.workshop.workbench.store.measurements(&run.id).await?;
        Ok(cells.iter().any(|&cell| {
            let own = measured.iter().filter(|(place, _)| place.cell == cell && self.grid.item(*place) < items);
            let rows: Vec<_> = own.map(|(_, row)| row).collect();
            tests.iter().any(|test| test.wants_more(experiment, &rows))
        }))
    }

    /// Each repeat is a model of its own, so its traces are not weighed against another's.
    async fn score_across(&self, shift: &Lease, cell: usize, items: usize) -> Result<()> {
        let (store, run) = (&self.workshop.workbench.store, self.workshop.run);
        let acrosses: Vec<_> = suite::of(&run.spec.experiment).iter().filter_map(|test| test.across()).collect();
        for repeat in (0..self.grid.condition(cell).repeats()).filter(|_| !acrosses.is_empty()).collect::<Vec<_>>() {
            let places: Vec<TraceId> =
                self.grid.places(cell, 0..items).filter(|&place| self.grid.repeat(place) == repeat).collect();
            let mut traces = Vec::new();
            for some in places.chunks(64) {
                traces.extend(try_join_all(some.iter().map(|&place| store.trace(&run.id, place))).await?);
            }
            acrosses.iter().for_each(|across| across(&run.spec.experiment, &mut traces));
            store.replace_traces(shift, places.into_iter().zip(traces).collect()).await?;
        }
        Ok(())
    }
}
