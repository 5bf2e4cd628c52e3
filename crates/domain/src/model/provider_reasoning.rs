//! Works out whether the reasoning that a provider returns is full, summarised or hidden. Live servers and imported
//! logs share these rules.

use super::{
    ContentBlock, Message,
    ReasoningKind::{self, Full, Hidden, Summary},
};
use crate::parse::pattern;
use regex::Regex;
use serde_json::Value;
use std::sync::LazyLock;

/// Splits OpenRouter's `reasoning_details` into pieces of reasoning, each with its kind. A hidden piece has no text.
pub fn reasoning_pieces(details: &[Value], model: &str) -> Vec<(ReasoningKind, String)> {
    let piece = |detail: &Value| {
        let format = detail["format"].as_str().unwrap_or_default();
        let (kind, key) = match detail["type"].as_str()? {
            "reasoning.summary" => (Summary, "summary"),
            // Gemini and Claude return summaries, but OpenRouter's `reasoning.text` type presents them as full
            // reasoning.
            "reasoning.text" if format.starts_with("google-gemini") => (Summary, "text"),
            "reasoning.text" if format.starts_with("anthropic-claude") && !is_sonnet_3_7(model) => (Summary, "text"),
            "reasoning.text" if matches!(format, "" | "unknown") => (kind_from_model_name(model), "text"),
            "reasoning.text" => (Full, "text"),
            // An encrypted part from Claude means that a piece of the reasoning is hidden. Other providers' encrypted
            // parts only duplicate the reasoning, so they are skipped.
            _ => return format.starts_with("anthropic-claude").then(|| (Hidden, String::new())),
        };
        detail[key].as_str().filter(|text| !text.trim().is_empty()).map(|text| (kind, text.into()))
    };
    let pieces: Vec<_> = details.iter().filter_map(piece).collect();
    if pieces.is_empty() && !details.is_empty() { vec![(Hidden, String::new())] } else { pieces }
}

/// OpenRouter's `reasoning_details` as one text, with its overall kind. The kind is `None` if `details` is empty.
pub fn joined_reasoning(details: &[Value], model: &str) -> (Option<ReasoningKind>, String) {
    let (kinds, text): (Vec<_>, String) = reasoning_pieces(details, model).into_iter().unzip();
    (kinds.into_iter().fold(None, |earlier, next| Some(combine_kinds(earlier, next))), text)
}

/// The kind of a reply's reasoning after adding a piece of kind `next`. A mix of kinds counts as a summary, because
/// part of the reasoning is then missing.
pub fn combine_kinds(earlier: Option<ReasoningKind>, next: ReasoningKind) -> ReasoningKind {
    if earlier.is_none_or(|earlier| earlier == next) { next } else { Summary }
}

/// The kind of all the reasoning in a conversation. `None` if it has none.
pub fn kind_in(messages: &[Message]) -> Option<ReasoningKind> {
    let written = messages.iter().filter(|message| !message.is_given);
    let kinds = written.flat_map(|message| &message.content).filter_map(ContentBlock::reasoning_kind);
    kinds.fold(None, |earlier, next| Some(combine_kinds(earlier, next)))
}

/// Infers the kind of reasoning from the model's name, when the provider does not state it. The APIs of Gemini, Claude
/// and OpenAI's reasoning models return a summary.
pub fn kind_from_model_name(model: &str) -> ReasoningKind {
    static SUMMARISING_MODELS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)(?:^|[/.])(?:gemini|claude|gpt-5|o[134])(?:[-.]|$)"));
    if SUMMARISING_MODELS.is_match(model) && !is_sonnet_3_7(model) { Summary } else { Full }
}

/// Whether the model is Claude Sonnet 3.7, the only Claude model whose API returns its full reasoning.
pub fn is_sonnet_3_7(model: &str) -> bool {
    ["claude-3-7", "claude-3.7"].iter().any(|name| model.to_lowercase().contains(name))
}
