//! The interface to a language model. Start at [`Model`], the trait that every test is written against. It deals in
//! text and probabilities, never in tensors.

mod card;
mod compute_usage;
mod conversation;
mod embedder;
pub mod endpoint;
mod finish_reason;
pub mod gguf;
mod input;
pub mod inspection;
pub mod overlay;
pub mod policy;
pub mod prices;
pub mod provider_reasoning;
pub mod readout;
mod request;
pub mod unlearning;

pub use card::{Ability, ModelCard, RecommendedSampling, WITH_16_BIT_CACHE};
pub use compute_usage::ComputeUsage;
pub use conversation::{ContentBlock, Message, ReasoningKind, Role, TextMessage, ToolArguments, Transcript};
pub use embedder::{Embedder, cosine};
pub use finish_reason::FinishReason;
pub use input::Input;
pub use request::{GenerateRequest, Generation, ReadoutRequest, Sampling};

use crate::{Error, Result, parse::steps::Span};
use inspection::InspectableModel;
use readout::Readout;
use unlearning::{Passage, UnlearnRequest, UnlearnResult};

/// A language model, local or remote.
///
/// Each call is a single request. The implementation batches the calls that are awaited concurrently.
#[async_trait::async_trait]
pub trait Model: Send + Sync {
    fn card(&self) -> &ModelCard;

    /// Formats a conversation as a prompt that ends where the model's reply begins. Special tokens in the messages'
    /// texts are escaped, as by [`Self::escape`].
    fn render(&self, messages: &[Message]) -> Result<Input>;

    /// Like [`Self::render`], with the chat template's switch for thinking turned on or off.
    fn render_thinking(&self, _messages: &[Message], _thinking: bool) -> Result<Input> {
        Err(no_thinking_switch("it has no chat template of its own"))
    }

    /// Alters any special token that is spelt out in `text`, so that the tokenizer treats it as ordinary text.
    fn escape(&self, text: &str) -> String;

    fn count_tokens(&self, text: &str) -> Result<usize>;

    /// Generates text that continues the request's prompt.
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

    /// Access to the activations, or `None` if the weights are not available.
    fn inspectable(&self) -> Option<&dyn InspectableModel> {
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

    /// Trains the model to forget a passage, reads the probabilities that the request's `checks` ask for, and then
    /// restores the weights. Returns `None` if the loss or a logit stopped being finite; the weights are restored in
    /// that case too.
    async fn unlearn(&self, request: &UnlearnRequest) -> Result<Option<UnlearnResult>>;
}

/// The error for a model whose thinking cannot be turned on or off, for this `reason`.
pub fn no_thinking_switch(reason: &str) -> Error {
    Error::Input(format!("its thinking cannot be switched, because {reason}; remove `thinking` from [generation]"))
        .at_key("generation.thinking")
}

/// The model as a [`TrainableModel`]. If it cannot be trained, the error tells the user what to change.
pub fn require_trainable(model: &dyn Model) -> Result<&dyn TrainableModel> {
    let advice = || Error::Input("this model cannot be trained; remove `unlearning` from `tests`".into());
    model.trainable().ok_or_else(advice)
}

/// The model as an [`InspectableModel`]. If it has no activations to show, the error tells the user what to change.
pub fn require_inspectable(model: &dyn Model) -> Result<&dyn InspectableModel> {
    let advice = "this model has no weights here; remove `answer-probe` and `anchors` from `tests`";
    model.inspectable().ok_or_else(|| Error::Input(advice.into()))
}
