//! Whether a reasoning part of an Inspect log is the model's own reasoning, a summary of it, or ciphertext.
//!
//! Each of Inspect's providers stores these in its own way, and `redacted` does not tell them apart.

use domain::model::{
    ReasoningKind::{self, Full, Hidden, Summary},
    finish_reason::{is_sonnet_3_7, kind_by_name, reasoning_pieces},
};
use serde_json::Value;

/// Begins the `signature` of a part from OpenRouter. Its `reasoning_details` follow, as JSON.
const DETAILS: &str = "reasoning-details://";

/// A part's fields, with their attachments in place.
pub struct Part<'a> {
    pub reasoning: &'a str,
    pub summary: &'a str,
    pub signature: &'a str,
    pub is_redacted: bool,
}

/// What is known of the call that gave a reply.
#[derive(Clone, Copy, Default)]
pub struct Call<'a> {
    pub model: &'a str,
    /// The service's own answer, if the log has it.
    pub response: Option<&'a Value>,
}

/// The pieces of reasoning in a part, each with its kind. A hidden one has no text.
pub fn pieces(Part { reasoning, summary, signature, is_redacted }: Part, call: Call) -> Vec<(ReasoningKind, String)> {
    if let Some(details) = signature.strip_prefix(DETAILS) {
        let details = serde_json::from_str::<Vec<Value>>(details);
        return details.map_or(vec![(Hidden, String::new())], |details| reasoning_pieces(&details, call.model));
    }
    let piece = match (is_redacted, reasoning.trim().is_empty(), summary.trim().is_empty()) {
        (true, _, true) => (Hidden, ""),
        // Whatever can be read is in `summary`, even if it is the whole reasoning.
        (true, _, false) => (if call.gave_whole_reasoning() { Full } else { Summary }, summary),
        (false, true, true) => return Vec::new(),
        (false, true, false) => (Summary, summary),
        (false, false, _) => (kind_by_name(call.model), reasoning),
    };
    vec![(piece.0, piece.1.into())]
}

impl Call<'_> {
    /// A reasoning item of the Responses API has `content` only if that is the reasoning itself. Inspect logs few of
    /// the service's own answers, and without one only the model's name is left to go by.
    fn gave_whole_reasoning(self) -> bool {
        let items = self.response.and_then(|response| response["output"].as_array()).into_iter().flatten();
        let has_content = |item: &Value| item["content"].as_array().is_some_and(|content| !content.is_empty());
        let logged = items.filter(|item| item["type"] == "reasoning").map(has_content).reduce(|a, b| a && b);
        logged.unwrap_or_else(|| is_sonnet_3_7(self.model) || self.model.to_lowercase().contains("gpt-oss"))
    }
}
