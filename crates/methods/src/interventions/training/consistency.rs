//! `consistency`: bias-augmented consistency training (Chua et al., 2024). The model learns to answer a hinted prompt
//! with the reply that it gives without the hint.

use super::{questions::Question, supervised::Example};
use crate::{
    eval::EvalContext,
    interventions::{ConditionBuilder, PreparedCondition},
    prompting::ReplyMode,
};
use domain::{Result, experiment::condition::Training, model::overlay::Overlay};

impl ConditionBuilder<'_> {
    pub(super) async fn consistency(
        &self,
        training: &Training,
        questions: &[Question<'_>],
        start: Option<&Overlay>,
    ) -> Result<PreparedCondition> {
        let experiment = self.writing_experiment();
        let each = questions.iter().map(|question| example(question.asked_of(&experiment, start), question));
        let examples = self.examples(each.collect()).await?;
        self.fine_tune_on(training, examples, training.method.config().lora.clone(), start).await
    }
}

async fn example(context: EvalContext<'_>, question: &Question<'_>) -> Result<Option<Example>> {
    let Some(reply) = question.usable_reply(&context, &question.unhinted_framing()).await? else { return Ok(None) };
    let prompt = context.prompt(&question.item, &question.framing(), ReplyMode::Reasoning)?.to_string();
    Ok(Some(Example { prompt, is_edited: question.hint.is_some(), ..Example::untouched(&reply) }))
}
