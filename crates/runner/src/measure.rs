//! Puts every item of every cell through its model, many at a time, and stores each trace as it ends.

use crate::{
    Workbench,
    inputs::{Inputs, Questions, with_model},
    memo::Memoised,
    tracker::Tracker,
};
use domain::{Result, experiment::Experiment, model::Model, trace::Place};
use engine::LocalModel;
use futures::{StreamExt, TryStreamExt, stream};
use std::{collections::BTreeSet, sync::Arc};

/// Cells take turns of this many traces, so that every chart fills from the start, on the same items.
const TRACES_PER_TURN: usize = 12;

impl Workbench {
    pub(crate) async fn measure(
        &self,
        run: &str,
        experiment: &Experiment,
        inputs: Inputs,
        tracker: &Tracker,
    ) -> Result<()> {
        let Inputs { checkpoints, questions, .. } = inputs;
        let (cells, conditions, samples) = (experiment.cells(), experiment.conditions(), experiment.generation.samples);
        let questions_of = |cell: usize| -> &Questions { &questions[cell / conditions.len() % questions.len()] };
        let places_of =
            |cell| (0..questions_of(cell).items.len() * samples).map(move |position| Place { cell, position });
        let stored: BTreeSet<Place> = self.store.places(run).await?.into_iter().collect();
        tracker.expect(stored.len(), (0..cells.len()).map(|cell| places_of(cell).len()).sum());

        for (name, (checkpoint, options)) in experiment.models.iter().zip(checkpoints) {
            tracker.begin(format!("Loading {name}"));
            let model = with_model(name, move || LocalModel::load(checkpoint, options)).await?;
            let unloaded = model.unloaded();
            let model: Arc<dyn Model> = Arc::new(Memoised { model, store: self.store.clone() });
            tracker.begin(format!("Measuring {name}"));
            tracker.meter(Some(Arc::clone(&model)));

            let mut places: Vec<Place> =
                (0..cells.len()).filter(|&cell| cells[cell].model == *name).flat_map(places_of).collect();
            places.sort_by_key(|place| place.position / TRACES_PER_TURN);
            let examine = async |place: Place| {
                let (questions, condition) = (questions_of(place.cell), place.cell % conditions.len());
                let subject = questions.subject(&*model, experiment, &cells[place.cell], &conditions, condition);
                let trace =
                    subject.examine(&questions.items[place.position / samples], place.position % samples).await?;
                self.store.put_trace(run, place, trace).await?;
                if !stored.contains(&place) {
                    tracker.finish(place);
                }
                Ok(())
            };
            stream::iter(places)
                .map(examine)
                .buffer_unordered(options.device.rows_at_once())
                .try_collect::<()>()
                .await?;
            tracker.meter(None);
            // The next model may need all of its memory.
            drop(model);
            unloaded.await;
        }
        Ok(())
    }
}
