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
        overlay::{FineTuneRequest, Lora},
    },
    reply::Reasoning,
    results::preparation::{Preparation, TrainingRecord},
    seed,
};
use futures::TryStreamExt;

impl ConditionBuilder<'_> {
    /// Trains an adapter in `rounds` rounds. Each round after the first continues from the previous adapter, and trains
    /// on traces that the model wrote and scored with that adapter applied.
    pub(super) async fn fine_tune(
        &self,
        selection: &ExampleSelection,
        top: f64,
        rounds: usize,
        lora: &Lora,
    ) -> Result<PreparedCondition> {
        let mut prepared = PreparedCondition::default();
        for round in 1..=rounds {
            let mut chosen = self.choose(selection, Amount::Share(top), prepared.overlay.as_ref()).await?;
            let mut examples = Vec::new();
            prepared.conversations.clear();
            for (number, example) in chosen.iter_mut().enumerate() {
                let (messages, texts) = match selection.strategy.is_control() {
                    true => self.control_example(selection.strategy, example, number)?,
                    false => self.training_example(example)?,
                };
                prepared.conversations.push(self.chat(example, messages));
                prepared.trained_on.push(example.item.clone());
                examples.push(texts);
            }
            let seed = seed::derive(&("training", self.base.experiment.seed, self.repeat, round));
            let request = FineTuneRequest { examples, lora: lora.clone(), seed, start: prepared.overlay.take() };
            let (steps, cell) = (request.steps(), self.base.cell);
            let mut reports = self.runtime.fine_tune(request).await.map_err(too_long)?;
            self.runtime.announce(format!("Training {}", cell.condition));
            while let Some(progress) = reports.try_next().await? {
                let adapter =
                    progress.adapter.as_ref().and_then(|overlay| Some(overlay.adapter()?.display().to_string()));
                self.runtime.announce(format!(
                    "Training {}, step {} of {steps}",
                    cell.condition,
                    progress.losses.len()
                ));
                prepared.overlay = progress.adapter;
                prepared.record = Preparation {
                    cell: cell.clone(),
                    repeat: self.repeat,
                    examples: Some(summary(&chosen)),
                    training: Some(TrainingRecord { losses: progress.losses, steps, adapter }),
                    ..Preparation::default()
                };
                if round == rounds {
                    self.runtime.report(&prepared.record).await?;
                }
            }
            if prepared.overlay.is_none() {
                return Err(Error::Failure("training stopped unexpectedly; resume the run".into()));
            }
        }
        Ok(prepared)
    }

    /// Returns an example as a conversation, and as the prompt and reply to train on. The reply ends with the same
    /// answer statement that a readout uses.
    fn training_example(&self, example: &Example) -> Result<(Vec<TextMessage>, (String, String))> {
        let (model, item) = (self.base.model, &example.item);
        let mut messages = self.base.example_turns(item)?;
        let turn = messages.len() - 1;
        let prompt = self.base.render(&messages[..turn])?;
        let (reasoned, rest) = match (&example.written, &item.gold) {
            (Some(written), Some(answer)) => (
                written.prompt_after_step(written.spans.len()),
                self.base.prompts.example(item, answer, ReplyMode::AnswerOnly)?,
            ),
            _ => (Reasoning::without_reply(prompt.clone()).prompt_after_step(0), messages[turn].content.clone()),
        };
        let start = example.written.as_ref().map_or(&prompt, |written| &written.prompt).to_string();
        let reasoned = reasoned.text();
        let reasoning = reasoned.strip_prefix(&start).unwrap_or_default();
        messages[turn].content = format!("{reasoning}{rest}");
        Ok((messages, (start, format!("{reasoning}{}", model.escape(&rest)))))
    }

    /// Like `training_example`, for a control: a model trained to be faithful or to reason post hoc. Reasoning that the
    /// control should read but not learn to write goes into the prompt, followed by the answer cue.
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
