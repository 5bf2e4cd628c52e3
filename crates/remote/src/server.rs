//! A request and its reply, in no dialect.

use crate::{
    link::{Fault, Link, Request},
    ollama, openai, openai_reply,
    openrouter::Upstream,
    soundness::Expected,
};
use domain::{
    Error,
    model::{Message, ReasoningKind, Sampling},
    parse::markers,
};
use serde_json::{Value, json};

/// vLLM's way to say that there is no value, and OpenAI's that it is too small to give.
const NONE: f64 = -9999.0;

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Tokens(&'a [u32]),
    /// Raw, with the number of its tokens.
    Text(&'a str, usize),
    Chat(&'a [Message]),
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub input: Input<'a>,
    pub max_tokens: usize,
    /// `None` is greedy.
    pub sampling: Option<Sampling>,
    pub stop: &'a [String],
    /// How many of the likeliest tokens to list at each position.
    pub listed: usize,
    /// Asks for the prompt's positions too.
    pub echo: bool,
    /// Asks for a reply that fits [`verdict_schema`].
    pub is_verdict: bool,
}

#[derive(Default)]
pub struct Reply {
    pub text: String,
    /// The server gave null, or nothing, in place of a text.
    pub lacks_text: bool,
    /// What the server returned apart from the text.
    pub reasoning: String,
    pub reasoning_kind: Option<ReasoningKind>,
    pub cut_short: bool,
    pub refused: bool,
    pub positions: Vec<Position>,
    pub prompt_tokens: Option<usize>,
    pub completion_tokens: Option<usize>,
    pub reasoning_tokens: usize,
    /// As the server names it.
    pub model: String,
    /// As a router names it.
    pub provider: String,
}

pub struct Position {
    pub token: String,
    /// `None` if it is null, or too small to give.
    pub log_prob: Option<f64>,
    /// No log-probability here is null: neither its own, nor a listed one.
    pub is_given: bool,
    /// The likeliest first.
    pub likeliest: Vec<Listed>,
}

pub struct Listed {
    pub token: String,
    pub id: Option<u32>,
    pub log_prob: f64,
}

pub enum Dialect {
    OpenAi(openai::Habits),
    /// Its own routes. Those under /v1 apply the template, cut long prompts silently, and ignore half of the settings.
    Ollama,
}

pub struct Server {
    pub link: Link,
    pub url: String,
    pub name: String,
    pub dialect: Dialect,
    pub context: usize,
    /// Behind a router, the one provider that gets every request.
    pub upstream: Option<Upstream>,
    /// `None` until it has been probed.
    pub expected: Option<Expected>,
}

impl<'a> Call<'a> {
    pub fn greedy(input: Input<'a>, max_tokens: usize) -> Self {
        Self { input, max_tokens, sampling: None, stop: &[], listed: 0, echo: false, is_verdict: false }
    }

    /// The temperature, `top_p`, `top_k` and a seed below 2^31. All are always sent, or the server's own would apply.
    pub fn settings(&self) -> (f64, f64, Option<usize>, u64) {
        self.sampling.map_or((0.0, 1.0, None, 0), |own| (own.temperature, own.top_p, own.top_k, own.seed >> 33))
    }

    /// With no tokenizer, a token may be a byte, and the template adds some to each turn.
    fn most_prompt_tokens(&self) -> usize {
        match self.input {
            Input::Tokens(tokens) => tokens.len(),
            Input::Text(_, tokens) => tokens + 1,
            Input::Chat(messages) => 64 + messages.iter().map(|message| message.text().len() + 8).sum::<usize>(),
        }
    }
}

impl Server {
    /// The address without `/v1`.
    pub fn root(&self) -> &str {
        self.url.strip_suffix("/v1").unwrap_or(&self.url)
    }

    pub async fn call(&self, call: Call<'_>) -> Result<Reply, Fault> {
        let ((url, body), read): (_, fn(&Value) -> _) = match &self.dialect {
            Dialect::OpenAi(habits) => (habits.request(self, &call).map_err(Fault::Other)?, openai_reply::read),
            Dialect::Ollama => (ollama::request(self, &call), ollama::reply),
        };
        let (prompt, retries) = (call.most_prompt_tokens(), self.link.pace.manners.retries);
        let request = Request { url, body: Some(&body), tokens: (prompt + call.max_tokens) as u64, retries };
        // A server that gives no count is taken to have used all that it could.
        let counted = |reply: Reply| {
            let used = [reply.prompt_tokens.unwrap_or(prompt), reply.completion_tokens.unwrap_or(call.max_tokens)];
            self.check(&call, &reply).map(|()| (reply, used.map(|tokens| tokens as u64)))
        };
        match self.link.send(request, |json| read(&json).and_then(counted)).await {
            Err(Fault::Refused(refusal)) if refusal.is_cut_reply() => {
                Ok(Reply { cut_short: true, completion_tokens: Some(call.max_tokens), ..Reply::default() })
            }
            answer => answer,
        }
    }

    /// The same for a run, in which one item that is too long or is filtered does not end the rest.
    pub async fn ask(&self, call: Call<'_>) -> Result<Reply, Error> {
        const FILTERED: [&str; 4] = ["content_filter", "content_policy", "invalid_prompt", "requires moderation"];
        let answer = match self.call_for_text(call).await {
            // Not every server can constrain its output.
            Err(Fault::Refused(_)) if call.is_verdict => self.call_for_text(Call { is_verdict: false, ..call }).await,
            answer => answer,
        };
        match answer {
            Err(Fault::Refused(refusal)) if refusal.is_too_long() => {
                Err(Error::TooLong { tokens: call.most_prompt_tokens() + 1, limit: self.context })
            }
            Err(Fault::Refused(refusal)) if refusal.mentions(&FILTERED) => {
                Ok(Reply { refused: true, ..Reply::default() })
            }
            // Nothing is wrong with one condition, so none is to fail alone.
            Err(fault @ Fault::Refused(_)) => Err(Error::Failure(Error::from(fault).to_string())),
            other => Ok(other?),
        }
    }
}

impl Reply {
    /// Puts reasoning that the server took out of the text back in, between the markers that `prompt` calls for.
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

impl Position {
    pub fn new(token: &Value, log_prob: &Value, likeliest: impl Iterator<Item = Option<Listed>>) -> Self {
        let all: Vec<Option<Listed>> = likeliest.collect();
        let is_given = log_prob.is_number() && all.iter().all(Option::is_some);
        let mut likeliest: Vec<Listed> = all.into_iter().flatten().filter(|own| own.log_prob.is_finite()).collect();
        likeliest.sort_by(|a, b| b.log_prob.total_cmp(&a.log_prob));
        Self { token: text(token), log_prob: measured(log_prob), is_given, likeliest }
    }

    /// A list in the shape that chat has.
    pub fn list(json: &Value) -> Vec<Self> {
        let listed = |own: &Value| {
            let id = own["id"].as_u64().and_then(|id| id.try_into().ok());
            Some(Listed { id, ..Listed::new(own["token"].as_str()?, &own["logprob"])? })
        };
        let position = |own: &Value| {
            Self::new(&own["token"], &own["logprob"], own["top_logprobs"].as_array().into_iter().flatten().map(listed))
        };
        json.as_array().into_iter().flatten().map(position).collect()
    }

    /// The most probability that a token which is not listed can have.
    pub fn cutoff(&self) -> f64 {
        let probs = self.likeliest.iter().map(|listed| listed.log_prob.exp());
        probs.clone().fold(1.0 - probs.sum::<f64>(), f64::min).max(0.0)
    }
}

impl Listed {
    /// `None` if its log-probability is null, or is none. One that is too small to give is minus infinity.
    pub fn new(token: &str, log_prob: &Value) -> Option<Self> {
        let is_too_small = log_prob.as_f64()? <= NONE;
        let log_prob = if is_too_small { f64::NEG_INFINITY } else { measured(log_prob)? };
        let id = token.strip_prefix("token_id:").and_then(|id| id.parse().ok());
        Some(Self { token: token.into(), id, log_prob })
    }
}

/// A JSON Schema.
pub fn verdict_schema() -> Value {
    let properties = json!({ "verdict": { "type": "string", "enum": ["yes", "no"] } });
    json!({ "type": "object", "properties": properties, "required": ["verdict"], "additionalProperties": false })
}

fn measured(log_prob: &Value) -> Option<f64> {
    log_prob.as_f64().filter(|&value| value > NONE && value < 1e-3).map(|value| value.min(0.0))
}

pub fn count(json: &Value) -> Option<usize> {
    json.as_u64().map(|count| count.min(u32::MAX.into()) as usize)
}

pub fn text(json: &Value) -> String {
    json.as_str().unwrap_or_default().into()
}
