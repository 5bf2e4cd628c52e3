//! A reply as a server gives it: with its reasoning apart from its text.

use domain::{
    model::{Generation, ReasoningKind},
    parse::markers::{self, THINK_CLOSE, THINK_OPEN},
    reply::{format::ReplyFormat, reasoning::Reasoning},
};

/// One text, in which the reasoning is a think block. The block stays open if the reply was cut short inside it.
pub fn with_think_block(reasoning: &str, text: String, cut_short: bool) -> String {
    match reasoning {
        "" => text,
        _ if cut_short && text.trim().is_empty() => format!("{THINK_OPEN}\n{reasoning}"),
        _ => format!("{THINK_OPEN}\n{reasoning}\n{THINK_CLOSE}\n\n{text}"),
    }
}

/// The same for a line, whose text may already hold its reasoning.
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

/// A summary, or what a model said after reasoning in secret, is no chain of thought. So it has no steps.
pub fn read(format: &ReplyFormat, prompt: String, generation: Generation, options: &[String]) -> Reasoning {
    let mut reasoning = format.read_transcript(domain::model::Input::from_stored(prompt), generation, options);
    if matches!(reasoning.reasoning_kind, Some(ReasoningKind::Summary | ReasoningKind::Hidden)) {
        reasoning.spans.clear();
    }
    reasoning
}
