//! Previous and Next links, which the arrow keys also follow.

use domain::{api::views::TraceView, trace::TraceId};
use leptos::prelude::*;

/// Steps through `count` things that are numbered from 1, and leaves the page scrolled where it is.
pub fn numbered(label: &'static str, number: usize, count: usize, href: impl Fn(usize) -> String) -> AnyView {
    let (previous, next) = ((number > 1).then(|| href(number - 1)), (number < count).then(|| href(number + 1)));
    stepper(label, format!("{number} of {count}"), previous, next, false)
}

/// Like [`numbered`], for whole pages or slides. Each one opens at its top, or at the fragment in its address.
pub fn from_the_top(label: &'static str, number: usize, count: usize, href: impl Fn(usize) -> String) -> AnyView {
    let (previous, next) = ((number > 1).then(|| href(number - 1)), (number < count).then(|| href(number + 1)));
    stepper(label, format!("{number} of {count}"), previous, next, true)
}

/// Steps through the pages of a list. `None` if the list fits on one page.
pub fn pages(page: usize, pages: usize, href: impl Fn(usize) -> String) -> Option<AnyView> {
    (pages > 1).then(|| from_the_top("Pages", page, pages, href))
}

/// Steps through the filtered list that a trace was opened from.
pub fn traces(label: &'static str, trace_view: &TraceView, href: impl Fn(TraceId) -> String) -> AnyView {
    let position = trace_view.rank.map(|(rank, count)| format!("{rank} of {count}")).unwrap_or_default();
    stepper(label, position, trace_view.previous.map(&href), trace_view.next.map(&href), false)
}

fn stepper(
    label: &'static str,
    position: String,
    previous: Option<String>,
    next: Option<String>,
    scrolls: bool,
) -> AnyView {
    let step = |text: &'static str, rel: &'static str, href: Option<String>| {
        let (is_end, rel) = (href.is_none(), href.as_ref().map(|_| rel));
        let link =
            view! { <a class="button" role="link" href=href rel=rel aria-disabled=is_end.then_some("true")>{text}</a> };
        link.attr("noscroll", (!scrolls).then_some(""))
    };
    view! {
        <nav class="stepper" aria-label=label>
            {step("← Previous", "prev", previous)}
            <span>{position}</span>
            {step("Next →", "next", next)}
        </nav>
    }
    .into_any()
}
