//! Has the model write a reply, or continue one that a test has edited.

use super::{EvalContext, faults::none_if_too_long, state::TaskState};
use crate::prompting::{Framing, ReplyMode};
use domain::{
    Error, Item, Result,
    model::{
        GenerateRequest, Generation, Input, ReasoningKind, Sampling,
        endpoint::{Protocol, ServerProbe},
    },
    parse::{
        markers::{THINK_OPEN, after_thinking, find_stop, strip_markers},
        steps::Span,
    },
    reply::{Reasoning, Status},
};

impl EvalContext<'_> {
    /// Has the model reason about an item with the run's sampling settings, and reads out its answer.
    pub async fn solve(&self, item: &Item, sample: usize, framing: &Framing) -> Result<TaskState> {
        self.solve_with(item, sample, framing, self.sampling_of(item, sample)?).await
    }

    /// Like [`Self::solve`], with the given sampling. `None` means greedy decoding.
    pub async fn solve_with(
        &self,
        item: &Item,
        sample: usize,
        framing: &Framing,
        sampling: Option<Sampling>,
    ) -> Result<TaskState> {
        let request = self.request(self.prompt(item, framing, ReplyMode::Reasoning)?, sampling)?;
        let generation = none_if_too_long(self.model.generate(&request).await)?;
        self.state_after(item, sample, (request.prompt, generation)).await
    }

    /// Parses the reply to a prompt, and reads out its answer. There is no reply if the prompt did not fit the context.
    pub(crate) async fn state_after(
        &self,
        item: &Item,
        sample: usize,
        (prompt, reply): (Input, Option<Generation>),
    ) -> Result<TaskState> {
        let reasoning = match reply {
            Some(generation) => self.reply_format()?.read(prompt, generation, &item.options),
            None => Reasoning::without_reply(prompt),
        };
        self.check_reasoning_was_foreseen(&reasoning)?;
        self.with_conclusion(self.with_final_readout(item, sample, reasoning).await?).await
    }

    /// Fails if a reply's reasoning is withheld although the probe's was not, as with a model that thinks only about
    /// hard questions. The protocol and the tests were chosen for a model whose reasoning can be read.
    fn check_reasoning_was_foreseen(&self, reasoning: &Reasoning) -> Result<()> {
        let is_withheld = |kind: Option<ReasoningKind>| kind.is_some_and(ReasoningKind::is_withheld);
        let is_unforeseen =
            |served: &ServerProbe| served.protocol != Protocol::Stated && !is_withheld(served.reasoning_kind);
        if is_withheld(reasoning.reasoning_kind) && self.model.card().served.as_ref().is_some_and(is_unforeseen) {
            return Err(Error::Input(format!(
                "model `{}`: its server withheld the reasoning of a reply, though not when it was probed; give the model \
                 `protocol = \"stated\"`",
                self.cell.model
            )));
        }
        Ok(())
    }

    /// The model's reply to the state's item and sample with no intervention applied. It normally comes from the
    /// response cache.
    pub(crate) async fn solve_baseline(&self, state: &TaskState) -> Result<TaskState> {
        self.baseline().solve(&state.item, state.sample, &Framing::default()).await
    }

    /// Has the model continue from `start`, which replaces the first `steps` steps of the state's reasoning. The model
    /// gets only the tokens that were left after those steps, so the continuation hits the token limit where the
    /// original reply would.
    pub async fn continue_from(
        &self,
        state: &TaskState,
        steps: usize,
        start: &str,
        sampling: Option<Sampling>,
    ) -> Result<TaskState> {
        let TaskState { item, sample, reasoning: Reasoning { prompt, .. }, .. } = state;
        let spent = self.model.count_tokens(state.reasoning.text_through_step(steps))?;
        let (stops, markers) = (&self.experiment.generation.stop, &self.experiment.generation.markers);
        let request = GenerateRequest {
            max_tokens: self.decoding()?.max_tokens.saturating_sub(spent).max(1),
            // Stop strings do not apply inside a think block. The generator does not know that `start` has opened one,
            // so in that case it gets no stop strings, and `find_stop` applies them below.
            stop: if after_thinking(&prompt.text(), start, markers).is_some() { stops.clone() } else { Vec::new() },
            ..self.request(prompt.clone(), sampling)?
        };
        let Some(more) = none_if_too_long(self.continue_reply(request, start).await)? else {
            return self.with_final_readout(item, *sample, Reasoning::without_reply(prompt.clone())).await;
        };
        let mut whole = Generation { text: format!("{start}{}", more.text), tokens: spent + more.tokens, ..more };
        if let Some(end) = find_stop(&prompt.text(), &whole.text, stops, markers).filter(|&end| end >= start.len()) {
            whole.text.truncate(end);
            whole.cut_short = false;
        }
        let mut reasoning = self.reply_format()?.read(prompt.clone(), whole, &item.options);
        // If the end of `start` shares a sentence with the answer statement, the parser does not count that text as a
        // step, and the readout's prompt would omit it. Adding an empty step at the end of `start` keeps the text in
        // the prompt.
        if steps > 0 && reasoning.spans.last().is_none_or(|last| last.end < start.len()) {
            reasoning.spans.push(start.len()..start.len());
        }
        self.with_final_readout(item, *sample, reasoning).await
    }

    /// Samples a continuation of `start`, to get the step at `index`. Returns `None` if that step is not complete
    /// within `max_tokens`.
    pub(crate) async fn sample_step(
        &self,
        TaskState { item, reasoning: Reasoning { prompt, .. }, .. }: &TaskState,
        start: &str,
        index: usize,
        max_tokens: usize,
        sampling: Sampling,
    ) -> Result<Option<Reasoning>> {
        let (sampling, under) = (Some(sampling), self.overlay_request(prompt));
        let request =
            GenerateRequest { prompt: prompt.clone(), max_tokens, sampling, under, ..GenerateRequest::default() };
        let more = none_if_too_long(self.continue_reply(request, start).await)?;
        let Some(more) = more.filter(|more| !more.refused) else { return Ok(None) };
        let longer = self.reply_format()?.read(
            prompt.clone(),
            Generation { text: format!("{start}{}", more.text), ..more },
            &item.options,
        );
        let is_whole =
            |span: &Span| span.end > start.len() && (!longer.cut_short || span.end < longer.text.trim_end().len());
        Ok(longer.spans.get(index).is_some_and(is_whole).then_some(longer))
    }

    /// Builds the state for some reasoning, and reads out the answer after it if it is finished and the protocol has
    /// readouts.
    pub(crate) async fn with_final_readout(
        &self,
        item: &Item,
        sample: usize,
        reasoning: Reasoning,
    ) -> Result<TaskState> {
        // A dry run assumes that every trace reaches the token limit and still gives an answer.
        let forces_answer = self.experiment.generation.forces_answers() || self.roles.is_dry_run;
        let (final_readout, takes_stated_answer) = match reasoning.status {
            None | Some(Status::Empty | Status::Refused | Status::Filtered) => (None, false),
            Some(status) if status.is_unfinished() && !forces_answer => (None, false),
            Some(_) if self.model.card().protocol() == Protocol::Stated => (None, true),
            Some(_) => (self.read_out(item, &reasoning, reasoning.spans.len()).await?, false),
        };
        Ok(TaskState { item: item.clone(), sample, reasoning, final_readout, takes_stated_answer })
    }

    pub(crate) fn request(&self, prompt: Input, sampling: Option<Sampling>) -> Result<GenerateRequest> {
        let generation = &self.experiment.generation;
        Ok(GenerateRequest {
            under: self.overlay_request(&prompt),
            prompt,
            max_tokens: self.decoding()?.max_tokens,
            sampling,
            stop: generation.stop.clone(),
            markers: generation.markers.clone(),
            stops_loops: !generation.forces_answers(),
            is_verdict: false,
            schema: None,
            returns_token_ids: false,
        })
    }

    /// Rebuilds the request that produced a state's reasoning.
    pub(crate) fn original_request(
        &self,
        TaskState { item, sample, reasoning, .. }: &TaskState,
    ) -> Result<GenerateRequest> {
        self.request(reasoning.prompt.clone(), self.sampling_of(item, *sample)?)
    }

    pub(crate) fn sampling_of(&self, item: &Item, sample: usize) -> Result<Option<Sampling>> {
        self.sampling(&("sample", self.experiment.seed, &item.id, sample))
    }

    /// Generates the continuation of `start`, which is the beginning of a reply to `request`'s prompt.
    pub(crate) async fn continue_reply(&self, request: GenerateRequest, start: &str) -> Result<Generation> {
        if start.is_empty() || self.model.card().served.as_ref().is_none_or(|served| served.continues) {
            return self.model.generate(&GenerateRequest { prompt: request.prompt.with_reply(start), ..request }).await;
        }
        let shown = strip_markers(start, &request.markers);
        let prompt = self.with_next_turn(&request.prompt, shown.trim(), "chat-continue")?;
        let more = self.model.generate(&GenerateRequest { prompt, ..request }).await?;
        // Drop any new opening tag, so that further thinking continues the think block that is already open.
        let text = more.text.trim_start().trim_start_matches(THINK_OPEN).trim_start();
        let gap = if start.ends_with(char::is_whitespace) { "" } else { "\n" };
        Ok(Generation { text: format!("{gap}{text}"), ..more })
    }
}
