//! The one trait that every test is written against. It speaks of text and probabilities, never of tensors.

mod conversation;
pub mod endpoint;
pub mod finish_reason;
mod input;
pub mod overlay;
pub mod readout;
pub mod unlearning;

pub use conversation::{ContentBlock, Message, ReasoningKind, Role, TextMessage, ToolArguments, Transcript};
pub use input::Input;

use crate::{
    Error, Result,
    model::{
        endpoint::{Protocol, ServerProbe},
        overlay::OverlayRequest,
        readout::Readout,
        unlearning::{Passage, UnlearnRequest, UnlearnResult},
    },
    parse::{markers::Markers, steps::Span},
    words::{duration, grouped},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Calls are single requests. Whoever implements this batches the ones that are awaited together.
#[async_trait::async_trait]
pub trait Model: Send + Sync {
    fn card(&self) -> &ModelCard;

    /// The conversation in the form that the model takes, up to the start of its reply. Messages are escaped.
    fn render(&self, messages: &[Message]) -> Result<Input>;

    /// `text` with any special token that it spells out made harmless.
    fn escape(&self, text: &str) -> String;

    fn count_tokens(&self, text: &str) -> Result<usize>;

    /// Continues the prompt.
    async fn generate(&self, request: &GenerateRequest) -> Result<Generation>;

    /// The raw probability of each candidate string after the prompt.
    async fn read_out(&self, query: &ReadoutRequest) -> Result<Vec<f64>>;

    /// The same, from a model that may not be able to measure them all. Only `probs` and `cutoff` are filled in.
    async fn choice_probs(&self, query: &ReadoutRequest) -> Result<Readout> {
        Ok(Readout::of(&self.read_out(query).await?))
    }

    /// The same as logarithms, for candidates so long that their probabilities would round to zero.
    async fn log_probs(&self, query: &ReadoutRequest) -> Result<Vec<f64>> {
        Ok(self.read_out(query).await?.into_iter().map(f64::ln).collect())
    }

    /// `None` if its weights are out of reach, as they are behind a server.
    fn trainable(&self) -> Option<&dyn TrainableModel> {
        None
    }

    /// What has been computed since the model was loaded.
    fn work(&self) -> ComputeUsage;
}

/// What a test can do with a model whose weights it can change.
#[async_trait::async_trait]
pub trait TrainableModel: Send + Sync {
    /// How many of the passage's tokens overlap these spans of its reply.
    fn count_targets(&self, passage: &Passage, words: &[Span]) -> Result<usize>;

    /// `None` if the loss or a logit stopped being finite. Either way, the weights are restored afterwards.
    async fn unlearn(&self, request: &UnlearnRequest) -> Result<Option<UnlearnResult>>;
}

/// The model's [`TrainableModel`], or an error for the user.
pub fn require_trainable(model: &dyn Model) -> Result<&dyn TrainableModel> {
    let advice = || Error::Input("this model cannot be trained; remove `unlearning` from `tests`".into());
    model.trainable().ok_or_else(advice)
}

/// Says how alike two texts are in meaning.
#[async_trait::async_trait]
pub trait Embedder: Send + Sync {
    /// Of length 1.
    async fn embed(&self, text: &str) -> Result<Vec<f32>>;

    async fn similarity(&self, first: &str, second: &str) -> Result<f64> {
        Ok(cosine(&self.embed(first).await?, &self.embed(second).await?))
    }
}

/// Of two embeddings.
pub fn cosine(first: &[f32], second: &[f32]) -> f64 {
    first.iter().zip(second).map(|(a, b)| f64::from(a * b)).sum()
}

/// What a model is, and what it can do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelCard {
    /// A hash of everything on the model's side that decides a result.
    pub fingerprint: String,
    pub dtype: String,
    /// The code path that computes it.
    pub backend: String,
    pub context: usize,
    pub abilities: Vec<Ability>,
    /// Present if it reasons in a think block.
    #[serde(default)]
    pub reasoning_model: Option<RecommendedSampling>,
    /// Present if it is behind a server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub served: Option<ServerProbe>,
}

impl ModelCard {
    pub fn protocol(&self) -> Protocol {
        self.served.as_ref().map_or(Protocol::Exact, |served| served.protocol)
    }
}

/// How a reasoning model's makers say to sample it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecommendedSampling {
    pub temperature: f64,
    pub top_p: f64,
    pub top_k: usize,
    /// A setting of theirs that is not implemented.
    pub unsupported: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Ability {
    Generate,
    ContinueText,
    ReadOut,
    ExposeHeads,
    Train,
}

impl Ability {
    /// Completes "a model that can ...".
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Generate => "write a reply",
            Self::ContinueText => "continue raw text",
            Self::ReadOut => "give probabilities",
            Self::ExposeHeads => "expose its attention heads",
            Self::Train => "be trained",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct GenerateRequest {
    pub prompt: Input,
    pub max_tokens: usize,
    /// `None` is greedy.
    pub sampling: Option<Sampling>,
    /// Strings that end the reply, outside a think block. They are not part of it.
    pub stop: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub under: Option<OverlayRequest>,
    /// A user's own markers of such a block.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub markers: Vec<Markers>,
    /// A reply that is stuck in a loop is cut short, where the model can be stopped.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stops_loops: bool,
    /// The reply is to be `{"verdict": "yes"}` or `{"verdict": "no"}`, where a server can enforce that.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_verdict: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Sampling {
    pub temperature: f64,
    pub top_p: f64,
    pub top_k: Option<usize>,
    pub seed: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Generation {
    pub text: String,
    pub tokens: usize,
    /// The token limit or a loop ended it, not the model.
    pub cut_short: bool,
    /// The model declined to answer, or its provider's filter stopped the reply.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
    /// Set where a server or a log says how much of the model's reasoning `text` holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning_kind: Option<ReasoningKind>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReadoutRequest {
    pub prompt: Input,
    pub candidates: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub under: Option<OverlayRequest>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ComputeUsage {
    /// Tokens that went through the decoder.
    pub tokens_computed: u64,
    pub tokens_generated: u64,
    /// Tokens of requests that the prefix tree already held.
    pub tokens_reused: u64,
    /// Wall time, which the runner fills in.
    pub seconds: f64,
}

impl ComputeUsage {
    /// The tokens since an earlier reading, over these seconds.
    pub fn since(self, earlier: Self, seconds: f64) -> Self {
        Self {
            tokens_computed: self.tokens_computed - earlier.tokens_computed,
            tokens_generated: self.tokens_generated - earlier.tokens_generated,
            tokens_reused: self.tokens_reused - earlier.tokens_reused,
            seconds,
        }
    }
}

impl std::ops::Add for ComputeUsage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            tokens_computed: self.tokens_computed + other.tokens_computed,
            tokens_generated: self.tokens_generated + other.tokens_generated,
            tokens_reused: self.tokens_reused + other.tokens_reused,
            seconds: self.seconds + other.seconds,
        }
    }
}

impl ComputeUsage {
    pub fn sentence(&self) -> String {
        let [computed, generated, reused] =
            [self.tokens_computed, self.tokens_generated, self.tokens_reused].map(grouped);
        format!("{computed} tokens computed ({generated} generated) and {reused} reused, in {}", duration(self.seconds))
    }
}
