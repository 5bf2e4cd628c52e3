//! A trace as a conversation: its messages a page at a time, with a search, and the passages that judges cite.

use crate::{
    components::{
        buttons, conversation, forms,
        highlight::{self, Marks},
        html, stepper,
    },
    route::{RunRoute, StepFocus},
};
use domain::{humanize::pluralize, model::Message, trace::Trace};
use leptos::prelude::*;

const PER_PAGE: usize = 100;

/// The address of a message, counting from 1, among all of its transcript's.
pub fn message_href(route: &RunRoute, number: usize) -> String {
    href(route, Some(number), "") + &format!("#message-{number}")
}

fn href(route: &RunRoute, message: Option<usize>, find: &str) -> String {
    RunRoute { focus: StepFocus { message, find: find.into(), ..route.focus.clone() }, ..route.clone() }.href()
}

pub fn view(route: &RunRoute, trace: &Trace) -> AnyView {
    let (messages, StepFocus { message: selected, find, .. }) = (trace.conversation(), &route.focus);
    let has_match =
        |message: &Message| message.content.iter().any(|block| !highlight::find(&block.shown_text(), find).is_empty());
    let listed: Vec<usize> =
        (0..messages.len()).filter(|&index| find.is_empty() || has_match(&messages[index])).collect();
    let pages: Vec<&[usize]> = listed.chunks(PER_PAGE).collect();
    let page = pages.iter().rposition(|page| Some(page[0]) < *selected).unwrap_or(0);
    let one = |&index: &usize| {
        let marks = |block: usize, text: &str| -> Marks {
            let cited = trace.evidence.scans.iter().flat_map(|scan| &scan.citations);
            let cited = cited.filter(|citation| (citation.message, citation.block) == (index, block));
            cited.map(|citation| (citation.span.clone(), "cited")).chain(highlight::find(text, find)).collect()
        };
        let number = index + 1;
        let link = html::anchor("number", format!("#{number}"), message_href(route, number));
        // A review can show several transcripts, whose ids would clash.
        let id = route.pinned_in.is_none().then(|| format!("message-{number}"));
        let is_selected = (*selected == Some(number) && find.is_empty()).then_some("true");
        view! { <li id=id aria-current=is_selected>{conversation::message(&messages[index], link, &marks)}</li> }
    };
    let count = match find.as_str() {
        "" if trace.tool_calls() == 0 => pluralize(messages.len(), "message"),
        "" => format!("{}, {}", pluralize(messages.len(), "message"), pluralize(trace.tool_calls(), "tool call")),
        _ => format!("Found in {} of {}", listed.len(), pluralize(messages.len(), "message")),
    };
    let searched = route.clone();
    let search =
        forms::search("Search this transcript", "Words in a message", find, move |words| href(&searched, None, &words));
    let all = (!find.is_empty()).then(|| html::link_button("Show all", href(route, None, "")));
    let turn = |label| {
        let page_href = |page: usize| href(route, Some(pages[page - 1][0] + 1), find);
        (pages.len() > 1).then(|| stepper::from_the_top(label, page + 1, pages.len(), page_href))
    };
    view! {
        <div class="card stack">
            <div class="toolbar">
                <h2>{count}</h2>
                <div class="actions">{search}{all}{buttons::raw_text()}</div>
            </div>
            {turn("Pages of messages")}
            <ol class="messages">{pages.get(page).into_iter().copied().flatten().map(one).collect_view()}</ol>
            {turn("More pages of messages")}
        </div>
    }
    .into_any()
}
