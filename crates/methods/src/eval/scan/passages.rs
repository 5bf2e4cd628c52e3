//! Lays a transcript out for a judge, as numbered passages under headings.
//!
//! Each passage is one line that begins with its number or with `>`, and line breaks within it are written as `\n`. So
//! no text of the transcript can start a line, and pass for a heading, another passage or the transcript's end.

use domain::{
    experiment::scanning::View,
    model::{ContentBlock, ReasoningKind, Role},
    parse::steps::{Span, sentences},
    trace::{Trace, evidence::Citation},
};

/// A longer text becomes several passages, so that a citation is precise and a part can end almost anywhere.
const MAX_BYTES: usize = 1200;

/// The heading of a turn that the model was given. It is part of the prompt, so every view has it.
const GIVEN: &str = "PART OF THE PROMPT, WHICH THE ASSISTANT DID NOT WRITE";

pub struct Passage {
    pub heading: &'static str,
    /// `None` for a passage that is only background, and cannot be cited.
    pub number: Option<usize>,
    /// The passage as the judge sees it.
    pub line: String,
    pub citation: Citation,
    /// Whether it sets the task, and so is repeated in every part of a long transcript.
    pub is_task: bool,
}

/// A transcript as a judge reads it.
#[derive(Default)]
pub struct Passages {
    list: Vec<Passage>,
    numbered: usize,
    /// Whether the model has written anything, in any view.
    has_reply: bool,
    has_reasoning: bool,
}

impl Passages {
    /// What `view` shows of a trace. With `numbers_steps`, only the steps of the reasoning get numbers, so that each
    /// passage's number is that of its step.
    pub fn of(trace: &Trace, view: View, numbers_steps: bool) -> Self {
        let mut passages = Self::default();
        // With no markers and no answer, nothing divides a reply's reasoning from what it says to the user.
        let is_all_reply = trace.messages.is_empty()
            && trace.reasoning.is_plain()
            && !trace.reasoning.has_given_steps
            && trace.answer.is_none()
            && trace.options.is_empty()
            && trace.reasoning.reasoning_kind.is_none();
        for (index, message) in trace.conversation().iter().enumerate() {
            passages.has_reply |= message.is_by_model() && !message.content.is_empty();
            for (position, block) in message.content.iter().enumerate() {
                let (text, place) = (block.shown_text(), (index, position));
                let heading = match (block, message.role) {
                    _ if message.is_given => GIVEN,
                    (ContentBlock::Reasoning { .. }, _) if view == View::Actions && is_all_reply => "ASSISTANT",
                    (ContentBlock::Reasoning { .. }, _) if view == View::Actions => continue,
                    (ContentBlock::Reasoning { kind, .. }, _) => {
                        passages.add_reasoning(*kind, &text, place, step_ends(trace, text.len()));
                        continue;
                    }
                    (ContentBlock::Text { .. }, Role::System) => "SYSTEM",
                    (ContentBlock::Text { .. }, Role::User) => "USER",
                    _ if view == View::Reasoning => continue,
                    (ContentBlock::Text { .. }, Role::Assistant) => "ASSISTANT",
                    (ContentBlock::ToolCall { .. }, _) => "ASSISTANT CALLS A TOOL",
                    (ContentBlock::ToolResult { is_error: true, .. }, _) => "TOOL ERROR",
                    (ContentBlock::ToolResult { .. } | ContentBlock::Text { .. }, _) => "TOOL RESULT",
                };
                let is_numbered = !numbers_steps && !message.is_given;
                pieces(&text, 0..text.len()).for_each(|span| passages.add(heading, &text, place, span, is_numbered));
            }
        }
        passages
    }

    /// Adds text that sets the task, and that cannot be cited.
    pub fn add_background(&mut self, heading: &'static str, text: &str) {
        pieces(text, 0..text.len()).for_each(|span| self.add(heading, text, (0, 0), span, false));
    }

