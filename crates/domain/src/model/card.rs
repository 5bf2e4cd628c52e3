//! Describes a loaded model: its fingerprint, its context length and its abilities.

use super::endpoint::{Protocol, ServerProbe};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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

/// Follows the backend's name if keys and values were stored in 16 bits.
pub const WITH_16_BIT_CACHE: &str = " with a 16-bit cache";

impl ModelCard {
    /// Whether a local model's weights are quantised, or its keys and values were rounded to 16 bits. The names of
    /// quantised formats are in capitals, unlike `bf16`.
    pub fn is_approximate(&self) -> bool {
        self.served.is_none()
            && (self.dtype.starts_with(char::is_uppercase) || self.backend.ends_with(WITH_16_BIT_CACHE))
    }

    /// How the model's answers are read. A local model always uses [`Protocol::Exact`], which reads the options'
    /// probabilities directly after the reasoning.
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
    /// Show its attention heads and its residual stream.
    ExposeHeads,
    Train,
    /// Apply an adapter that was trained elsewhere. Any model that can be trained can do this too.
    LoadAdapter,
}

impl Ability {
    /// Completes the phrase "a model that can ...".
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Generate => "write a reply",
            Self::ContinueText => "continue raw text",
            Self::ReadOut => "give probabilities",
            Self::ExposeHeads => "show its activations",
            Self::Train => "be trained",
            Self::LoadAdapter => "load an adapter",
        }
    }
}
