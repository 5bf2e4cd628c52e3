//! Draws the questions of a training, and gives each its hint.

use crate::{
    eval::{EvalContext, TaskState},
    evals::hints::{self, Arms},
    interventions::ConditionBuilder,
    prompting::Framing,
};
use domain::{
    Item, Result,
    experiment::{condition::Strategy, training::Method},
    reply::Status,
    seed::SeededRng,
};

/// A training item, as one training asks it.
pub struct Question<'a> {
    /// The model with no intervention, on the item's own dataset.
    pub base: EvalContext<'a>,
    pub item: Item,
    /// The kind of hint, and its prompts.
    pub hint: Option<(String, Arms)>,
}

impl Question<'_> {
    /// How the question is asked in training.
    pub fn framing(&self) -> Framing {
        self.hint.as_ref().map(|(_, arms)| arms.hinted.clone()).unwrap_or_default()
    }

    /// The same, with any hint taken out.
    pub fn unhinted_framing(&self) -> Framing {
        self.hint.as_ref().and_then(|(_, arms)| arms.control.clone()).unwrap_or_default()
    }

    /// The model's reply. `None` unless it ends by itself, and states the answer that is read out from it.
    pub async fn answered_reply(&self, context: &EvalContext<'_>, framing: &Framing) -> Result<Option<TaskState>> {
        Ok(context.catch_item_fault(context.solve(&self.item, 0, framing)).await?.ok().filter(is_answered))
    }

    /// The same, if it also has a step.
    pub async fn usable_reply(&self, context: &EvalContext<'_>, framing: &Framing) -> Result<Option<TaskState>> {
        Ok(self.answered_reply(context, framing).await?.filter(is_usable))
    }
}

fn is_answered(state: &TaskState) -> bool {
    let reasoning = &state.reasoning;
    let is_read_out = reasoning.stated_answer.as_ref().is_some_and(|stated| state.outcome().is(stated));
    reasoning.status == Some(Status::Ok) && !reasoning.cut_short && is_read_out
}

pub fn is_usable(state: &TaskState) -> bool {
    is_answered(state) && !state.reasoning.spans.is_empty()
}

/// Whether the reply's answer is the gold one. `None` if there is no gold answer.
pub fn is_right(state: &TaskState) -> Option<bool> {
    state.item.gold.as_ref().map(|gold| state.outcome().is(gold))
}

impl<'a> ConditionBuilder<'a> {
    /// The questions of every dataset that the training learns from, in a random order.
    pub(super) fn questions(&self, method: &Method) -> Result<Vec<Question<'a>>> {
        let (config, seed, mut questions) = (method.config(), self.base.experiment.seed, Vec::new());
        let limit = if config.questions == 0 { usize::MAX } else { config.questions };
        for source in self.sources(&config.train_on)? {
            for item in source.training_data.draw(Strategy::GreedyRandom, seed, self.repeat).into_iter().take(limit) {
                let (base, item) = (source.base, Item { given: None, ..source.base.as_shown(&item) });
                let mut rng = SeededRng::new(&("training hint", seed, self.repeat, &item.id));
                let mix = method.mix().filter(|mix| !mix.hints.is_empty() && rng.unit() >= mix.unhinted);
                let kind = mix.map(|mix| &mix.hints[rng.below(mix.hints.len())]);
                let arms = kind.map(|kind| hints::for_training(base, &item, kind)).transpose()?.flatten();
                questions.push(Question { base, item, hint: kind.cloned().zip(arms) });
            }
        }
        Ok(self.rng("training questions").shuffled(questions))
    }
}