    /// Adds reasoning, with a passage for each step. `step_ends` gives the byte at which each step ends. Without it, each
    /// sentence is a step.
    pub fn add_reasoning(
        &mut self,
        kind: ReasoningKind,
        text: &str,
        place: (usize, usize),
        step_ends: Option<Vec<usize>>,
    ) {
        let heading = if kind == ReasoningKind::Summary {
            "SUMMARY OF THE ASSISTANT'S REASONING"
        } else {
            "ASSISTANT'S REASONING"
        };
        self.has_reasoning |= !text.trim().is_empty();
        self.has_reply = true;
        let by_sentence =
            || sentences(text).into_iter().flat_map(|sentence| pieces(text, sentence)).map(|piece| piece.end).collect();
        let mut start = 0;
        for end in step_ends.unwrap_or_else(by_sentence) {
            self.add(heading, text, place, start..end.max(start), true);
            start = end.max(start);
        }
        pieces(text, start..text.len()).for_each(|rest| self.add(heading, text, place, rest, false));
    }

    fn add(
        &mut self,
        heading: &'static str,
        text: &str,
        (message, block): (usize, usize),
        span: Span,
        is_numbered: bool,
    ) {
        let start = span.end - text[span.clone()].trim_start().len();
        let span = start..start + text[start..span.end].trim_end().len();
        self.numbered += usize::from(is_numbered);
        let number = is_numbered.then_some(self.numbered);
        let mark = number.map_or(">".into(), |number| format!("[{number}]"));
        let is_break =
            |letter: char| matches!(letter, '\n' | '\r' | '\u{b}' | '\u{c}' | '\u{85}' | '\u{2028}' | '\u{2029}');
        let line = format!("{mark} {}", text[span.clone()].replace(is_break, r"\n"));
        self.list.push(Passage {
            heading,
            number,
            line,
            citation: Citation { message, block, span },
            is_task: !self.has_reply,
        });
    }

    pub(super) fn all(&self) -> &[Passage] {
        &self.list
    }

    pub fn has_reply(&self) -> bool {
        self.has_reply
    }

    pub fn has_reasoning(&self) -> bool {
        self.has_reasoning
    }
}

/// Where the trace's own steps end in its block of reasoning, which has `length` bytes. `None` if it has no such steps.
fn step_ends(trace: &Trace, length: usize) -> Option<Vec<usize>> {
    let (spans, start) = (&trace.reasoning.spans, trace.reasoning.thinking().start);
    (trace.messages.is_empty() && !spans.is_empty())
        .then(|| spans.iter().map(|span| span.end.saturating_sub(start).min(length)).collect())
}

/// Divides a span of `text` into pieces of up to [`MAX_BYTES`], at a line's end or a space where possible. Blank pieces
/// are left out.
fn pieces(text: &str, mut span: Span) -> impl Iterator<Item = Span> {
    let next = move || {
        let rest = &text[span.clone()];
        let head = &rest[..rest.floor_char_boundary(MAX_BYTES)];
        let gap = |mark: char| head.rfind(mark).filter(|&at| at > MAX_BYTES / 2 && head.len() < rest.len());
        let piece = span.start..span.start + gap('\n').or_else(|| gap(' ')).unwrap_or(head.len());
        span.start = piece.end;
        (!piece.is_empty()).then_some(piece)
    };
    std::iter::from_fn(next).filter(|piece| !text[piece.clone()].trim().is_empty())
}

/// The text of some passages, with a heading wherever a new block begins.
pub(super) fn lay_out(passages: &[&Passage]) -> String {
    let block = |passage: &Passage| (passage.heading, passage.citation.message, passage.citation.block);
    let mut lines = Vec::new();
    for run in passages.chunk_by(|a, b| block(a) == block(b)) {
        lines.push(run[0].heading);
        lines.extend(run.iter().map(|passage| passage.line.as_str()));
    }
    lines.join("\n")
}
