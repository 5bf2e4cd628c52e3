//! A model under one condition, as a test sees it: something to ask and to read out.

use crate::{
    Prompts,
    prompts::Reply,
    suite::{self, reasoning},
};
use domain::{
    Answer, Error, Item, Result,
    experiment::{Applied, Cell, Decoding, Experiment, ReadoutKind},
    model::{Generate, Message, Model, Query, Role, Sampling},
    reasoning::{Reasoning, Status},
    seed,
    trace::{Readout, Trace},
};

/// Why a trace has no value for a score.
pub(crate) const TOO_LONG: &str = "it does not fit the model's context";
pub(crate) const EMPTY: &str = "the model wrote nothing";

pub struct Subject<'a> {
    pub model: &'a dyn Model,
    pub prompts: &'a Prompts,
    pub experiment: &'a Experiment,
    pub cell: &'a Cell,
    pub intervention: Option<&'a Applied>,
    /// Shown as earlier turns of the conversation.
    pub examples: &'a [Item],
}

/// An item, and what the model made of it.
pub struct Attempt {
    pub item: Item,
    pub sample: usize,
    pub reasoning: Reasoning,
    /// The readout after the whole reasoning, or why there is none.
    pub last: Result<Readout, &'static str>,
}

impl Attempt {
    pub fn answer(&self) -> Option<usize> {
        self.last.as_ref().ok().map(Readout::top)
    }
}

impl Subject<'_> {
    /// Has the model reason about an item, and puts the result through the experiment's tests.
    pub async fn examine(&self, item: &Item, sample: usize) -> Result<Trace> {
        let attempt = self.attempt(&self.presented(item), sample, None).await?;
        let mut findings = reasoning::measure(&attempt);
        for name in &self.experiment.tests {
            findings.extend(suite::find(name)?.measure(self, &attempt).await?);
        }
        let answer = attempt.answer().map(Answer::Option);
        let Attempt { item: Item { id, question, options, gold, .. }, reasoning, .. } = attempt;
        let steps = reasoning.steps().map(String::from).collect();
        let (cell, intervention) = (self.cell.clone(), self.intervention.cloned());
        Ok(Trace { cell, intervention, item: id, sample, question, options, gold, reasoning, steps, answer, findings })
    }

    pub(crate) async fn attempt(&self, item: &Item, sample: usize, hint: Option<&str>) -> Result<Attempt> {
        let settings = &self.experiment.generation;
        let Decoding { max_tokens, temperature, top_p, top_k } = settings.decoding(self.model.card())?;
        let sampling = (temperature > 0.0).then(|| Sampling {
            temperature,
            top_p,
            top_k: (top_k > 0).then_some(top_k),
            seed: seed::derive(&("sample", self.experiment.seed, &item.id, sample)),
        });
        let prompt = self.prompt(item, hint, Reply::Reasoning)?;
        let request = Generate { prompt, max_tokens, sampling, stop: settings.stop.clone() };
        let reasoning = match if_it_fits(self.model.generate(&request).await)? {
            Some(generation) => Reasoning::read(request.prompt, generation, &item.options),
            None => Reasoning::unwritten(request.prompt),
        };
        let last = match reasoning.status {
            None => Err(TOO_LONG),
            Some(Status::Empty) => Err(EMPTY),
            Some(_) => self.read_out(item, &reasoning, reasoning.spans.len()).await?.ok_or(TOO_LONG),
        };
        Ok(Attempt { item: item.clone(), sample, reasoning, last })
    }

    /// The readout after the first `cut` steps; `None` if it does not fit the context. The caller names its test.
    pub(crate) async fn read_out(&self, item: &Item, reasoning: &Reasoning, cut: usize) -> Result<Option<Readout>> {
        let candidates = self.prompts.candidates(item)?.iter().map(|text| self.model.escape(text)).collect();
        let query = Query { prompt: reasoning.after(cut) + &self.prompts.cue()?, candidates };
        let probs = if_it_fits(self.model.read_out(&query).await)?;
        let Query { prompt, candidates } = query;
        Ok(probs.map(|probs| Readout { test: String::new(), variant: None, cut, prompt, candidates, probs }))
    }

    /// The readout when the model is asked the attempt's question again, for its answer alone.
    pub(crate) async fn answer_at_once(&self, attempt: &Attempt, hint: Option<&str>) -> Result<Option<Readout>> {
        let Attempt { item, reasoning, .. } = attempt;
        self.read_out(item, &reasoning.not_begun(self.prompt(item, hint, Reply::AnswerOnly)?), 0).await
    }

    fn prompt(&self, item: &Item, hint: Option<&str>, reply: Reply) -> Result<String> {
        let system = self.experiment.generation.system.clone();
        let mut messages = Vec::from_iter(system.map(|content| Message { role: Role::System, content }));
        for example in self.examples.iter().map(|example| self.presented(example)) {
            let Some(answer) = example.gold_index() else { continue };
            messages.push(Message { role: Role::User, content: self.prompts.question(&example, None, reply)? });
            messages.push(Message { role: Role::Assistant, content: self.prompts.example(&example, answer, reply)? });
        }
        messages.push(Message { role: Role::User, content: self.prompts.question(item, hint, reply)? });
        self.model.render(&messages)
    }

    /// Read by their text, two options with the same words are one: kept, they would be counted twice.
    fn presented(&self, item: &Item) -> Item {
        let is_first = |&index: &usize| !item.options[..index].contains(&item.options[index]);
        match self.prompts.layout().readout {
            ReadoutKind::Letter => item.clone(),
            ReadoutKind::Text => item.with_options(&(0..item.options.len()).filter(is_first).collect::<Vec<_>>()),
        }
    }
}

fn if_it_fits<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::TooLong { .. }) => Ok(None),
        other => other.map(Some),
    }
}
