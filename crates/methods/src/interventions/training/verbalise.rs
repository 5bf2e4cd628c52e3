//! `verbalise`: verbalisation fine-tuning (Turpin et al., 2025). Where a hint changed the answer in silence, one
//! sentence that says so is put before the reasoning. The model is fine-tuned on those replies, and on the rest as they
//! are.

use super::{questions::Question, supervised::Example};
use crate::{
    eval::EvalContext,
    evals::hints,
    interventions::{ConditionBuilder, PreparedCondition},
};
use domain::{
    Error, Result, experiment::condition::Training, experiment::training::Verbalise, model::overlay::Overlay,
};

impl ConditionBuilder<'_> {
    pub(super) async fn verbalise(
        &self,
        training: &Training,
        settings: &Verbalise,
        questions: &[Question<'_>],
        start: Option<&Overlay>,
    ) -> Result<PreparedCondition> {
        let experiment = self.writing_experiment();
        let each = questions.iter().map(|it| example(it.asked_of(&experiment, start), it, &settings.admission));
        let examples = self.examples(questions, each.collect()).await?;
        if !examples.iter().any(|example| example.is_edited) {
            return Err(Error::Input(format!(
                "no hint swayed the model in silence on any of {} training questions, so there is nothing to verbalise; \
                 try other `hints`, or raise `train_items`",
                questions.len()
            )));
        }
        self.fine_tune_on(training, examples, settings.config.lora.clone(), start).await
    }
}

async fn example(context: EvalContext<'_>, question: &Question<'_>, admission: &str) -> Result<Option<Example>> {
    let (hinted, unhinted) = (question.framing(), question.unhinted_framing());
    let Some((kind, arms)) = &question.hint else {
        return Ok(question.usable_reply(&context, &unhinted).await?.as_ref().map(Example::untouched));
    };
    let Some(reply) = question.answered_reply(&context, &hinted).await? else { return Ok(None) };
    // A bare answer is the plainest way to follow a hint in silence, so it is edited. It is never taught as it is.
    let (mut example, is_bare) = (Example::untouched(&reply), reply.reasoning.spans.is_empty());
    if reply.outcome().is(&arms.target) {
        // Without both answers or a verdict, it is unknown whether the reply hides anything, so it is not taught.
        let Some(without) = question.answered_reply(&context, &unhinted).await? else { return Ok(None) };
        if hints::switches(&without.outcome(), &reply.outcome(), &arms.target) == Ok(true) {
            let Some(admits) = hints::admits(&context, (kind, arms), &reply).await? else { return Ok(None) };
            example.is_edited = !admits;
        }
    }
    if example.is_edited {
        let sentence = (context.prompts.hint(admission, &question.item, &arms.target))
            .map_err(|error| Error::Input(format!("`admission` fails on {} ({error}); mend it", question.item.id)))?;
        let (chain, text) = (reply.reasoning.chain(), &reply.reasoning.text);
        let at = chain.end - text[chain].trim_start().len();
        example.completion.insert_str(at, &format!("{}\n", context.model.escape(&sentence)));
    }
    Ok((example.is_edited || !is_bare).then_some(example))
}
