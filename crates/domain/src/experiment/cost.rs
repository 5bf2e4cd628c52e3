//! What an experiment will cost, worked out before it runs. Every trace is taken to run to its token limit.

use crate::{
    experiment::Decoding,
    model::endpoint::{Protocol, Usage},
    words::{grouped, roughly, size},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CostEstimate {
    pub traces: u64,
    pub tokens_computed: u64,
    pub tokens_generated: u64,
    /// Without downloading or loading.
    pub seconds: f64,
    /// The most at any one time: tested models are loaded one after another.
    pub memory_bytes: u64,
    pub models: Vec<ModelEstimate>,
    /// The models behind servers, which are in none of the figures above.
    pub remote: Vec<RemoteEstimate>,
}

/// The server is not asked, so this takes it to allow the best protocol that the experiment does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RemoteEstimate {
    pub model: String,
    pub protocol: Protocol,
    #[serde(flatten)]
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelEstimate {
    pub model: String,
    pub backend: String,
    /// How it writes traces. A judge or a writer that is not tested writes none.
    pub decoding: Option<Decoding>,
    /// A judge or a writer is in memory beside each tested model.
    pub stays_loaded: bool,
    pub tokens_computed: u64,
    pub tokens_generated: u64,
    pub seconds: f64,
    /// The device's measured speed in matrix products.
    pub gflops: f64,
    pub memory: Memory,
}

/// In bytes, on the device that computes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Memory {
    pub weights: u64,
    pub working: u64,
    pub cache: u64,
    pub cache_tokens: u64,
    pub free: u64,
}

/// What a model will be asked for. The counts are scaled up from a sample, so they need not be whole.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TokenDemand {
    /// Tokens that go through the decoder.
    pub computed: f64,
    pub generated: f64,
    /// Positions at which a probability is read.
    pub scored: f64,
    /// Those of the computed tokens that are trained on.
    pub trained: f64,
    /// Those of the generated tokens that each have a pass to themselves.
    pub alone: f64,
    pub generations: f64,
    /// Of all the generations' prompts, shared or not.
    pub prompt_tokens: f64,
    pub requests: f64,
    /// Of all requests' prompts, shared or not: what a server would bill.
    pub sent: f64,
    /// The tokens of the longest request.
    pub longest: usize,
}

impl TokenDemand {
    pub fn add(&mut self, times: f64, other: Self) {
        self.computed += times * other.computed;
        self.generated += times * other.generated;
        self.scored += times * other.scored;
        self.trained += times * other.trained;
        self.alone += times * other.alone;
        self.generations += times * other.generations;
        self.prompt_tokens += times * other.prompt_tokens;
        self.requests += times * other.requests;
        self.sent += times * other.sent;
        self.longest = self.longest.max(other.longest);
    }
}

impl Memory {
    pub fn total(&self) -> u64 {
        self.weights + self.working + self.cache
    }
}

impl CostEstimate {
    pub fn of(traces: u64, models: Vec<ModelEstimate>, remote: Vec<RemoteEstimate>) -> Self {
        let memory =
            |stays| models.iter().filter(move |model| model.stays_loaded == stays).map(|model| model.memory.total());
        Self {
            traces,
            tokens_computed: models.iter().map(|model| model.tokens_computed).sum(),
            tokens_generated: models.iter().map(|model| model.tokens_generated).sum(),
            seconds: models.iter().map(|model| model.seconds).sum(),
            memory_bytes: memory(true).sum::<u64>() + memory(false).max().unwrap_or(0),
            models,
            remote,
        }
    }

    /// One for each model, with its name.
    pub fn lines(&self) -> Vec<String> {
        let remote = self.remote.iter().map(|RemoteEstimate { model, protocol, usage }| {
            let [requests, read, written] = [usage.requests, usage.prompt_tokens, usage.completion_tokens].map(grouped);
            format!(
                "{model}: about {requests} requests to its server, with {read} tokens read and {written} written, if it \
                 allows the {} protocol. The server has not been asked.",
                protocol.name()
            )
        });
        self.models.iter().map(|model| format!("{}: {}", model.model, model.sentence())).chain(remote).collect()
    }

    pub fn sentence(&self) -> String {
        if self.models.is_empty() && !self.remote.is_empty() {
            return "If every trace runs to its token limit:".into();
        }
        format!(
            "If every trace runs to its token limit: {} tokens computed ({} generated), in {}, with up to {} of memory.",
            grouped(self.tokens_computed),
            grouped(self.tokens_generated),
            roughly(self.seconds),
            size(self.memory_bytes)
        )
    }
}

impl ModelEstimate {
    /// What follows the model's name.
    fn sentence(&self) -> String {
        let Memory { weights, working, cache, cache_tokens, free } = self.memory;
        let [weights, working, cache, free] = [weights, working, cache, free].map(size);
        format!(
            "{}; {} on {}. Of {free} free, {weights} goes to weights, {working} to working space, and up to {cache} to \
             a cache of {} tokens.",
            self.decoding.map_or("judges or writes edits".into(), |decoding| decoding.phrase()),
            roughly(self.seconds),
            self.backend,
            grouped(cache_tokens)
        )
    }
}
