//! The Reviews page: the list of reviews, and a form to start one.

use crate::{
    client::ApiRequest,
    components::{
        buttons,
        forms::{self, Form, Submission},
        html,
    },
    state::{AppState, Confirmation, Dialog},
};
use domain::api::review::{NewReview, ReviewSummary, format_minute};
use leptos::prelude::*;

pub fn page(reviews: &[ReviewSummary]) -> AnyView {
    let state = AppState::get();
    let form = Form::new(state, "review");
    let begin = move |form: Submission| {
        let (arrive, call) =
            (state.arrival(), ApiRequest::with("POST", "/api/reviews", &NewReview { title: form.get("title") }));
        form.send("title", call, move |created: ReviewSummary| {
            arrive("The review is ready.".into(), format!("/reviews/{}", created.id))
        });
    };
    let fields =
        (form.field("A new review's title", "title").view(), forms::submit_button("primary", "Begin a review"));
    let (deleted, current): (Vec<_>, Vec<_>) = reviews.iter().partition(|review| review.is_deleted);
    let list = |reviews: &[&ReviewSummary]| {
        html::div("stack", reviews.iter().map(|review| entry(state, review)).collect_view())
    };
    view! {
        <h1>"Reviews"</h1>
        <p class="lead">
            "A review is a sequence of charts and traces to go through together, with what was said and decided. \
             Every chart and trace has a Pin button."
        </p>
        {
            current
                .is_empty()
                .then(|| html::empty_state("There are no reviews yet.", Some(("Find something to pin", "/".into()))))
        }
        {list(&current)}
        {state.may_edit().then(|| form.view("card inline", fields, begin))}
        {(!deleted.is_empty()).then(|| html::details(format!("Deleted: {}", deleted.len()), list(&deleted)))}
    }
    .into_any()
}

fn entry(state: AppState, ReviewSummary { id, title, author, created, is_deleted, .. }: &ReviewSummary) -> AnyView {
    let (path, consequence) =
        (format!("/api/reviews/{id}"), "Its share links stop working. It can be restored from this page.");
    let (name, change) = match is_deleted {
        true => (
            html::text(title),
            html::button("Restore", move || state.send(ApiRequest::with("POST", format!("{path}/restore"), &()))),
        ),
        false => {
            let deletion = Confirmation::deletion("Delete", format!("\"{title}\""), consequence, path).with_undo();
            (
                html::link(title, format!("/reviews/{id}")),
                buttons::open_dialog(state, "Delete", move || Dialog::Confirm(deletion.clone())),
            )
        }
    };
    view! {
        <div class="card toolbar">
            <div><h2>{name}</h2><p class="facts">{format!("Begun by {author} at {}", format_minute(created))}</p></div>
            {state.may_edit().then_some(change)}
        </div>
    }
    .into_any()
}
