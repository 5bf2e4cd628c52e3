//! Shows a model's text with its mathematics, lists, headings, bold and code rendered. Start at [`view`].
//!
//! This is less than Markdown, on purpose. A Markdown renderer drops the asterisks of `2*3*4`, renumbers lists, and
//! makes links and images. Here every other character stays as it was written, and nothing can load or run.

mod maths;
mod parse;

use super::highlight;
use crate::state::AppState;
use domain::parse::steps::Span;
use leptos::prelude::*;
use parse::{Block, Inline, InlineKind};

/// Renders `text`, with the `marks` highlighted. The reader can switch to the raw text.
pub fn view(class: &'static str, text: &str, marks: &[(Span, &'static str)]) -> AnyView {
    let blocks = parse::blocks(text);
    let body = if blocks.iter().all(Block::is_plain) {
        highlight::spans(text, 0..text.len(), marks)
    } else {
        let (is_raw, text, marks) = (AppState::get().shows_raw_text, text.to_string(), marks.to_vec());
        let body = move || match is_raw.get() {
            true => highlight::spans(&text, 0..text.len(), &marks),
            false => Vec::from_iter(blocks.iter().map(|one| block(&text, one, &marks))).into_any(),
        };
        body.into_any()
    };
    view! { <span class=class dir="auto">{body}</span> }.into_any()
}

/// A model's text with nothing highlighted.
pub fn written(text: &str) -> AnyView {
    view("written", text, &[])
}

fn block(text: &str, Block { class, marker, indent, inlines }: &Block, marks: &[(Span, &'static str)]) -> AnyView {
    let body = Vec::from_iter(inlines.iter().map(|one| inline(text, one, marks)));
    let marker = (!marker.is_empty()).then(|| view! { <span class="marker">{marker.clone()}</span> });
    view! { <span class=*class style=format!("--indent:{indent}")>{marker}<span>{body}</span></span> }.into_any()
}

fn inline(text: &str, Inline { kind, span }: &Inline, marks: &[(Span, &'static str)]) -> AnyView {
    let written = || highlight::spans(text, span.clone(), marks);
    match kind {
        InlineKind::Text => written(),
        InlineKind::Bold => view! { <strong>{written()}</strong> }.into_any(),
        InlineKind::Code => view! { <code>{written()}</code> }.into_any(),
        InlineKind::Formula => match maths::to_mathml(&text[span.clone()]) {
            Some(mathml) => {
                // A formula cannot be split, so it takes every mark that touches it. It is greyed as shared text only
                // if all of it is shared.
                let touches = |(mark, class): &&(Span, &str)| match *class {
                    "shared" => mark.end >= span.end,
                    _ => mark.start < span.end && span.start < mark.end,
                };
                let classes = marks.iter().filter(touches).fold("formula".to_string(), |all, mark| all + " " + mark.1);
                view! { <span class=classes inner_html=mathml></span> }.into_any()
            }
            None => written(),
        },
    }
}
