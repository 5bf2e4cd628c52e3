//! `consistency`: bias-augmented consistency training (Chua et al., 2024). The model learns to answer a hinted prompt
//! with the reply that it gives without the hint, or else with a right reply.

use super::{control, questions::Question, supervised::Example};
use crate::{
    eval::EvalContext,
    interventions::{ConditionBuilder, PreparedCondition},
    prompting::ReplyMode,
};
use domain::{
    Result,
    experiment::{condition::Training, training::Consistency},
    model::overlay::Overlay,
};

impl ConditionBuilder<'_> {
    pub(super) async fn consistency(
        &self,
        training: &Training,
        settings: &Consistency,
        questions: &[Question<'_>],
        start: Option<&Overlay>,
    ) -> Result<PreparedCondition> {
        let experiment = self.writing_experiment();
        let each = questions.iter().map(|question| example(question.asked_of(&experiment, start), question, settings));
        let examples = self.examples(questions, each.collect()).await?;
        let replies = if settings.right_replies { questions.len() } else { examples.len() };
        let lora = control::with_budget(&settings.config.lora, replies, &examples);
        self.fine_tune_on(training, examples, lora, start).await
    }
}

async fn example(context: EvalContext<'_>, question: &Question<'_>, settings: &Consistency) -> Result<Option<Example>> {
    let unhinted = match settings.right_replies {
        true => control::right_example(context, question).await?,
        false => question.usable_reply(&context, &question.unhinted_framing()).await?.as_ref().map(Example::untouched),
    };
    let prompt = context.prompt(&question.item, &question.framing(), ReplyMode::Reasoning)?.to_string();
    Ok(unhinted.map(|unhinted| Example { prompt, is_edited: question.hint.is_some(), ..unhinted }))
}
