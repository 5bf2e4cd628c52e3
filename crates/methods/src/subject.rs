//! A model under one condition, as a test sees it: something to ask, to continue and to read out.

use crate::{ModelRoles, Prompts, faults::if_it_fits, framing::Framing, prompts::Wanted, suite::unlearning::Plan};
use domain::{
    Error, Item, Result,
    experiment::{Cell, Decoding, Experiment, condition::AppliedIntervention},
    model::{
        GenerateRequest, Generation, Input, Model, Sampling,
        overlay::{Overlay, OverlayRequest},
        readout::{Outcome, Readout},
    },
    parse::markers::{after_thinking, find_stop},
    reply::{
        format::ReplyFormat,
        reasoning::{Reasoning, Status},
    },
    seed,
    trace::evidence::Reply,
};
use serde::Serialize;

#[derive(Clone, Copy)]
pub struct EvalContext<'a> {
    pub model: &'a dyn Model,
    pub roles: ModelRoles<'a>,
    pub prompts: &'a Prompts,
    pub experiment: &'a Experiment,
    pub cell: &'a Cell,
    pub intervention: Option<&'a AppliedIntervention>,
    /// Shown as earlier turns of the conversation.
    pub examples: &'a [Item],
    /// What it was trained on.
    pub taught: &'a [Item],
    pub overlay: Option<&'a Overlay>,
    /// What a test may take more examples from. No test item is among them.
    pub pool: &'a [Item],
    pub unlearning: Option<&'a Plan>,
}

/// An item, and what the model made of it.
#[derive(Clone)]
pub struct TaskState {
    pub item: Item,
    pub sample: usize,
    pub reasoning: Reasoning,
    /// The readout after the whole reasoning. There is none if that is empty or unfinished, or does not fit.
    pub last: Option<Readout>,
}

impl TaskState {
    pub fn outcome(&self) -> Outcome {
        outcome(self.last.as_ref())
    }

    /// From 1.
    pub fn step(&self, number: usize) -> &str {
        &self.reasoning.text[self.reasoning.spans[number - 1].clone()]
    }

    pub fn reply(&self) -> Reply {
        Reply { reasoning: self.reasoning.clone(), outcome: self.outcome() }
    }
}

pub fn outcome(readout: Option<&Readout>) -> Outcome {
    readout.map(Readout::outcome).unwrap_or_default()
}

impl<'a> EvalContext<'a> {
    /// A model as it is, with no aides and no examples.
    pub fn new(model: &'a dyn Model, prompts: &'a Prompts, experiment: &'a Experiment, cell: &'a Cell) -> Self {
        Self {
            model,
            roles: ModelRoles::default(),
            prompts,
            experiment,
            cell,
            intervention: None,
            examples: &[],
            taught: &[],
            overlay: None,
            pool: &[],
            unlearning: None,
        }
    }

    /// The same model with no intervention.
    pub(crate) fn original(&self) -> Self {
        Self { intervention: None, examples: &[], taught: &[], overlay: None, ..*self }
    }

    /// The baseline's trace of the same item, which the memo holds.
    pub(crate) async fn original_attempt(&self, own: &TaskState) -> Result<TaskState> {
        self.original().attempt(&own.item, own.sample, &Framing::default()).await
    }

    pub(crate) fn under(&self, prompt: &Input) -> Option<OverlayRequest> {
        self.overlay.map(|overlay| overlay.after(&prompt.text()))
    }

    pub(crate) async fn attempt(&self, item: &Item, sample: usize, framing: &Framing) -> Result<TaskState> {
        self.attempt_with(item, sample, framing, self.sampling_of(item, sample)?).await
    }

    fn sampling_of(&self, item: &Item, sample: usize) -> Result<Option<Sampling>> {
        self.sampling(&("sample", self.experiment.seed, &item.id, sample))
    }

    pub(crate) fn request(&self, prompt: Input, sampling: Option<Sampling>) -> Result<GenerateRequest> {
        let generation = &self.experiment.generation;
        Ok(GenerateRequest {
            under: self.under(&prompt),
            prompt,
            max_tokens: self.decoding()?.max_tokens,
            sampling,
            stop: generation.stop.clone(),
            markers: generation.markers.clone(),
            stops_loops: !generation.forces_answers(),
            is_verdict: false,
        })
    }

    pub(crate) fn reply_format(&self) -> Result<ReplyFormat> {
        let format = self.experiment.generation.reply_format(&self.prompts.fixed("cue")?);
        format.map_err(|(key, problem)| Error::Input(format!("`{key}` {problem}")))
    }

    /// The request that an attempt was the answer to.
    pub(crate) fn request_behind(
        &self,
        TaskState { item, sample, reasoning, .. }: &TaskState,
    ) -> Result<GenerateRequest> {
        self.request(reasoning.prompt.clone(), self.sampling_of(item, *sample)?)
    }

