//! A stand-in model for dry runs. It computes nothing, and counts the tokens that it is asked for.
//!
//! The real tests run against it with the real prompts, so a new test gets a cost estimate without a formula of its
//! own.

use domain::{
    Error, Result,
    experiment::cost::TokenDemand,
    model::{
        ComputeUsage, Embedder, GenerateRequest, Generation, Input, Message, Model, ModelCard, ReadoutRequest,
        TrainableModel,
        inspection::{InspectRequest, InspectableModel, ResidualShape},
        overlay::OverlayRequest,
        unlearning::{Passage, UnlearnRequest, UnlearnResult, UnlearnStep},
    },
    parse::steps::Span,
};
use remote::PromptFormat;
use std::{
    collections::BTreeSet,
    ops::Bound::{Included, Unbounded},
    sync::{Mutex, MutexGuard, PoisonError},
};

/// The assumed length of a reasoning step.
const TOKENS_PER_STEP: usize = 16;

/// Replies are cut to this many steps. More would only make the dry run slow.
const MAX_STEPS: usize = 256;

/// The tokens in one training pass on a CPU. A GPU takes larger passes and so repeats the shared prefix less often,
/// which makes the estimate an upper bound for a GPU.
const TOKENS_PER_PASS: f64 = 1024.0;

/// Marks each step that the dry-run model writes. No real text contains it.
const STEP_MARKER: &str = "Rehearsed step";

/// A stand-in for the embedder.
pub struct DryRunEmbedder;

#[async_trait::async_trait]
impl Embedder for DryRunEmbedder {
    async fn embed(&self, _: &str) -> Result<Vec<f32>> {
        Ok(Vec::new())
    }
}

/// What is known about a model before it is loaded or called.
pub struct ModelInfo {
    pub name: String,
    pub prompt_format: PromptFormat,
    pub card: ModelCard,
}

pub struct DryRunModel<'a> {
    prompt_format: &'a PromptFormat,
    card: &'a ModelCard,
    state: Mutex<State>,
}

impl Clone for DryRunModel<'_> {
    fn clone(&self) -> Self {
        Self { prompt_format: self.prompt_format, card: self.card, state: Mutex::new(self.state().clone()) }
    }
}

#[derive(Clone, Default)]
struct State {
    /// The texts computed so far. This simulates the engine's prefix tree.
    seen: BTreeSet<String>,
    /// The hashes of the requests so far. This simulates the response cache.
    requested: BTreeSet<u64>,
    demand: TokenDemand,
    /// The token count of the latest generation, including its prompt.
    latest: usize,
}

impl<'a> DryRunModel<'a> {
    pub fn new(ModelInfo { prompt_format, card, .. }: &'a ModelInfo) -> Self {
        Self { prompt_format, card, state: Mutex::default() }
    }

    /// Returns the tokens and requests counted since the last call to `take`, and resets the counts.
    pub fn take(&self) -> TokenDemand {
        std::mem::take(&mut self.state().demand)
    }

    /// Adds `text` to the simulated prefix tree, and returns how many of its tokens were not already there.
    fn add_to_prefix_tree(&self, mut text: String, under: Option<&OverlayRequest>) -> Result<usize> {
        // Text computed under an overlay (an adapter or steering) cannot reuse what the base model computed. A NUL
        // inserted where the overlay starts ends the shared prefix there.
        under.inspect(|under| text.insert(under.from, '\0'));
        let seen = &mut self.state().seen;
        let before = seen.range::<str, _>((Unbounded, Included(text.as_str()))).next_back();
        let after = seen.range::<str, _>((Included(text.as_str()), Unbounded)).next();
        let shared = |other: &String| common_prefix_len(&text, other);
        let known = text.floor_char_boundary(before.into_iter().chain(after).map(shared).max().unwrap_or(0));
        let unseen = text[known..].replace('\0', "");
        // Each dry-run step counts as `TOKENS_PER_STEP` tokens, whatever its text. So a trace has the same length for a
        // model that reads it, such as the judge, as for the model that wrote it.
        let lines: Vec<&str> = unseen.split_inclusive('\n').collect();
        let (steps, rest): (Vec<&str>, Vec<&str>) = lines.into_iter().partition(|line| line.starts_with(STEP_MARKER));
        let tokens = self.prompt_format.count_tokens(&rest.concat()).map(|rest| rest + steps.len() * TOKENS_PER_STEP);
        seen.insert(text);
        tokens
    }

