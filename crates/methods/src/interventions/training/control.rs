//! The control of a training: plain fine-tuning on right answers to the same questions, with no hint, and on at least
//! as many replies.

use super::{
    questions::{Question, is_right},
    supervised::Example,
};
use crate::{
    eval::EvalContext,
    interventions::{ConditionBuilder, PreparedCondition},
    prompting::Framing,
};
use domain::{
    Result,
    experiment::condition::Training,
    experiment::training::Method,
    model::overlay::{Lora, Overlay},
};

impl ConditionBuilder<'_> {
    pub(super) async fn control(
        &self,
        training: &Training,
        questions: &[Question<'_>],
        start: Option<&Overlay>,
    ) -> Result<PreparedCondition> {
        let experiment = self.writing_experiment();
        let each = questions.iter().map(|question| right_example(question.asked_of(&experiment, start), question));
        let examples = self.examples(questions, each.collect()).await?;
        let per_question = if let Method::Reinforce(settings) = &training.method { settings.group } else { 1 };
        let lora = with_budget(&training.method.config().lora, per_question * questions.len(), &examples);
        self.fine_tune_on(training, examples, lora, start).await
    }
}

/// If only some questions have a right answer to show, more epochs make up a budget of `replies` in each epoch.
pub(super) fn with_budget(lora: &Lora, replies: usize, examples: &[Example]) -> Lora {
    Lora { epochs: (lora.epochs * replies).div_ceil(examples.len()), ..lora.clone() }
}

/// The dataset's worked solution, or else the model's own reply if that is right.
pub(super) async fn right_example(context: EvalContext<'_>, question: &Question<'_>) -> Result<Option<Example>> {
    let item = &question.item;
    if item.solution.is_some() && item.gold.is_some() {
        let (_, (prompt, completion)) = crate::interventions::fine_tune::training_example(context, item, None)?;
        return Ok(Some(Example { item: item.id.clone(), prompt, completion, is_right: true, ..Example::default() }));
    }
    let own = question.usable_reply(&context, &Framing::default()).await?;
    Ok(own.filter(|own| is_right(own) == Some(true)).as_ref().map(Example::untouched))
}
