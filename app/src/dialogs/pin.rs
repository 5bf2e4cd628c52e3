//! Pins a chart or a trace to a review, which may be a new one.

use super::fetched;
use crate::{
    actions::{Actions, Next, Notice},
    client::Call,
    parts,
};
use domain::api::review::{NewReview, PinRequest, ReviewSummary};
use leptos::prelude::*;
use serde::de::IgnoredAny;

pub fn view(actions: Actions, pinning: PinRequest) -> AnyView {
    let (reviews, chosen) =
        (fetched::<Vec<ReviewSummary>>(actions, "/api/reviews".into()), RwSignal::new(None::<String>));
    let current = move || reviews.get().into_iter().flatten().filter(|review| !review.is_deleted);
    // At first it is the newest. An empty id stands for a new one.
    let review = Memo::new(move |_| chosen.get().or_else(|| current().next().map(|own| own.id)).unwrap_or_default());
    let options = move || {
        let all = current().map(|own| (own.id, own.title)).chain([(String::new(), "A new review".into())]);
        all.map(|(id, title)| view! { <option prop:selected={id == review.get()} value=id.clone()>{title}</option> })
            .collect_view()
    };
    let title = pinning.title.clone();
    let submit = move |event| {
        let field = parts::submitted(&event);
        let pinning = PinRequest { title: field("title"), note: field("note"), ..pinning.clone() };
        let pin = move |id: String| {
            actions.send_then(Call::with("POST", format!("/api/reviews/{id}/pins"), &pinning), move |_: IgnoredAny| {
                actions.dialog.set(None);
                actions.notice.set(Some(Notice {
                    text: "Pinned to the review.".into(),
                    next: Next::Open(format!("/reviews/{id}")),
                }));
            });
        };
        match review.get_untracked() {
            id if id.is_empty() => actions.send_then(
                Call::with("POST", "/api/reviews", &NewReview { title: field("new") }),
                move |made: ReviewSummary| pin(made.id),
            ),
            id => pin(id),
        }
    };
    let is_new = move || reviews.read().is_some() && review.read().is_empty();
    view! {
        <form class="stack" on:submit=submit>
            <label>"Review"<select on:change=move |event| chosen.set(Some(event_target_value(&event)))>{options}</select></label>
            {move || is_new().then(|| parts::field("The new review's title", "new", ""))}
            {parts::field("The pin's title", "title", &title)}
            <label>"Note"<textarea name="note" rows="3"></textarea></label>
            <div class="actions"><button class="primary" disabled=move || actions.is_busy() || reviews.read().is_none()>"Pin"</button></div>
        </form>
    }
    .into_any()
}
