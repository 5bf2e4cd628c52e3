//! The plan that all traces of one model, dataset and condition share: the training items' steps, the learning rate,
//! and the results of unlearning unrelated steps as a control.

use super::{
    pieces::Piece,
    settings::{Settings, Unit},
};
use crate::eval::{CellPlan, EvalContext, TaskState};
use domain::{
    Item,
    model::{
        ReadoutRequest,
        unlearning::{Passage, UnlearnRequest},
    },
    results::preparation::LearningRateChoice,
    seed::SeededRng,
    trace::evidence::unlearning::UnlearningControl,
};
use futures::lock::Mutex;
use std::collections::{HashMap, HashSet};

/// Identifies a trace by its item's id and its sample number.
pub(crate) type Key = (String, usize);

/// What the unlearning test needs for a whole cell. It is made in `interventions/unlearning_planner.rs`.
pub struct UnlearningPlan {
    pub rate_choice: LearningRateChoice,
    pub(crate) settings: Settings,
    /// The training items that the condition did not use as examples.
    pub(crate) others: Vec<Item>,
    /// Traces of training items. Their steps are the text that the model must retain during unlearning, the text that
    /// learning rates are tried on, and the unrelated text that is unlearned as a control.
    pub(crate) sources: Vec<Source>,
    /// The results of unlearning unrelated steps, for each trace of a test item.
    pub(crate) controls: HashMap<Key, Vec<UnlearningControl>>,
    /// Questions from other datasets, which measure general ability.
    pub(crate) general: Vec<Item>,
    /// The traces for which the `general` questions are asked, once the trace's first piece is unlearned.
    pub(crate) asks_general: HashSet<Key>,
    /// A trace holds this lock while all its steps are unlearned, so that traces finish one at a time.
    pub(crate) turn: Mutex<()>,
}

/// The trace of a training item, with the pieces of it that can be unlearned.
pub(crate) struct Source {
    pub(crate) state: TaskState,
    /// The steps, in random order.
    pub(crate) steps: Vec<Piece>,
    pub(crate) whole: Vec<Piece>,
}

impl Source {
    pub(crate) fn of(&self, unit: Unit) -> &[Piece] {
        if unit == Unit::Whole { &self.whole } else { &self.steps }
    }
}

impl CellPlan for UnlearningPlan {}

impl UnlearningPlan {
    /// Draws the steps to retain and the items to hold out while this trace is unlearned. The trace's item, the
    /// retained items and the held-out items never overlap. The draw is seeded by the item, so a confidence interval
    /// over items also includes the variation between draws.
    pub(crate) fn retain_and_held_out(
        &self,
        context: &EvalContext,
        TaskState { item, .. }: &TaskState,
    ) -> (Vec<Passage>, Vec<&Item>) {
        let mut rng = SeededRng::new(&("company", context.experiment.seed, &item.id));
        let mut retained = rng.shuffled(self.sources.iter().filter(|source| source.state.item.id != item.id));
        retained.truncate(self.settings.retain);
        let is_free =
            |other: &&Item| other.id != item.id && retained.iter().all(|source| source.state.item.id != other.id);
        let mut held_out = rng.shuffled(self.others.iter().filter(is_free));
        held_out.truncate(self.settings.held_out);
        (retained.iter().map(|source| source.steps[rng.below(source.steps.len())].passage.clone()).collect(), held_out)
    }

    pub(crate) fn request(
        &self,
        context: &EvalContext,
        piece: &Piece,
        retain: &[Passage],
        checks: Vec<(usize, ReadoutRequest)>,
    ) -> UnlearnRequest {
        UnlearnRequest {
            forget: piece.passage.clone(),
            words: piece.words.clone(),
            retain: retain.into(),
            npo: self.settings.npo(self.rate_choice.learning_rate),
            overlay: context.overlay.cloned(),
            checks,
            write: None,
        }
    }
}
