//! What providers' replies mean: why one ended, and how much of the reasoning it holds. Servers and logs are read alike.

use crate::model::ReasoningKind::{self, Full, Hidden, Summary};
use regex::Regex;
use serde_json::Value;
use std::sync::LazyLock;

/// How a reply ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FinishReason {
    Finished,
    CutShort,
    Refused,
}

impl FinishReason {
    /// By a finish reason, in any letter case. `None` for a failure, and for any reason that is not known to be sound.
    pub fn named(reason: &str) -> Option<Self> {
        let known = [
            (Self::Finished, "stop end_turn stop_sequence eos eos_token completed"),
            (
                Self::CutShort,
                "length max_tokens max_output_tokens model_length model_context_window_exceeded repetition",
            ),
            (Self::Refused, "content_filter refusal safety recitation blocklist prohibited_content spii"),
        ];
        let letters = |name: &str| name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
        // Google puts the filter's category after a colon.
        let reason = letters(reason.split(':').next()?);
        known.into_iter().find(|(_, names)| names.split(' ').any(|name| letters(name) == reason)).map(|own| own.0)
    }
}

/// Reasoning that is whole but for a hidden or a summarised piece is not whole, and counts as a summary.
pub fn together(earlier: Option<ReasoningKind>, next: ReasoningKind) -> ReasoningKind {
    if earlier.is_none_or(|earlier| earlier == next) { next } else { Summary }
}

/// The pieces of OpenRouter's `reasoning_details`, each with its kind. A hidden one has no text.
pub fn reasoning_pieces(details: &[Value], model: &str) -> Vec<(ReasoningKind, String)> {
    let piece = |detail: &Value| {
        let format = detail["format"].as_str().unwrap_or_default();
        let (kind, key) = match detail["type"].as_str()? {
            "reasoning.summary" => (Summary, "summary"),
            // These two services' summaries come with the type of reasoning itself.
            "reasoning.text" if format.starts_with("google-gemini") => (Summary, "text"),
            "reasoning.text" if format.starts_with("anthropic-claude") && !is_sonnet_3_7(model) => (Summary, "text"),
            "reasoning.text" if matches!(format, "" | "unknown") => (kind_by_name(model), "text"),
            "reasoning.text" => (Full, "text"),
            // Claude's ciphertext stands in for a piece of the reasoning. The others' is a copy of it.
            _ => return format.starts_with("anthropic-claude").then(|| (Hidden, String::new())),
        };
        detail[key].as_str().filter(|text| !text.trim().is_empty()).map(|text| (kind, text.into()))
    };
    let pieces: Vec<_> = details.iter().filter_map(piece).collect();
    if pieces.is_empty() && !details.is_empty() { vec![(Hidden, String::new())] } else { pieces }
}

/// The same as one text, with its kind. The kind is `None` if there are no parts.
pub fn joined_reasoning(details: &[Value], model: &str) -> (Option<ReasoningKind>, String) {
    let (kinds, text): (Vec<_>, String) = reasoning_pieces(details, model).into_iter().unzip();
    (kinds.into_iter().fold(None, |earlier, next| Some(together(earlier, next))), text)
}

/// The one Claude whose service returns its reasoning as it was written.
pub fn is_sonnet_3_7(model: &str) -> bool {
    ["claude-3-7", "claude-3.7"].iter().any(|name| model.to_lowercase().contains(name))
}

/// For a part that has no type. These models' services return a summary in place of the reasoning.
pub fn kind_by_name(model: &str) -> ReasoningKind {
    static CLOSED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)(?:^|[/.])(?:gemini|claude|gpt-5|o[134])(?:[-.]|$)").expect("valid pattern"));
    if CLOSED.is_match(model) && !is_sonnet_3_7(model) { Summary } else { Full }
}