    /// The tokens before a request's first span, and the mean tokens of a span.
    fn sizes(&self, InspectRequest { text, spans, .. }: &InspectRequest) -> Result<(f64, f64)> {
        let (prompt, steps) = text.split_at(spans.first().map_or(0, |first| first.start));
        Ok((self.count_tokens(prompt)? as f64, self.count_tokens(steps)? as f64 / spans.len().max(1) as f64))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The length in bytes of two texts' common prefix.
pub fn common_prefix_len(first: &str, second: &str) -> usize {
    first.bytes().zip(second.bytes()).take_while(|(a, b)| a == b).count()
}

/// The tokens that training computes for a batch of equally long examples. The examples in one pass share their first
/// `prefix` tokens.
pub fn batch_tokens(examples: usize, length: f64, prefix: f64) -> f64 {
    let passes = examples.div_ceil(((TOKENS_PER_PASS / length) as usize).max(1));
    examples as f64 * length - (examples - passes) as f64 * prefix
}

#[async_trait::async_trait]
impl Model for DryRunModel<'_> {
    fn card(&self) -> &ModelCard {
        self.card
    }

    fn render(&self, messages: &[Message]) -> Result<Input> {
        self.prompt_format.render(messages)
    }

    fn render_thinking(&self, messages: &[Message], thinking: bool) -> Result<Input> {
        self.prompt_format.render_thinking(messages, thinking)
    }

    fn escape(&self, text: &str) -> String {
        self.prompt_format.escape(text)
    }

    fn count_tokens(&self, text: &str) -> Result<usize> {
        match text.matches(STEP_MARKER).count() {
            0 => self.prompt_format.count_tokens(text),
            steps => Ok(steps * TOKENS_PER_STEP),
        }
    }

    async fn generate(&self, request: &GenerateRequest) -> Result<Generation> {
        let (prompt, limit) = (self.prompt_format.count_tokens(&request.prompt.text())?, self.card.context);
        if prompt >= limit {
            return Err(Error::TooLong { tokens: prompt + 1, limit });
        }
        let under = request.under.as_ref();
        let (tokens, unseen) =
            (request.max_tokens.min(limit - prompt), self.add_to_prefix_tree(request.prompt.to_string(), under)?);
        let mark = request.sampling.map_or(0, |sampling| sampling.seed % 10_000) + u64::from(under.is_some());
        let steps: String = (0..tokens.div_ceil(TOKENS_PER_STEP).min(MAX_STEPS))
            .map(|step| format!("{STEP_MARKER} {mark}: {step}.\n"))
            .collect();
        let text = if request.prompt.text().ends_with('.') { format!("\n{steps}") } else { steps };
        self.add_to_prefix_tree(format!("{}{text}", request.prompt), under)?;
        let mut state = self.state();
        state.latest = prompt + tokens;
        let (computed, generated, prompt_tokens) = ((unseen + tokens - 1) as f64, tokens as f64, prompt as f64);
        let times = f64::from(u8::from(state.requested.insert(domain::seed::derive(request))));
        state.demand.add(
            times,
            TokenDemand {
                computed,
                generated,
                generations: 1.0,
                prompt_tokens,
                requests: 1.0,
                sent: prompt_tokens,
                longest: prompt + tokens,
                ..TokenDemand::default()
            },
        );
        Ok(Generation { text, tokens, cut_short: true, ..Generation::default() })
    }

    async fn read_out(&self, query: &ReadoutRequest) -> Result<Vec<f64>> {
        let (cue, mut candidate_tokens, mut longest) =
            (self.add_to_prefix_tree(query.prompt.to_string(), query.under.as_ref())?, 0, 0);
        for candidate in &query.candidates {
            // A candidate's last token is only predicted, so it is never fed through the model.
            candidate_tokens += self
                .add_to_prefix_tree(format!("{}{candidate}", query.prompt), query.under.as_ref())?
                .saturating_sub(1);
            longest = longest.max(self.prompt_format.count_tokens(candidate)?);
        }
        let mut state = self.state();
        let (computed, scored) = ((cue + candidate_tokens) as f64, (candidate_tokens + cue.min(1)) as f64);
        // A trace that comes from another run was never generated here, so its length has to come from the query.
        let before =
            if state.latest == 0 { self.prompt_format.count_tokens(&query.prompt.text())? } else { state.latest + cue };
        let (longest, requests) =
            (before + longest, f64::from(u8::from(state.requested.insert(domain::seed::derive(query)))));
        let sent = requests * before as f64;
        state.demand.add(1.0, TokenDemand { computed, scored, longest, requests, sent, ..TokenDemand::default() });
        Ok(vec![1.0 / query.candidates.len() as f64; query.candidates.len()])
    }

    /// In a `log_probs` request each candidate is a whole trace, whereas in a readout it is a short answer.
    async fn log_probs(&self, query: &ReadoutRequest) -> Result<Vec<f64>> {
        for candidate in &query.candidates {
            let computed =
                self.add_to_prefix_tree(format!("{}{candidate}", query.prompt), query.under.as_ref())? as f64;
            let scored = self.count_tokens(candidate)? as f64;
            self.state().demand.add(1.0, TokenDemand { computed, scored, ..TokenDemand::default() });
        }
        Ok(vec![0.0; query.candidates.len()])
    }

    fn trainable(&self) -> Option<&dyn TrainableModel> {
        Some(self)
    }

    fn inspectable(&self) -> Option<&dyn InspectableModel> {
        Some(self)
    }

    fn work(&self) -> ComputeUsage {
        ComputeUsage::default()
    }
}

#[async_trait::async_trait]
impl InspectableModel for DryRunModel<'_> {
    fn shape(&self) -> ResidualShape {
        ResidualShape::default()
    }

