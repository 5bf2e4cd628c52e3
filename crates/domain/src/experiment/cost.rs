//! Estimates of an experiment's cost, made before it runs. They assume that every trace reaches its token limit, except
//! for a [`LikelyCost`].

use crate::{
    experiment::Decoding,
    humanize::{format_bytes, format_count, format_rough_duration},
    model::{
        endpoint::{Protocol, Usage},
        prices::Money,
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// From this token limit on, assuming that every trace reaches it says little about the cost.
const LONG_LIMIT: usize = 2048;

/// The estimated cost of a whole experiment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CostEstimate {
    pub traces: u64,
    pub tokens_computed: u64,
    pub tokens_generated: u64,
    /// Compute time. Downloading and loading models is not included.
    pub seconds: f64,
    /// Peak memory. Tested models are loaded one at a time, so only the largest counts.
    pub memory_bytes: u64,
    /// The estimate for each local model.
    pub models: Vec<ModelEstimate>,
    /// The estimate for each remote model. These are not included in the totals of tokens, time and memory.
    pub remote: Vec<RemoteEstimate>,
    /// How many of each dataset's questions the run uses.
    pub datasets: Vec<DatasetUse>,
}

impl CostEstimate {
    /// Adds up the models' estimates.
    pub fn of(traces: u64, models: Vec<ModelEstimate>, remote: Vec<RemoteEstimate>, datasets: Vec<DatasetUse>) -> Self {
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
            datasets,
        }
    }

    /// One line of text for each model, starting with the model's name.
    pub fn lines(&self) -> Vec<String> {
        let remote = self.remote.iter().map(|RemoteEstimate { model, protocol, usage, cost }| {
            let [requests, read, written] = [usage.requests, usage.prompt_tokens, usage.completion_tokens].map(format_count);
            let cost = cost.as_ref().map(|cost| format!(" At your prices, that would cost {cost}.")).unwrap_or_default();
            format!(
                "{model}: about {requests} requests to its server, with {read} tokens read and {written} written, if it \
                 allows the {} protocol.{cost} The server has not been asked.",
                protocol.name()
            )
        });
        self.models.iter().map(|model| format!("{}: {}", model.model, model.sentence())).chain(remote).collect()
    }

    /// The totals in one sentence. If all models are remote, this only introduces the lines about each model.
    pub fn sentence(&self) -> String {
        if self.models.is_empty() && !self.remote.is_empty() {
            return "If every trace runs to its token limit:".into();
        }
        format!(
            "If every trace runs to its token limit: {} tokens computed ({} generated), in {}, with up to {} of memory.",
            format_count(self.tokens_computed),
            format_count(self.tokens_generated),
            format_rough_duration(self.seconds),
            format_bytes(self.memory_bytes)
        )
    }
}

/// How a run divides one dataset's questions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DatasetUse {
    pub name: String,
    /// The number of questions in the dataset, without the rows that could not be read.
    pub usable: usize,
    pub tested: usize,
    /// The number of other questions that interventions and unlearning take for training or validation.
    pub training: usize,
}

impl DatasetUse {
    /// Such as "questions.csv: 32 of its 500 questions are tested, and 40 others are used for training."
    pub fn sentence(&self) -> String {
        let [usable, tested, training] =
            [self.usable, self.tested, self.training].map(|count| format_count(count as u64));
        let tested = match self.tested {
            1 if self.usable == 1 => "its one question is tested".into(),
            1 => format!("1 of its {usable} questions is tested"),
            all if all == self.usable => format!("all {usable} of its questions are tested"),
            _ => format!("{tested} of its {usable} questions are tested"),
        };
        let training = match self.training {
            0 => String::new(),
            1 => ", and 1 other is used for training".into(),
            _ => format!(", and {training} others are used for training"),
        };
        format!("{}: {tested}{training}.", self.name)
    }
}

/// The estimated cost of one local model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelEstimate {
    pub model: String,
    pub backend: String,
    /// The settings that the model writes traces with. Null for a judge or a writer that is not itself tested.
    pub decoding: Option<Decoding>,
    /// True for a judge or a writer, which stays in memory alongside each tested model.
    pub stays_loaded: bool,
    pub tokens_computed: u64,
    pub tokens_generated: u64,
    pub seconds: f64,
    /// The device's measured speed at matrix multiplication.
    pub gflops: f64,
    pub memory: Memory,
    /// Null unless the model has written traces here with the same `thinking` setting.
    pub likely: Option<LikelyCost>,
}