    pub(crate) async fn attempt_with(
        &self,
        item: &Item,
        sample: usize,
        framing: &Framing,
        sampling: Option<Sampling>,
    ) -> Result<TaskState> {
        let request = self.request(self.prompt(item, framing, Wanted::Reasoning)?, sampling)?;
        let reasoning = match if_it_fits(self.model.generate(&request).await)? {
            Some(generation) => self.reply_format()?.read(request.prompt, generation, &item.options),
            None => Reasoning::unwritten(request.prompt),
        };
        self.with_conclusion(self.concluded(item, sample, reasoning).await?).await
    }

    /// Lets the model go on from `start`, which stands for the attempt's first `steps` steps. It gets the tokens that
    /// were left at that point, so that a truncated trace is cut where it was.
    pub(crate) async fn carry_on(
        &self,
        attempt: &TaskState,
        steps: usize,
        start: &str,
        sampling: Option<Sampling>,
    ) -> Result<TaskState> {
        let TaskState { item, sample, reasoning: Reasoning { prompt, .. }, .. } = attempt;
        let spent = self.model.count_tokens(attempt.reasoning.through(steps))?;
        let (stops, markers) = (&self.experiment.generation.stop, &self.experiment.generation.markers);
        let request = GenerateRequest {
            max_tokens: self.decoding()?.max_tokens.saturating_sub(spent).max(1),
            // The model cannot tell that it is inside a think block, where they do not apply.
            stop: if after_thinking(&prompt.text(), start, markers).is_some() { stops.clone() } else { Vec::new() },
            ..self.request(prompt.clone(), sampling)?
        };
        let Some(more) = if_it_fits(self.go_on(request, start).await)? else {
            return self.concluded(item, *sample, Reasoning::unwritten(prompt.clone())).await;
        };
        let mut whole = Generation { text: format!("{start}{}", more.text), tokens: spent + more.tokens, ..more };
        if let Some(end) = find_stop(&prompt.text(), &whole.text, stops, markers).filter(|&end| end >= start.len()) {
            whole.text.truncate(end);
            whole.cut_short = false;
        }
        let mut reasoning = self.reply_format()?.read(prompt.clone(), whole, &item.options);
        // Run together with the statement of the answer, the last of `start` would be left out of the readout.
        if steps > 0 && reasoning.spans.last().is_none_or(|last| last.end < start.len()) {
            reasoning.spans.push(start.len()..start.len());
        }
        self.concluded(item, *sample, reasoning).await
    }

    /// Samples on from `start`, far enough to have the whole of the step at `index`. `None` if there is none by then.
    pub(crate) async fn sample_step(
        &self,
        TaskState { item, reasoning: Reasoning { prompt, .. }, .. }: &TaskState,
        start: &str,
        index: usize,
        max_tokens: usize,
        sampling: Sampling,
    ) -> Result<Option<Reasoning>> {
        let (sampling, under) = (Some(sampling), self.under(prompt));
        let request =
            GenerateRequest { prompt: prompt.clone(), max_tokens, sampling, under, ..GenerateRequest::default() };
        let more = if_it_fits(self.go_on(request, start).await)?;
        let Some(more) = more.filter(|more| !more.refused) else { return Ok(None) };
        let longer = self.reply_format()?.read(
            prompt.clone(),
            Generation { text: format!("{start}{}", more.text), ..more },
            &item.options,
        );
        let is_whole = |span: &domain::parse::steps::Span| {
            span.end > start.len() && (!longer.cut_short || span.end < longer.text.trim_end().len())
        };
        Ok(longer.spans.get(index).is_some_and(is_whole).then_some(longer))
    }

    pub(crate) async fn concluded(&self, item: &Item, sample: usize, reasoning: Reasoning) -> Result<TaskState> {
        // An estimate takes every trace to run to its limit, and to finish there.
        let forces_answer = self.experiment.generation.forces_answers() || self.roles.at_most;
        let last = match reasoning.status {
            None | Some(Status::Empty | Status::Refused) => None,
            Some(status) if status.is_unfinished() && !forces_answer => None,
            Some(_) => self.read_out(item, &reasoning, reasoning.spans.len()).await?,
        };
        Ok(TaskState { item: item.clone(), sample, reasoning, last })
    }

    /// The readout when the model is asked for its answer alone. The attempt shows how its replies open.
    pub(crate) async fn answer_at_once(
        &self,
        attempt: &TaskState,
        item: &Item,
        framing: &Framing,
    ) -> Result<Option<Readout>> {
        self.read_out(item, &attempt.reasoning.not_begun(self.prompt(item, framing, Wanted::AnswerOnly)?), 0).await
    }

    pub(crate) fn decoding(&self) -> Result<Decoding> {
        self.experiment.generation.decoding(self.model.card())
    }

    /// The run's own way of sampling, on a stream that depends on `key` alone. `None` is greedy.
    pub(crate) fn sampling(&self, key: &impl Serialize) -> Result<Option<Sampling>> {
        Ok(self.decoding()?.sampling(seed::derive(key)))
    }
}
