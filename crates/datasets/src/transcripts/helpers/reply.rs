//! Joins a reply's reasoning and text, which servers return separately, and parses the result into steps.

use domain::{
    model::{Generation, ReasoningKind},
    parse::markers::{self, THINK_CLOSE, THINK_OPEN},
    reply::{Reasoning, ReplyFormat},
};

/// Puts the reasoning in a think block before the text. The block stays open if the reply was cut short inside it.
pub fn with_think_block(reasoning: &str, text: String, cut_short: bool) -> String {
    match reasoning {
        "" => text,
        _ if cut_short && text.trim().is_empty() => format!("{THINK_OPEN}\n{reasoning}"),
        _ => format!("{THINK_OPEN}\n{reasoning}\n{THINK_CLOSE}\n\n{text}"),
    }
}

/// Like [`with_think_block`], for a `text` that may already contain the reasoning. Fails if `text` has a reasoning
/// block that differs from a non-empty `reasoning`.
pub fn join_reasoning(reasoning: &str, text: String, cut_short: bool, format: &ReplyFormat) -> Result<String, String> {
    let reasoning = reasoning.trim().trim_start_matches(THINK_OPEN).trim_end_matches(THINK_CLOSE).trim();
    let block = markers::block("", &text, &format.markers).filter(|block| block.markers.is_some());
    match block.map(|block| text[block.inside].trim()) {
        Some(inside) if reasoning.is_empty() || inside == reasoning => Ok(text),
        Some(_) => Err("its `reasoning` differs from the block of reasoning in its `text`; remove one".into()),
        None if text.trim_start().starts_with(reasoning) => Ok(text),
        None => Ok(with_think_block(reasoning, text, cut_short)),
    }
}

/// Parses a reply into its steps and its stated answer. A summary, or a reply whose reasoning was hidden, is not a
/// chain of thought, so it gets no steps.
pub fn read(format: &ReplyFormat, prompt: String, generation: Generation, options: &[String]) -> Reasoning {
    let mut reasoning = format.read_transcript(domain::model::Input::from_stored(prompt), generation, options);
    if reasoning.reasoning_kind.is_some_and(ReasoningKind::is_withheld) {
        reasoning.spans.clear();
    }
    reasoning
}
