//! The "Side by side" section, in which the reader steps through pairs of replies.

use super::{buttons, html, stepper};
use crate::route::{RunRoute, Tab};
use domain::{
    api::{review::TraceOrigin, views::TraceView},
    trace::TraceId,
};
use leptos::prelude::*;

/// The section that steps through pairs of replies. `tab` returns the [`Tab`] that shows a given trace, and is used to
/// build the section's links.
pub fn section(
    route: &RunRoute,
    tab: fn(Option<TraceId>) -> Tab,
    filters: impl IntoAny,
    trace_view: Option<&TraceView>,
    shown: Option<AnyView>,
) -> AnyView {
    let href = |trace_id| route.on(tab(Some(trace_id))).href();
    let stepper = trace_view.map(|trace_view| {
        let stepper = stepper::traces("Pairs", trace_view, href);
        html::div(
            "actions",
            (
                buttons::copy_link(href(trace_view.place) + "#pairs"),
                buttons::pin_trace(href(trace_view.place), &trace_view.trace),
                stepper,
            ),
        )
    });
    view! {
        <section id="pairs" class="stage">
            <div class="toolbar"><h2>"Side by side"</h2>{stepper}</div>
            <div class="filters">{filters.into_any()}</div>
            {shown.unwrap_or_else(|| html::empty_state("No pair is in this group. Choose another.", None))}
        </section>
    }
    .into_any()
}

/// The card above a pair, which links to the trace and holds `body`.
pub fn heading(
    origin: &TraceOrigin,
    TraceView { place: trace_id, trace, .. }: &TraceView,
    body: impl IntoAny,
) -> AnyView {
    view! {
        <div class="card stack">
            <p class="facts">
                {html::link(&trace.item, RunRoute::new(&origin.run, Tab::Trace(*trace_id)).href())}
                {origin.caption.clone()}
            </p>
            {body.into_any()}
        </div>
    }
    .into_any()
}
