//! Reviews: the list.

use crate::{
    actions::Actions,
    client::Call,
    dialogs::{Dialog, Removal},
    parts,
};
use domain::api::review::{NewReview, ReviewSummary, minute};
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;

pub fn page(reviews: &[ReviewSummary]) -> AnyView {
    let (actions, navigate) = (Actions::get(), use_navigate());
    let begin = move |event| {
        let (navigate, title) = (navigate.clone(), parts::submitted(&event)("title"));
        actions.send_then(Call::with("POST", "/api/reviews", &NewReview { title }), move |made: ReviewSummary| {
            navigate(&format!("/reviews/{}", made.id), Default::default());
        });
    };
    let (deleted, current): (Vec<_>, Vec<_>) = reviews.iter().partition(|review| review.is_deleted);
    let list = |reviews: &[&ReviewSummary]| {
        parts::boxed("stack", reviews.iter().map(|review| entry(actions, review)).collect_view())
    };
    view! {
        <h1>"Reviews"</h1>
        <p class="lead">"A review is a sequence of charts and traces to go through together, with what was said and decided. Every chart and trace has a Pin button."</p>
        {current.is_empty().then(|| parts::empty("There are no reviews yet.", Some(("Find something to pin", "/".into()))))}
        {list(&current)}
        {actions.may_edit().then(|| view! {
            <form class="card inline" on:submit=begin>{parts::field("A new review's title", "title", "")}<button class="primary">"Begin a review"</button></form>
        })}
        {(!deleted.is_empty()).then(|| parts::folded(format!("Deleted: {}", deleted.len()), list(&deleted)))}
    }
    .into_any()
}

fn entry(actions: Actions, ReviewSummary { id, title, author, created, is_deleted, .. }: &ReviewSummary) -> AnyView {
    let (path, consequence) =
        (format!("/api/reviews/{id}"), "Its share links stop working. It can be restored from this page.");
    let (name, change) = match is_deleted {
        true => (
            parts::text(title),
            parts::button("Restore", move || actions.send(Call::with("POST", format!("{path}/restore"), &()))),
        ),
        false => {
            let removal =
                Removal { verb: "Delete", name: format!("\"{title}\""), consequence, path, can_be_undone: true };
            (
                parts::link(title, format!("/reviews/{id}")),
                actions.opener("Delete", move || Dialog::Confirm(removal.clone())),
            )
        }
    };
    view! {
        <div class="card toolbar">
            <div><h2>{name}</h2><p class="facts">{format!("Begun by {author} at {}", minute(created))}</p></div>
            {actions.may_edit().then_some(change)}
        </div>
    }
    .into_any()
}
