//! Previous and Next, which the arrow keys follow too.

use domain::{api::views::TraceView, trace::TraceId};
use leptos::prelude::*;

/// At one of `count` things, which are numbered from 1.
pub fn numbered(label: &'static str, number: usize, count: usize, href: impl Fn(usize) -> String) -> AnyView {
    let (previous, next) = ((number > 1).then(|| href(number - 1)), (number < count).then(|| href(number + 1)));
    stepper(label, format!("{number} of {count}"), previous, next)
}

/// Nothing, for a list that fits on one page.
pub fn pages(page: usize, pages: usize, href: impl Fn(usize) -> String) -> Option<AnyView> {
    (pages > 1).then(|| numbered("Pages", page, pages, href))
}

/// Along the list that a trace was found in.
pub fn traces(label: &'static str, found: &TraceView, href: impl Fn(TraceId) -> String) -> AnyView {
    let position = found.rank.map(|(rank, count)| format!("{rank} of {count}")).unwrap_or_default();
    stepper(label, position, found.previous.map(&href), found.next.map(&href))
}

fn stepper(label: &'static str, position: String, previous: Option<String>, next: Option<String>) -> AnyView {
    let step = |text: &'static str, rel: &'static str, href: Option<String>| {
        let (is_end, rel) = (href.is_none(), href.as_ref().map(|_| rel));
        let link =
            view! { <a class="button" role="link" href=href rel=rel aria-disabled=is_end.then_some("true")>{text}</a> };
        link.attr("noscroll", "")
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
