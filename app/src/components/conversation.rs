//! Shows the messages of a transcript, with the reasoning set apart and the tools' output folded.

use super::{
    highlight::{self, Marks},
    html, markup,
};
use domain::{
    humanize::pluralize,
    model::{ContentBlock, Message, ReasoningKind, Role},
};
use leptos::prelude::*;

/// A tool's call, or a system prompt, with more bytes than this is folded too.
const MAX_UNFOLDED: usize = 600;
const EXCERPT_CHARS: usize = 90;

/// One message. `number` goes beside its role, and `marks` gives what to highlight in the block at an index.
pub fn message(message: &Message, number: AnyView, marks: &dyn Fn(usize, &str) -> Marks) -> AnyView {
    let Message { role, content, is_given } = message;
    // Anthropic's API puts the results of tools in the user's turn.
    let is_results =
        !content.is_empty() && content.iter().all(|block| matches!(block, ContentBlock::ToolResult { .. }));
    let role = if is_results { Role::Tool } else { *role };
    let blocks = content.iter().enumerate().map(|(index, one)| {
        let text = one.shown_text();
        block(one, role, &text, &marks(index, &text))
    });
    let nothing = content.is_empty().then(|| html::span("quiet", "This message is empty."));
    let given = is_given.then(|| html::span("line kind", "Given in the prompt, and not written by the model"));
    view! {
        <div class=format!("message {}", role.name())>
            <div class="speaker"><strong>{role.name()}</strong>{number}</div>
            <div class="blocks">{given}{blocks.collect_view()}{nothing}</div>
        </div>
    }
    .into_any()
}

fn block(block: &ContentBlock, role: Role, text: &str, marks: &Marks) -> AnyView {
    let exact = || html::div("verbatim", highlight::spans(text, 0..text.len(), marks));
    let written = || markup::view("written", text, marks);
    // What is highlighted is never hidden.
    let folded = |title: &'static str, class: &'static str, body: AnyView| {
        let start = text.split_whitespace().take(EXCERPT_CHARS).collect::<Vec<_>>().join(" ");
        let ellipsis = if start.chars().count() > EXCERPT_CHARS { "…" } else { "" };
        let (start, size) =
            (format!("{start:.EXCERPT_CHARS$}{ellipsis}"), pluralize(text.chars().count(), "character"));
        view! {
            <details class="folded" open=!marks.is_empty()>
                <summary>{html::span(class, title)}" "<code>{start}</code>" "{html::span("quiet", size)}</summary>
                {body}
            </details>
        }
        .into_any()
    };
    match block {
        ContentBlock::Reasoning { kind, .. } => {
            let title = match kind {
                ReasoningKind::Full => "Reasoning",
                ReasoningKind::Summary => "Summary of the reasoning, by the provider",
                ReasoningKind::Hidden => "The provider hid this reasoning",
            };
            html::div("reasoning", (html::span("line kind", title), written()))
        }
        ContentBlock::Text { .. } if role == Role::System && text.len() > MAX_UNFOLDED => {
            folded("Prompt", "tag", written())
        }
        ContentBlock::Text { .. } => written(),
        ContentBlock::ToolCall { .. } if text.len() > MAX_UNFOLDED => folded("Calls", "tag", exact()),
        ContentBlock::ToolCall { .. } => html::div("call", (html::span("tag", "Calls"), exact())),
        ContentBlock::ToolResult { is_error: true, .. } => folded("Error", "tag wrong", exact()),
        ContentBlock::ToolResult { .. } => folded("Result", "tag", exact()),
    }
}
