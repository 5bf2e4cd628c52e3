//! The messages that stay in view above the page: an outage, the last action's error, and its notice.

use crate::{
    client::ApiRequest,
    components::html,
    state::{AppState, FollowUp, Notice},
};
use domain::humanize::as_sentence;
use leptos::prelude::*;
use serde::de::IgnoredAny;

pub fn view(state: AppState, outage: RwSignal<Option<&'static str>>) -> AnyView {
    let notice = move || {
        let Notice { text, follow_up } = state.notice.get()?;
        let follow_up = match follow_up {
            FollowUp::Open(href) => html::link("Open it", href),
            FollowUp::Undo(path) => html::button("Undo", move || {
                state.send_then(ApiRequest::with("POST", &path, &()), move |_: IgnoredAny| state.notice.set(None));
            }),
        };
        let dismiss = html::button("Dismiss", move || state.notice.set(None));
        Some(html::div("notice", (html::span("", text), follow_up, dismiss)))
    };
    // A form and a dialog each show their own errors.
    let refusal = move || {
        let failure = state.failure.get().filter(|failure| failure.field.is_none() && state.dialog.read().is_none())?;
        Some((
            html::span("", as_sentence(&failure.error.message)),
            html::button("Dismiss", move || state.failure.set(None)),
        ))
    };
    view! {
        <div class="refusal" role="alert">{refusal}</div>
        <div class="outage" aria-live="polite">{move || outage.get()}</div>
        <div class="notices" aria-live="polite">{notice}</div>
    }
    .into_any()
}
