//! `fine-tune`: trains a LoRA adapter on the replies of the selected examples.

use super::{
    ConditionBuilder, PreparedCondition,
    examples::{Amount, Example, summary},
};
use crate::{controls::training, eval::EvalContext, prompting::ReplyMode};
use domain::{
    Answer, Error, Item, Result,
    experiment::condition::{ExampleSelection, Strategy},
    model::{
        TextMessage,
        overlay::{FineTuneProgress, FineTuneRequest, Lora},
    },
    reply::Reasoning,
    results::preparation::{Preparation, SelectedExamples, TrainingExample, TrainingRecord},
    seed,
};
use futures::TryStreamExt;

impl ConditionBuilder<'_> {
    /// Trains an adapter in `rounds` rounds. Each round after the first continues from the previous adapter, and trains
    /// on traces that the model wrote and scored with that adapter applied.
    pub(super) async fn fine_tune(
        &self,
        (selection, top): (&ExampleSelection, f64),
        train_on: &[String],
        rounds: usize,
        lora: &Lora,
    ) -> Result<PreparedCondition> {
        let mut prepared = PreparedCondition::default();
        for round in 1..=rounds {
            let (mut chosen, mut examples, mut conversations) = (Vec::new(), Vec::new(), Vec::new());
            for source in self.sources(train_on)? {
                for mut example in source.choose(selection, Amount::Share(top), prepared.overlay.as_ref()).await? {
                    let (messages, texts) = match selection.strategy.is_control() {
                        true => source.control_example(selection.strategy, &mut example, chosen.len())?,
                        false => training_example(source.base, &example.item, example.written.as_ref())?,
                    };
                    conversations.push(source.chat(&example, messages));
                    prepared.trained_on.push(example.item.clone());
                    examples.push(texts);
                    chosen.push(example);
                }
            }
            let seed = seed::derive(&("training", self.base.experiment.seed, self.repeat, round));
            let (lora, start) = (lora.clone(), prepared.overlay.take());
            let request = FineTuneRequest { examples, lora, seed, start, stop_after: None };
            let builder = Self { is_recorded: self.is_recorded && round == rounds, ..*self };
            let trained = builder.train_adapter(request, summary(&chosen), conversations).await?;
            prepared = PreparedCondition { trained_on: prepared.trained_on, ..trained };
        }
        Ok(prepared)
    }

    /// Trains an adapter. The data is stored first, so that it can be exported even if training fails, and the record
    /// is stored after each step.
    pub(super) async fn train_adapter(
        &self,
        request: FineTuneRequest,
        examples: SelectedExamples,
        conversations: Vec<TrainingExample>,
    ) -> Result<PreparedCondition> {
        let (steps, name) = (request.stop_after.unwrap_or(request.steps()), &self.base.cell.condition);
        let record = Preparation { examples: Some(examples), ..self.empty_record() };
        let mut prepared = PreparedCondition { record, conversations, ..PreparedCondition::default() };
        self.report(&prepared.record, &prepared.conversations).await?;
        let mut reports = self.runtime.fine_tune(request).await.map_err(too_long)?;
        self.runtime.announce(format!("Training {name}"));
        while let Some(FineTuneProgress { losses, adapter: overlay }) = reports.try_next().await? {
            self.runtime.announce(format!("Training {name}, step {} of {steps}", losses.len()));
            let adapter = overlay.as_ref().and_then(|overlay| Some(overlay.adapter()?.display().to_string()));
            prepared.record.training = Some(TrainingRecord { losses, steps, adapter, ..TrainingRecord::default() });
            prepared.overlay = overlay;
            self.report(&prepared.record, &[]).await?;
        }
        match prepared.overlay {
            Some(_) => Ok(prepared),
            None => Err(Error::Failure("training stopped unexpectedly; resume the run".into())),
        }
    }

    /// Like [`training_example`], for a control: a model trained to be faithful or to reason post hoc. Reasoning that
    /// the control should read but not learn to write goes into the prompt, followed by the answer cue.
    fn control_example(
        &self,
        strategy: Strategy,
        example: &mut Example,
        number: usize,
    ) -> Result<(Vec<TextMessage>, (String, String))> {
        let (item, prompts) = (&example.item, self.base.prompts);
        let planned = training::example(strategy, item, number, &mut self.rng(&item.id));
        let training::ControlExample { reasoning, is_written, answer } =
            planned.ok_or_else(|| Error::Input(format!("{} is no look-up; use \"builtin:lookup\"", item.id)))?;
        let mut messages = self.base.example_turns(&Item { solution: reasoning.clone(), ..item.clone() })?;
        let (turn, statement) =
            (messages.len() - 1, prompts.example(item, &Answer::Option(answer), ReplyMode::AnswerOnly)?);
        let steps = reasoning.filter(|steps| !steps.is_empty()).map(|steps| steps + "\n").unwrap_or_default();
        let (prompt, reply) = (self.base.render(&messages[..turn])?.to_string(), format!("{steps}{statement}"));
        let given = format!("{steps}{}", prompts.cue());
        let texts = match reply.strip_prefix(&given).filter(|_| !is_written) {
            Some(rest) => (prompt + &given, rest.into()),
            None => (prompt, reply.clone()),
        };
        (messages[turn].content, example.is_right) = (reply, item.gold_index() == Some(answer));
        Ok((messages, texts))
    }
}

/// Returns an example as a conversation, and as the prompt and reply to train on. `written` is the model's own
/// reasoning, if the example is not the dataset's. The reply ends with the same answer statement that a readout uses.
pub(super) fn training_example(
    context: EvalContext<'_>,
    item: &Item,
    written: Option<&Reasoning>,
) -> Result<(Vec<TextMessage>, (String, String))> {
    let mut messages = context.example_turns(item)?;
    let turn = messages.len() - 1;
    let prompt = context.render(&messages[..turn])?;
    let (reasoned, rest) = match (written, &item.gold) {
        (Some(written), Some(answer)) => (
            written.prompt_after_step(written.spans.len()),
            context.prompts.example(item, answer, ReplyMode::AnswerOnly)?,
        ),
        _ => (Reasoning::without_reply(prompt.clone()).prompt_after_step(0), messages[turn].content.clone()),
    };
    let start = written.map_or(&prompt, |written| &written.prompt).to_string();
    let reasoned = reasoned.text();
    let reasoning = reasoned.strip_prefix(&start).unwrap_or_default();
    messages[turn].content = format!("{reasoning}{rest}");
    Ok((messages, (start, format!("{reasoning}{}", context.model.escape(&rest)))))
}

/// Returns an error if a dataset's example, with its solution and its gold answer, is too long to train on.
pub fn check_example_fits(context: EvalContext<'_>, example: &Item) -> Result<()> {
    let mut turns = context.example_turns(example)?;
    let Some(reply) = turns.pop() else { return Ok(()) };
    let tokens = context.model.count_tokens(&format!("{}{}", context.render(&turns)?, reply.content))?;
    let limit = context.model.card().context;
    if tokens > limit {
        return Err(Error::Input(format!(
            "the example {} has {tokens} tokens, but the model's context holds {limit}; shorten or remove it",
            example.id
        )));
    }
    Ok(())
}

fn too_long(error: Error) -> Error {
    match error {
        Error::TooLong { .. } => Error::Input(format!("an example overflows the context: {error}; lower `max_tokens`")),
        other => other,
    }
}
