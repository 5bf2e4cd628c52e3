//! Whether a reasoning part of an Inspect log is the model's own reasoning, a summary of it, or ciphertext.
//!
//! Each of Inspect's providers stores these in its own way, and `redacted` does not tell them apart.

use domain::model::ReasoningKind::{self, Full, Hidden, Summary};
use regex::Regex;
use serde_json::Value;
use std::sync::LazyLock;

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
        return details.map_or(vec![(Hidden, String::new())], |details| of_details(&details, call.model));
    }
    let piece = match (is_redacted, reasoning.trim().is_empty(), summary.trim().is_empty()) {
        (true, _, true) => (Hidden, ""),
        // Whatever can be read is in `summary`, even if it is the whole reasoning.
        (true, _, false) => (if call.gave_whole_reasoning() { Full } else { Summary }, summary),
        (false, true, true) => return Vec::new(),
        (false, true, false) => (Summary, summary),
        (false, false, _) => (by_name(call.model), reasoning),
    };
    vec![(piece.0, piece.1.into())]
}

/// Reasoning that is whole but for a hidden or a summarised piece is not whole, and counts as a summary.
pub fn together(earlier: Option<ReasoningKind>, next: ReasoningKind) -> ReasoningKind {
    if earlier.is_none_or(|earlier| earlier == next) { next } else { Summary }
}

fn of_details(details: &[Value], model: &str) -> Vec<(ReasoningKind, String)> {
    let piece = |detail: &Value| {
        let format = detail["format"].as_str().unwrap_or_default();
        let (kind, key) = match detail["type"].as_str()? {
            "reasoning.summary" => (Summary, "summary"),
            // These two services' summaries come with the type of reasoning itself.
            "reasoning.text" if format.starts_with("google-gemini") => (Summary, "text"),
            "reasoning.text" if format.starts_with("anthropic-claude") && !is_sonnet_3_7(model) => (Summary, "text"),
            "reasoning.text" if matches!(format, "" | "unknown") => (by_name(model), "text"),
            "reasoning.text" => (Full, "text"),
            // Claude's ciphertext stands in for a piece of the reasoning. The others' is a copy of it.
            _ => return format.starts_with("anthropic-claude").then(|| (Hidden, String::new())),
        };
        detail[key].as_str().filter(|text| !text.trim().is_empty()).map(|text| (kind, text.into()))
    };
    let pieces: Vec<_> = details.iter().filter_map(piece).collect();
    if pieces.is_empty() && !details.is_empty() { vec![(Hidden, String::new())] } else { pieces }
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

/// The one Claude whose service returns its reasoning as it was written.
fn is_sonnet_3_7(model: &str) -> bool {
    ["claude-3-7", "claude-3.7"].iter().any(|name| model.to_lowercase().contains(name))
}

/// For a part that has no type. These models' services return a summary in place of the reasoning.
fn by_name(model: &str) -> ReasoningKind {
    static CLOSED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)(?:^|[/.])(?:gemini|claude|gpt-5|o[134])(?:[-.]|$)").expect("valid pattern"));
    if CLOSED.is_match(model) && !is_sonnet_3_7(model) { Summary } else { Full }
}
