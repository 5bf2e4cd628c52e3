//! The dialog that pins a chart or a trace to an existing review or a new one.

use super::fetch_into_signal;
use crate::{
    client::ApiRequest,
    components::forms,
    state::{AppState, FollowUp, Notice},
};
use domain::api::review::{NewReview, PinRequest, ReviewSummary};
use leptos::prelude::*;
use serde::de::IgnoredAny;

pub fn view(state: AppState, request: PinRequest) -> AnyView {
    let (reviews, chosen) =
        (fetch_into_signal::<Vec<ReviewSummary>>(state, "/api/reviews".into()), RwSignal::new(None::<String>));
    let current = move || reviews.get().into_iter().flatten().filter(|review| !review.is_deleted);
    // The newest review is selected by default. An empty id means a new review.
    let review =
        Memo::new(move |_| chosen.get().or_else(|| current().next().map(|summary| summary.id)).unwrap_or_default());
    let options = move || {
        let all = current().map(|summary| (summary.id, summary.title)).chain([(String::new(), "A new review".into())]);
        all.map(|(id, title)| view! { <option prop:selected={id == review.get()} value=id.clone()>{title}</option> })
            .collect_view()
    };
    let title = request.title.clone();
    let submit = move |event| {
        let field = forms::read_submission(&event);
        let request = PinRequest { title: field("title"), note: field("note"), ..request.clone() };
        let pin = move |id: String| {
            state.send_then(
                ApiRequest::with("POST", format!("/api/reviews/{id}/pins"), &request),
                move |_: IgnoredAny| {
                    state.dialog.set(None);
                    state.notice.set(Some(Notice {
                        text: "Pinned to the review.".into(),
                        follow_up: FollowUp::Open(format!("/reviews/{id}")),
                    }));
                },
            );
        };
        match review.get_untracked() {
            id if id.is_empty() => state.send_then(
                ApiRequest::with("POST", "/api/reviews", &NewReview { title: field("new") }),
                move |created: ReviewSummary| pin(created.id),
            ),
            id => pin(id),
        }
    };
    let is_new = move || reviews.read().is_some() && review.read().is_empty();
    view! {
        <form class="stack" on:submit=submit>
            <label>
                "Review"
                <select on:change=move |event| chosen.set(Some(event_target_value(&event)))>{options}</select>
            </label>
            {move || is_new().then(|| forms::field("The new review's title", "new", ""))}
            {forms::field("The pin's title", "title", &title)}
            <label>"Note"<textarea name="note" rows="3"></textarea></label>
            <div class="actions">
                <button class="primary" disabled=move || state.is_busy() || reviews.read().is_none()>"Pin"</button>
            </div>
        </form>
    }
    .into_any()
}
