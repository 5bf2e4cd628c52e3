//! A request to a server and its reply, independent of any API. A provider translates them to and from JSON.

use domain::{
    model::{FinishReason, Message, ReasoningKind, Sampling},
    parse::markers,
};
use serde_json::Value;

#[derive(Clone, Copy)]
pub enum Prompt<'a> {
    /// Token ids, to which the server applies no chat template.
    Tokens(&'a [u32]),
    /// Text to which the server applies no chat template, and the number of tokens in it.
    Text(&'a str, usize),
    /// Messages, which the server formats with its own chat template.
    Chat(&'a [Message]),
}

#[derive(Clone, Copy)]
pub struct CompletionRequest<'a> {
    pub prompt: Prompt<'a>,
    pub max_tokens: usize,
    /// `None` asks for greedy decoding.
    pub sampling: Option<Sampling>,
    pub stop: &'a [String],
    /// How many of the likeliest tokens to list at each position. 0 asks for no log-probabilities.
    pub top_logprobs: usize,
    /// Asks for the log-probabilities of the prompt's tokens too.
    pub echo: bool,
    /// Asks for the log-probabilities of these tokens, in place of the likeliest ones.
    pub token_ids: &'a [u32],
    /// A JSON schema that the server is asked to keep the reply to.
    pub schema: Option<&'a Value>,
    /// The name of an adapter that the server has loaded, which is then asked in place of the model.
    pub adapter: Option<&'a str>,
    /// Whether the request may go through a batch API. Probes may not, since a run waits for them before it starts.
    pub can_wait: bool,
}

#[derive(Default)]
pub struct Completion {
    pub text: String,
    /// The server gave null, or no field at all, in place of the text. An empty string does not count.
    pub lacks_text: bool,
    /// Reasoning that the server returned in a field of its own, outside `text`.
    pub reasoning: String,
    pub reasoning_kind: Option<ReasoningKind>,
    /// The reply stopped at a token limit.
    pub cut_short: bool,
    /// The model or a content filter declined to answer.
    pub refused: bool,
    /// It was the filter. `refused` is then set too.
    pub filtered: bool,
    /// One entry for each token, if log-probabilities were asked for.
    pub logprobs: Vec<TokenLogprobs>,
    pub prompt_tokens: Option<usize>,
    pub completion_tokens: Option<usize>,
    pub reasoning_tokens: usize,
    /// The model's name as the reply gives it. Empty if the reply gives none.
    pub model: String,
}

/// The token at one position, and the likeliest tokens at that position.
pub struct TokenLogprobs {
    pub token: String,
    /// `None` if the server gave null, or marked the value as too small to report.
    pub log_prob: Option<f64>,
    /// The server gave a number for the token and for every listed alternative, with no null among them.
    pub is_complete: bool,
    /// Sorted with the likeliest token first.
    pub top: Vec<TopLogprob>,
}

pub struct TopLogprob {
    pub token: String,
    pub id: Option<u32>,
    pub log_prob: f64,
}

impl<'a> CompletionRequest<'a> {
    pub fn greedy(prompt: Prompt<'a>, max_tokens: usize) -> Self {
        Self {
            prompt,
            max_tokens,
            sampling: None,
            stop: &[],
            top_logprobs: 0,
            echo: false,
            token_ids: &[],
            schema: None,
            adapter: None,
            can_wait: false,
        }
    }

    /// The sampling parameters to send, with greedy decoding as a temperature of 0 and the seed cut to its top 31 bits.
    /// A provider should send all of them, because the server would use its own default for a missing one.
    pub fn sampling_parameters(&self) -> Sampling {
        match self.sampling {
            Some(sampling) => Sampling { seed: sampling.seed >> 33, ..sampling },
            None => Sampling { temperature: 0.0, top_p: 1.0, top_k: None, seed: 0 },
        }
    }

    /// An upper bound on the prompt's tokens. For a chat it allows one token for each byte, plus the template's tokens.
    pub fn max_prompt_tokens(&self) -> usize {
        match self.prompt {
            Prompt::Tokens(tokens) => tokens.len(),
            Prompt::Text(_, tokens) => tokens + 1,
            Prompt::Chat(messages) => 64 + messages.iter().map(|message| message.text().len() + 8).sum::<usize>(),
        }
    }
}

impl Completion {
    /// An empty reply that ended in this way.
    pub fn ended(finish: FinishReason) -> Self {
        Self {
            cut_short: finish == FinishReason::CutShort,
            refused: finish.is_declined(),
            filtered: finish == FinishReason::Filtered,
            ..Self::default()
        }
    }

    /// If the server returned the reasoning in a separate field, puts it back at the start of `text`, between the
    /// markers that `prompt` calls for, such as `<think>` and `</think>`.
    pub fn with_reasoning_in_text(mut self, prompt: &str) -> Self {
        if !self.reasoning.is_empty() {
            let (markers, is_opened) = markers::expected_after(prompt, &[]);
            let opening = if is_opened { String::new() } else { markers.opening() };
            let is_still_thinking = self.cut_short && self.text.trim().is_empty();
            let closing = if is_still_thinking { String::new() } else { markers.closing() };
            self.text = format!("{opening}{}{closing}{}", self.reasoning.trim(), self.text.trim_start());
        }
        self
    }
}

impl TokenLogprobs {
    /// An upper bound on the probability of any token that `top` does not list.
    pub fn max_unlisted_prob(&self) -> f64 {
        let probs = self.top.iter().map(|listed| listed.log_prob.exp());
        probs.clone().fold(1.0 - probs.sum::<f64>(), f64::min).max(0.0)
    }
}
