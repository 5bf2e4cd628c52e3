//! The dialog that pins a chart or a trace to an existing review or a new one.

use super::fetch_into_signal;
use crate::{
    client::ApiRequest,
    components::{
        forms::{self, Form, Submission},
        html,
    },
    state::{AppState, FollowUp, Notice},
};
use domain::api::review::{NewReview, PinRequest, ReviewSummary};
use futures::FutureExt;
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
    let form = Form::new(state, &format!("pin {} {}", request.address, request.title));
    let title = form.field("The pin's title", "title").initial(&request.title).max_length(400).view();
    let submit = move |form: Submission| {
        let request = PinRequest { title: form.get("title"), note: form.get("note"), ..request.clone() };
        let (client, mut id, new) =
            (state.client.get_value(), review.get_untracked(), NewReview { title: form.get("new") });
        let pinning = async move {
            if id.is_empty() {
                let created = client.call::<ReviewSummary>(ApiRequest::with("POST", "/api/reviews", &new)).await;
                id = created.map_err(|error| ("new", error))?.id;
                // If the pin is refused, the next try must not make a second review.
                chosen.try_set(Some(id.clone()));
            }
            let at_fault = if request.title.trim().is_empty() { "title" } else { "note" };
            let call = ApiRequest::with("POST", format!("/api/reviews/{id}/pins"), &request);
            client.call::<IgnoredAny>(call).await.map_err(|error| (at_fault, error))?;
            state.dialog.set(None);
            let follow_up = FollowUp::Open(format!("/reviews/{id}"));
            state.notice.set(Some(Notice { text: "Pinned to the review.".into(), follow_up }));
            Ok(())
        };
        form.act(pinning.boxed_local());
    };
    let new_title = {
        let (form, is_new) = (form.clone(), Memo::new(move |_| reviews.read().is_some() && review.read().is_empty()));
        move || is_new.get().then(|| form.field("The new review's title", "new").view())
    };
    let is_loaded = Memo::new(move |_| reviews.read().is_some());
    let body = view! {
        <label>
            "Review"
            <select on:change=move |event| chosen.set(Some(event_target_value(&event)))>{options}</select>
        </label>
        {new_title}
        {title}
        {form.field("Note", "note").rows(3).optional().view()}
        {move || is_loaded.get().then(|| html::div("actions", forms::submit_button("primary", "Pin")))}
    };
    form.view("stack", body, submit)
}