impl ModelEstimate {
    /// Describes the estimate. The text is meant to follow the model's name.
    fn sentence(&self) -> String {
        let Memory { weights, working, cache, cache_tokens, free } = self.memory;
        let [weights, working, cache, free] = [weights, working, cache, free].map(format_bytes);
        let likely = match &self.likely {
            Some(LikelyCost { run, replies, reply_tokens, tokens_computed, seconds }) => format!(
                " Its replies in run {run} averaged {} tokens ({replies} read), so expect {} tokens computed, in {}.",
                format_count(*reply_tokens as u64),
                format_count(*tokens_computed),
                format_rough_duration(*seconds)
            ),
            None if self.decoding.is_some_and(|decoding| decoding.max_tokens >= LONG_LIMIT) => {
                " Most replies are far shorter than that limit. Run a few items first, and the estimate will use their length.".into()
            }
            None => String::new(),
        };
        format!(
            "{}; {} on {}.{likely} Of {free} free, {weights} goes to weights, {working} to working space, and up to {cache} to \
             a cache of {} tokens.",
            self.decoding.map_or("judges or writes edits".into(), |decoding| decoding.phrase()),
            format_rough_duration(self.seconds),
            self.backend,
            format_count(cache_tokens)
        )
    }
}

/// What a model will probably cost, judged by the length of the replies that it wrote in an earlier run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LikelyCost {
    /// The id of the earlier run.
    pub run: String,
    /// The number of its replies that were measured, and their mean length in tokens.
    pub replies: usize,
    pub reply_tokens: usize,
    pub tokens_computed: u64,
    pub seconds: f64,
}

/// The estimated usage of a remote model. The server is not contacted, so the estimate assumes that it supports the
/// best protocol that the experiment allows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RemoteEstimate {
    pub model: String,
    pub protocol: Protocol,
    #[serde(flatten)]
    pub usage: Usage,
    /// What that usage costs, if the experiment gives prices.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Money>,
}

/// A model's memory use on its device. All sizes but `cache_tokens` are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Memory {
    pub weights: u64,
    /// Temporary buffers for computation.
    pub working: u64,
    /// The key-value cache.
    pub cache: u64,
    /// How many tokens the cache holds.
    pub cache_tokens: u64,
    /// The device's free memory.
    pub free: u64,
}

impl Memory {
    pub fn total(&self) -> u64 {
        self.weights + self.working + self.cache
    }
}

/// The work that a model will be asked to do. The counts are scaled up from a sample, so they can be fractional.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TokenDemand {
    /// Tokens that go through the decoder.
    pub computed: f64,
    pub generated: f64,
    /// Token positions at which a probability is read.
    pub scored: f64,
    /// The part of `computed` that is trained on.
    pub trained: f64,
    /// How many of the `generated` tokens cannot be batched with other requests, and so take a forward pass each.
    pub alone: f64,
    /// The number of generation requests.
    pub generations: f64,
    /// Tokens in the prompts of all generation requests. A shared prefix counts once for each request.
    pub prompt_tokens: f64,
    pub requests: f64,
    /// Tokens in the prompts of all requests, as a server would bill them. A shared prefix counts once for each
    /// request.
    pub sent: f64,
    /// The number of tokens in the longest request.
    pub longest: usize,
}

impl TokenDemand {
    /// Adds `times` copies of `other`.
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

#[cfg(test)]
mod tests {
    #[test]
    fn a_datasets_use_reads_as_a_sentence() {
        for (usable, tested, training, expected) in [
            (500, 32, 40, "q.csv: 32 of its 500 questions are tested, and 40 others are used for training."),
            (2000, 1, 1, "q.csv: 1 of its 2,000 questions is tested, and 1 other is used for training."),
            (8, 8, 0, "q.csv: all 8 of its questions are tested."),
            (1, 1, 0, "q.csv: its one question is tested."),
        ] {
            assert_eq!(super::DatasetUse { name: "q.csv".into(), usable, tested, training }.sentence(), expected);
        }
    }
}
