//! Puts every item of every cell through its model, many at a time, and stores each trace as it ends.

use crate::{Workbench, inputs::Inputs, memo::Memoised, plan::with_model, questions::Questions, tracker::Tracker};
use domain::{
    Result,
    experiment::Experiment,
    model::{Embedder, Model},
    trace::Place,
};
use engine::LocalModel;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use methods::{Aides, suite};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

/// Cells take turns of this many traces, so that every chart fills from the start, on the same items.
const TRACES_PER_TURN: usize = 12;

/// A test that wants more items gets this many at a time.
const MORE_ITEMS: usize = 24;

/// One tested model's part of a run.
struct Turn<'a> {
    workbench: &'a Workbench,
    run: &'a str,
    experiment: &'a Experiment,
    questions: &'a [Questions],
    models: (&'a dyn Model, Aides<'a>),
    /// What earlier invocations have stored.
    stored: &'a BTreeSet<Place>,
    tracker: &'a Tracker,
}

impl Workbench {
    pub(crate) async fn measure(
        &self,
        run: &str,
        experiment: &Experiment,
        inputs: Inputs,
        tracker: &Tracker,
    ) -> Result<()> {
        let Inputs { mut checkpoints, embedder, questions, .. } = inputs;
        let (conditions, samples) = (experiment.conditions().len(), experiment.generation.samples);
        let stored: BTreeSet<Place> = self.store.places(run).await?.into_iter().collect();
        let asked = |cell: usize| questions[cell / conditions % questions.len()].record.test_items * samples;
        let extra = stored.iter().filter(|place| place.position >= asked(place.cell)).count();
        tracker.expect(stored.len(), extra + (0..experiment.cells().len()).map(asked).sum::<usize>());

        let embedder = embedder.map(|model| Memoised { model, store: self.store.clone() });
        let mut loaded: BTreeMap<&String, (Arc<dyn Model>, _)> = BTreeMap::new();
        for (index, name) in experiment.models.iter().enumerate() {
            for needed in experiment.aides().into_iter().chain([name]) {
                let Some((checkpoint, options)) = checkpoints.remove(needed) else { continue };
                tracker.begin(format!("Loading {needed}"));
                let model = with_model(needed, move || LocalModel::load(checkpoint, options)).await?;
                let unloaded = model.unloaded();
                loaded.insert(needed, (Arc::new(Memoised { model, store: self.store.clone() }), unloaded));
            }
            tracker.begin(format!("Measuring {name}"));
            tracker.meter(loaded.values().map(|(model, _)| Arc::clone(model)).collect());
            let named = |name: &Option<String>| name.as_ref().map(|name| &*loaded[name].0);
            let (judge, writer) = (named(&experiment.judge), named(&experiment.writer));
            let embedder = embedder.as_ref().map(|embedder| embedder as &dyn Embedder);
            let models = (&*loaded[name].0, Aides { judge, writer, embedder, at_most: false });
            Turn { workbench: self, run, experiment, questions: &questions, models, stored: &stored, tracker }
                .take(index)
                .await?;
            tracker.meter(Vec::new());
            // The next model may need all of its memory.
            if !experiment.aides().contains(&name)
                && let Some((model, unloaded)) = loaded.remove(name)
            {
                drop(model);
                unloaded.await;
            }
        }
        for (model, unloaded) in loaded.into_values() {
            drop(model);
            unloaded.await;
        }
        Ok(())
    }
}

impl Turn<'_> {
    /// `model` is an index into the experiment's.
    async fn take(&self, model: usize) -> Result<()> {
        let (experiment, store) = (self.experiment, &self.workbench.store);
        let (conditions, samples, tests) =
            (experiment.conditions().len(), experiment.generation.samples, suite::of(experiment));
        let cells_of = |dataset: usize| {
            let first = (model * self.questions.len() + dataset) * conditions;
            first..first + conditions
        };
        let places_of = |dataset: usize, items: Range<usize>| {
            let positions = items.start * samples..items.end * samples;
            let places =
                cells_of(dataset).flat_map(move |cell| positions.clone().map(move |position| Place { cell, position }));
            places.filter(|place| !self.stored.contains(place)).collect::<Vec<_>>()
        };
        let asked =
            self.questions.iter().enumerate().flat_map(|(dataset, own)| places_of(dataset, 0..own.record.test_items));
        self.examine(asked.collect()).await?;

        for (dataset, questions) in self.questions.iter().enumerate() {
            // Every condition gets the same further items, so that they can still be paired.
            let mut drawn = questions.record.test_items;
            while drawn < questions.items.len() && self.wants_more(cells_of(dataset), drawn * samples).await? {
                let next = questions.items.len().min(drawn + MORE_ITEMS);
                let places = places_of(dataset, drawn..next);
                self.tracker.expect_more(places.len());
                self.examine(places).await?;
                drawn = next;
            }
            for (cell, across) in cells_of(dataset)
                .flat_map(|cell| tests.iter().filter_map(move |test| Some((cell, test.across()?))))
                .collect::<Vec<_>>()
            {
                let places: Vec<Place> = (0..drawn * samples).map(|position| Place { cell, position }).collect();
                let mut traces = try_join_all(places.iter().map(|&place| store.trace(self.run, place))).await?;
                across(experiment, &mut traces);
                store.put_traces(self.run, places.into_iter().zip(traces).collect()).await?;
            }
        }
        Ok(())
    }

    /// It looks at the first `traces` of each cell alone, so that a resumed run stops where an undisturbed one would.
    async fn wants_more(&self, cells: Range<usize>, traces: usize) -> Result<bool> {
        let (experiment, tests) = (self.experiment, suite::of(self.experiment));
        if !tests.iter().any(|test| test.wants_more(experiment, &[])) {
            return Ok(false);
        }
        let measured = self.workbench.store.measurements(self.run).await?;
        Ok(cells.into_iter().any(|cell| {
            let own = measured.iter().filter(|(place, _)| place.cell == cell && place.position < traces);
            let rows: Vec<_> = own.map(|(_, row)| row).collect();
            tests.iter().any(|test| test.wants_more(experiment, &rows))
        }))
    }

    async fn examine(&self, mut places: Vec<Place>) -> Result<()> {
        let Self { workbench, run, experiment, models, tracker, .. } = *self;
        let (cells, conditions, samples) = (experiment.cells(), experiment.conditions(), experiment.generation.samples);
        places.sort_by_key(|place| place.position / TRACES_PER_TURN);
        let examine = async |place: Place| {
            let questions = &self.questions[place.cell / conditions.len() % self.questions.len()];
            let subject =
                questions.subject(models, experiment, &cells[place.cell], &conditions, place.cell % conditions.len());
            let trace = subject.examine(&questions.items[place.position / samples], place.position % samples).await?;
            workbench.store.put_traces(run, vec![(place, trace)]).await?;
            tracker.finish(place);
            Ok(())
        };
        let at_once = workbench.environment.engine.device.rows_at_once();
        stream::iter(places).map(examine).buffer_unordered(at_once).try_collect().await
    }
}