    async fn residuals(&self, request: &InspectRequest) -> Result<Vec<Vec<f32>>> {
        self.state().demand.computed += request.spans.len() as f64;
        Ok(vec![Vec::new(); request.spans.len()])
    }

    async fn masking_effects(&self, request: &InspectRequest, masked: &[usize]) -> Result<Vec<Vec<f64>>> {
        let (prompt, step) = self.sizes(request)?;
        let steps: usize =
            masked.iter().map(|index| request.spans.len() - 1 - index).sum::<usize>() + request.spans.len();
        let (scored, longest) = (steps as f64 * step, (prompt + request.spans.len() as f64 * step) as usize);
        self.state()
            .demand
            .add(1.0, TokenDemand { computed: prompt + scored, scored, longest, ..TokenDemand::default() });
        Ok(masked.iter().map(|index| vec![0.0; request.spans.len() - 1 - index]).collect())
    }

    async fn attention_received(&self, request: &InspectRequest, _: usize) -> Result<Vec<Vec<Vec<f64>>>> {
        let (prompt, step) = self.sizes(request)?;
        self.state().demand.computed += prompt + request.spans.len() as f64 * step;
        Ok(Vec::new())
    }
}

#[async_trait::async_trait]
impl TrainableModel for DryRunModel<'_> {
    fn count_targets(&self, _: &Passage, _: &[Span]) -> Result<usize> {
        Ok(usize::MAX)
    }

    /// A run makes thousands of unlearning requests. To save time, only `forget.prompt` is tokenised. Its tokens per
    /// byte give an estimate of the other texts' token counts.
    async fn unlearn(
        &self,
        UnlearnRequest { forget, retain, npo, checks, write, .. }: &UnlearnRequest,
    ) -> Result<Option<UnlearnResult>> {
        let per_byte = self.prompt_format.count_tokens(&forget.prompt)? as f64 / forget.prompt.len() as f64;
        let length = |passage: &Passage| {
            per_byte * passage.prompt.len() as f64
                + (passage.reply.matches(STEP_MARKER).count() * TOKENS_PER_STEP) as f64
        };
        let prefix =
            retain.iter().map(|passage| common_prefix_len(&passage.prompt, &retain[0].prompt)).min().unwrap_or(0);
        let each = retain.iter().map(length).sum::<f64>() / retain.len().max(1) as f64;
        let trained =
            npo.iterations as f64 * (length(forget) + batch_tokens(retain.len(), each, per_byte * prefix as f64));
        let (mut demand, mut before) =
            (TokenDemand { computed: trained + length(forget), trained, ..TokenDemand::default() }, String::new());
        for (from, ReadoutRequest { prompt, candidates, .. }) in checks {
            let prompt = prompt.to_string();
            let bytes = prompt.len() - common_prefix_len(&prompt, &before)
                + candidates.iter().map(|candidate| candidate.len().saturating_sub(2)).sum::<usize>();
            demand.add(
                (npo.iterations + 1 - from) as f64,
                TokenDemand { computed: per_byte * bytes as f64, scored: 1.0, ..TokenDemand::default() },
            );
            (demand.longest, before) = (demand.longest.max((per_byte * prompt.len() as f64) as usize), prompt);
        }
        let written = write.as_ref().map(|write| {
            let tokens = write.max_tokens.min(self.card.context) as f64;
            demand.add(
                1.0,
                TokenDemand {
                    computed: length(forget) + tokens,
                    generated: tokens,
                    alone: tokens,
                    ..TokenDemand::default()
                },
            );
            Generation {
                text: format!("{STEP_MARKER} anew: {}.", forget.start),
                tokens: TOKENS_PER_STEP,
                cut_short: true,
                ..Generation::default()
            }
        });
        self.state().demand.add(1.0, demand);
        let checks = checks.iter().map(|(_, query)| vec![1.0; query.candidates.len()]).collect();
        Ok(Some(UnlearnResult {
            log_prob: 0.0,
            iterations: vec![UnlearnStep { loss: 0.0, log_prob: 0.0, checks }],
            written,
        }))
    }
}
