//! Requests to generate text or to read probabilities, and the generated text that comes back.

use super::{Input, ReasoningKind, overlay::OverlayRequest};
use crate::parse::markers::Markers;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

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
    /// A JSON schema that the reply must follow, if the server can enforce that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<Arc<serde_json::Value>>,
    /// Whether a local model also returns the ids of the tokens that it wrote.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub returns_token_ids: bool,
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
    /// Whether it was the provider's filter. `refused` is then set too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub filtered: bool,
    /// How much of the model's reasoning `text` includes, if a server or an imported log says so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning_kind: Option<ReasoningKind>,
    /// The tokens that were written, with any end token, if the request asked for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub token_ids: Vec<u32>,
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
