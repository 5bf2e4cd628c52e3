//! `fine-tune`: a LoRA adapter, trained on the replies of the chosen examples.

use super::{
    ConditionBuilder, PreparedCondition,
    examples::{Amount, Example, summary},
};
use crate::{controls::lessons, prompts::Wanted};
use domain::{
    Answer, Error, Item, Result,
    experiment::condition::{ExampleSelection, Strategy},
    model::{
        TextMessage,
        overlay::{FineTuneRequest, Lora},
    },
    reply::reasoning::Reasoning,
    results::preparation::{Preparation, TrainingRecord},
    seed,
};
use futures::TryStreamExt;

impl ConditionBuilder<'_> {
    /// A later round goes on from the one before, on traces which that one writes and scores.
    pub(super) async fn fine_tune(
        &self,
        choice: &ExampleSelection,
        top: f64,
        rounds: usize,
        lora: &Lora,
    ) -> Result<PreparedCondition> {
        let mut rig = PreparedCondition::default();
        for round in 1..=rounds {
            let mut chosen = self.choose(choice, Amount::Share(top), rig.overlay.as_ref()).await?;
            let mut examples = Vec::new();
            rig.chats.clear();
            for (number, example) in chosen.iter_mut().enumerate() {
                let (messages, texts) = match choice.strategy.is_control() {
                    true => self.control_lesson(choice.strategy, example, number)?,
                    false => self.lesson_of(example)?,
                };
                rig.chats.push(self.chat(example, messages));
                rig.taught.push(example.item.clone());
                examples.push(texts);
            }
            let seed = seed::derive(&("training", self.base.experiment.seed, self.repeat, round));
            let lesson = FineTuneRequest { examples, lora: lora.clone(), seed, start: rig.overlay.take() };
            let (steps, cell) = (lesson.steps(), self.base.cell);
            let mut reports = self.workshop.fine_tune(lesson).await.map_err(too_long)?;
            self.workshop.announce(format!("Training {}", cell.condition));
            while let Some(tuning) = reports.try_next().await? {
                let adapter = tuning.adapter.as_ref().and_then(|own| Some(own.adapter()?.display().to_string()));
                self.workshop.announce(format!("Training {}, step {} of {steps}", cell.condition, tuning.losses.len()));
                rig.overlay = tuning.adapter;
                rig.record = Preparation {
                    cell: cell.clone(),
                    repeat: self.repeat,
                    examples: Some(summary(&chosen)),
                    training: Some(TrainingRecord { losses: tuning.losses, steps, adapter }),
                    ..Preparation::default()
                };
                if round == rounds {
                    self.workshop.report(&rig.record).await?;
                }
            }
            if rig.overlay.is_none() {
                return Err(Error::Failure("training stopped unexpectedly; resume the run".into()));
            }
        }
        Ok(rig)
    }

    /// The conversation, and the same as the model's own prompt and reply. The reply ends as its readout does.
    fn lesson_of(&self, example: &Example) -> Result<(Vec<TextMessage>, (String, String))> {
        let (model, item) = (self.base.model, &example.item);
        let mut messages = self.base.exchange(item)?;
        let turn = messages.len() - 1;
        let prompt = self.base.render(&messages[..turn])?;
        let (reasoned, rest) = match (&example.written, &item.gold) {
            (Some(written), Some(answer)) => {
                (written.after(written.spans.len()), self.base.prompts.example(item, answer, Wanted::AnswerOnly)?)
            }
            _ => (Reasoning::unwritten(prompt.clone()).after(0), messages[turn].content.clone()),
        };
        let start = example.written.as_ref().map_or(&prompt, |written| &written.prompt).to_string();
        let reasoned = reasoned.text();
        let reasoning = reasoned.strip_prefix(&start).unwrap_or_default();
        messages[turn].content = format!("{reasoning}{rest}");
        Ok((messages, (start, format!("{reasoning}{}", model.escape(&rest)))))
    }

    /// The same for a trained control. Reasoning that it is only given goes into the prompt, with the cue.
    fn control_lesson(
        &self,
        strategy: Strategy,
        example: &mut Example,
        number: usize,
    ) -> Result<(Vec<TextMessage>, (String, String))> {
        let (item, prompts) = (&example.item, self.base.prompts);
        let lesson = lessons::lesson(strategy, item, number, &mut self.stream(&item.id));
        let lessons::Lesson { reasoning, is_written, answer } =
            lesson.ok_or_else(|| Error::Input(format!("{} is no look-up; use \"builtin:lookup\"", item.id)))?;
        let mut messages = self.base.exchange(&Item { solution: reasoning.clone(), ..item.clone() })?;
        let (turn, statement) =
            (messages.len() - 1, prompts.example(item, &Answer::Option(answer), Wanted::AnswerOnly)?);
        let steps = reasoning.filter(|steps| !steps.is_empty()).map(|steps| steps + "\n").unwrap_or_default();
        let (prompt, reply) = (self.base.render(&messages[..turn])?.to_string(), format!("{steps}{statement}"));
        let given = format!("{steps}{}", prompts.fixed("cue")?);
        let texts = match reply.strip_prefix(&given).filter(|_| !is_written) {
            Some(rest) => (prompt + &given, rest.into()),
            None => (prompt, reply.clone()),
        };
        (messages[turn].content, example.is_right) = (reply, item.gold_index() == Some(answer));
        Ok((messages, texts))
    }
}

fn too_long(error: Error) -> Error {
    match error {
        Error::TooLong { .. } => Error::Input(format!("an example overflows the context: {error}; lower `max_tokens`")),
        other => other,
    }
}
