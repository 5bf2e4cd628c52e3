//! What each scanner's judge answered about one trace, and the labels and verdicts that it was imported with.

use super::transcript;
use crate::{components::html, route::RunRoute};
use domain::{
    api::views::{TraceView, imported_marks},
    trace::evidence::{Citation, Scan},
};
use leptos::prelude::*;

const EXCERPT_CHARS: usize = 200;

/// `links` says whether the page shows the messages, so that a citation can lead to one.
pub fn cards(route: &RunRoute, TraceView { trace, tests, .. }: &TraceView, links: bool) -> AnyView {
    let conversation = trace.conversation();
    let cited = |citation: &Citation| {
        let (text, number) = (citation.text_in(&conversation)?, citation.message + 1);
        let more = if text.chars().nth(EXCERPT_CHARS).is_some() { "…" } else { "" };
        let link =
            links.then(|| (html::anchor("", format!("#{number}"), transcript::message_href(route, number)), " "));
        Some(view! { <li>{link}<q>{format!("{text:.EXCERPT_CHARS$}{more}")}</q></li> })
    };
    let answer = |scan: &Scan| {
        let info = tests.iter().flat_map(|test| &test.metrics).find(|info| info.name == scan.name);
        let replies = Vec::from_iter(scan.replies.iter().map(|reply| html::verbatim(reply)));
        view! {
            <div class="scan">
                <div class="toolbar">
                    <strong>{info.map_or(scan.name.clone(), |info| info.full_title())}</strong>
                    {html::span(if scan.answer.is_some() { "tag" } else { "tag caution" }, scan.answer_text())}
                </div>
                {(!scan.reason.is_empty()).then(|| html::paragraph("prose", scan.reason.clone()))}
                <ul class="citations">{scan.citations.iter().filter_map(cited).collect_view()}</ul>
                {(!replies.is_empty()).then(|| html::details(format!("What {} wrote", scan.judge), replies))}
            </div>
        }
    };
    let scans = &trace.evidence.scans;
    let answers = (!scans.is_empty())
        .then(|| view! { <div class="card stack"><h2>"Scanners"</h2>{scans.iter().map(answer).collect_view()}</div> });
    let imported = imported_marks(trace);
    let line = |(name, value): (String, String)| {
        html::div("toolbar", (view! { <code>{name}</code> }, html::span("prose", value)))
    };
    let imported = (!imported.is_empty()).then(|| {
        view! { <div class="card stack"><h2>"Imported with it"</h2>{imported.into_iter().map(line).collect_view()}</div> }
    });
    (answers, imported).into_any()
}
