//! Decides whether a reasoning part of an Inspect log is the model's full reasoning, a summary of it, or ciphertext.
//!
//! Each of Inspect's providers stores these differently, and the `redacted` flag alone does not tell them apart.

use domain::model::{
    ReasoningKind::{self, Full, Hidden, Summary},
    provider_reasoning::{is_sonnet_3_7, kind_from_model_name, reasoning_pieces},
};
use serde_json::Value;

/// The prefix of `signature` in a part from OpenRouter. The part's `reasoning_details` follow it, as JSON.
const DETAILS: &str = "reasoning-details://";

/// The fields of a reasoning part, with references to attachments resolved.
pub struct Part<'a> {
    pub reasoning: &'a str,
    pub summary: &'a str,
    pub signature: &'a str,
    pub is_redacted: bool,
}

/// What the log says about the model call that produced a reply.
#[derive(Clone, Copy, Default)]
pub struct Call<'a> {
    pub model: &'a str,
    /// The provider's raw response, if the log has it.
    pub response: Option<&'a Value>,
}

/// Splits a part into pieces of reasoning, each with its kind. A hidden piece has no text.
pub fn pieces(Part { reasoning, summary, signature, is_redacted }: Part, call: Call) -> Vec<(ReasoningKind, String)> {
    if let Some(details) = signature.strip_prefix(DETAILS) {
        let details = serde_json::from_str::<Vec<Value>>(details);
        return details.map_or(vec![(Hidden, String::new())], |details| reasoning_pieces(&details, call.model));
    }
    let piece = match (is_redacted, reasoning.trim().is_empty(), summary.trim().is_empty()) {
        (true, _, true) => (Hidden, ""),
        // In a redacted part, any readable text is in `summary`, even if it is the full reasoning.
        (true, _, false) => (if call.gave_whole_reasoning() { Full } else { Summary }, summary),
        (false, true, true) => return Vec::new(),
        (false, true, false) => (Summary, summary),
        (false, false, _) => (kind_from_model_name(call.model), reasoning),
    };
    vec![(piece.0, piece.1.into())]
}

impl Call<'_> {
    /// Whether the provider returned the full reasoning. In the Responses API, a reasoning item has `content` only in
    /// that case. Inspect logs only a few raw responses, so without one we go by the model's name.
    fn gave_whole_reasoning(self) -> bool {
        let items = self.response.and_then(|response| response["output"].as_array()).into_iter().flatten();
        let has_content = |item: &Value| item["content"].as_array().is_some_and(|content| !content.is_empty());
        let logged = items.filter(|item| item["type"] == "reasoning").map(has_content).reduce(|a, b| a && b);
        logged.unwrap_or_else(|| is_sonnet_3_7(self.model) || self.model.to_lowercase().contains("gpt-oss"))
    }
}
