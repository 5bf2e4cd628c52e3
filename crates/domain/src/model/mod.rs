//! The interface to a language model. Start at [`Model`], the trait that every test is written against. It deals in
//! text and probabilities, never in tensors.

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

/// A language model, local or remote.
///
/// Each call is a single request. The implementation batches the calls that are awaited concurrently.
#[async_trait::async_trait]
pub trait Model: Send + Sync {
    fn card(&self) -> &ModelCard;

    /// Formats a conversation as a prompt that ends where the model's reply begins. The messages' texts are escaped.
    fn render(&self, messages: &[Message]) -> Result<Input>;

    /// Alters any special token that is spelt out in `text`, so that the tokenizer treats it as ordinary text.
    fn escape(&self, text: &str) -> String;

    fn count_tokens(&self, text: &str) -> Result<usize>;

    /// Continues the prompt.
    async fn generate(&self, request: &GenerateRequest) -> Result<Generation>;

    /// The probability of each candidate string following the prompt. The probabilities are not renormalised.
    async fn read_out(&self, query: &ReadoutRequest) -> Result<Vec<f64>>;

    /// Like [`Self::read_out`], but allows for a server that reports only its most likely tokens. Only `probs` and
    /// `cutoff` are set in the result.
    async fn choice_probs(&self, query: &ReadoutRequest) -> Result<Readout> {
        Ok(Readout::of(&self.read_out(query).await?))
    }

    /// Like [`Self::read_out`], but returns logarithms. Use it for candidates so long that their probabilities would
    /// round to zero.
    async fn log_probs(&self, query: &ReadoutRequest) -> Result<Vec<f64>> {
        Ok(self.read_out(query).await?.into_iter().map(f64::ln).collect())
    }

    /// Access to training, or `None` if the weights are not available, as for a remote model.
    fn trainable(&self) -> Option<&dyn TrainableModel> {
        None
    }

    /// The tokens processed since the model was loaded.
    fn work(&self) -> ComputeUsage;
}

/// The operations that need access to a model's weights.
#[async_trait::async_trait]
pub trait TrainableModel: Send + Sync {
    /// Counts the tokens of `passage` that overlap `words`, which are byte spans of its reply.
    fn count_targets(&self, passage: &Passage, words: &[Span]) -> Result<usize>;

    /// Unlearns a passage, runs the request's checks, and then restores the weights. Returns `None` if the loss or a
    /// logit stopped being finite; the weights are restored in that case too.
    async fn unlearn(&self, request: &UnlearnRequest) -> Result<Option<UnlearnResult>>;
}

/// The model's [`TrainableModel`], or an error for the user.
pub fn require_trainable(model: &dyn Model) -> Result<&dyn TrainableModel> {
    let advice = || Error::Input("this model cannot be trained; remove `unlearning` from `tests`".into());
    model.trainable().ok_or_else(advice)
}

/// A model that measures how similar two texts are in meaning.
#[async_trait::async_trait]
pub trait Embedder: Send + Sync {
    /// The text's embedding, normalised to length 1.
    async fn embed(&self, text: &str) -> Result<Vec<f32>>;

    /// The cosine similarity of the two texts' embeddings.
    async fn similarity(&self, first: &str, second: &str) -> Result<f64> {
        Ok(cosine(&self.embed(first).await?, &self.embed(second).await?))
    }
}

/// The cosine similarity of two embeddings. Both must have length 1.
pub fn cosine(first: &[f32], second: &[f32]) -> f64 {
    first.iter().zip(second).map(|(a, b)| f64::from(a * b)).sum()
}

/// A loaded model's identity and abilities.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelCard {
    /// A hash of everything about the model that can affect a result, such as its weights and its tokenizer.
    pub fingerprint: String,
    pub dtype: String,
    /// The backend that computes the model.
    pub backend: String,
    /// The context length in tokens.
    pub context: usize,
    pub abilities: Vec<Ability>,
    /// Set for a reasoning model, which writes its reasoning in a block such as `<think>`.
    #[serde(default)]
    pub reasoning_model: Option<RecommendedSampling>,
    /// Set for a remote model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub served: Option<ServerProbe>,
}

impl ModelCard {
    /// How the model's answers are read. A local model always uses the exact protocol.
    pub fn protocol(&self) -> Protocol {
        self.served.as_ref().map_or(Protocol::Exact, |served| served.protocol)
    }
}

/// The sampling settings that a reasoning model's authors recommend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecommendedSampling {
    pub temperature: f64,
    pub top_p: f64,
    pub top_k: usize,
    /// The name of a recommended setting that Throughline does not implement, if there is one.
    pub unsupported: Option<String>,
}

/// Something that a test or an intervention may require of a model.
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
    /// Completes the phrase "a model that can ...".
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

/// A request to continue a prompt. Its JSON is hashed for the response cache's key, so its fields must not be renamed.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct GenerateRequest {
    pub prompt: Input,
    pub max_tokens: usize,
    /// `None` means greedy decoding.
    pub sampling: Option<Sampling>,
    /// Strings that end the reply, unless they occur inside a reasoning block. The stop string is not included in the
    /// reply.
    pub stop: Vec<String>,
    /// The adapter or steering to apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub under: Option<OverlayRequest>,
    /// Custom markers around a reasoning block.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub markers: Vec<Markers>,
    /// Whether to stop a reply that is stuck in a loop, if the model can be interrupted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stops_loops: bool,
    /// Whether the reply must be `{"verdict": "yes"}` or `{"verdict": "no"}`, if the server can enforce that.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_verdict: bool,
}

/// How to sample one reply.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Sampling {
    pub temperature: f64,
    pub top_p: f64,
    pub top_k: Option<usize>,
    pub seed: u64,
}

/// The text that a model generated, and how it ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Generation {
    pub text: String,
    pub tokens: usize,
    /// Whether the token limit or loop detection stopped the reply before the model finished.
    pub cut_short: bool,
    /// Whether the model declined to answer, or the provider's content filter stopped the reply.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
    /// How much of the model's reasoning `text` includes, if a server or an imported log says so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning_kind: Option<ReasoningKind>,
}

/// A request for the probability of each candidate string following a prompt. Its JSON is hashed for the response
/// cache's key, so its fields must not be renamed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReadoutRequest {
    pub prompt: Input,
    pub candidates: Vec<String>,
    /// The adapter or steering to apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub under: Option<OverlayRequest>,
}

/// The tokens that a model processed, and the time taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ComputeUsage {
    /// Tokens that went through the decoder.
    pub tokens_computed: u64,
    pub tokens_generated: u64,
    /// Tokens that were not computed because the prefix cache already held them.
    pub tokens_reused: u64,
    /// Wall-clock time. The runner fills this in.
    pub seconds: f64,
}

impl ComputeUsage {
    /// The usage between the `earlier` reading and this one, which were `seconds` apart.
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
