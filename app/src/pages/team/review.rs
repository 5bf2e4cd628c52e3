//! A review's page: its pins in order, with their notes, comments and decisions. Also the presentation mode, which
//! shows one pin at a time.

use super::pin_content;
use crate::{
    client::ApiRequest,
    components::{buttons, comments, html, stepper},
    route::{Route, SlideQuery},
    state::{AppState, Deletion, Dialog, EditRequest, EditTarget},
};
use domain::api::{
    people::{ShareTarget, UserRole},
    review::{CommentBody, Pin, PinOrder, Review, TextEdit, format_minute},
};
use leptos::prelude::*;

fn share_target(review: &Review) -> ShareTarget {
    ShareTarget::Review(review.heading.id.clone())
}

fn slide(review: &Review, slide: usize) -> String {
    Route::Review(review.heading.id.clone(), SlideQuery { slide }).href()
}

pub fn page(review: &Review) -> AnyView {
    let (state, heading, shared) = (AppState::get(), &review.heading, share_target(review));
    let title = EditRequest {
        parent: share_target(review),
        target: EditTarget::Title,
        original: TextEdit { text: heading.title.clone(), version: heading.version },
    };
    let changes = (
        buttons::open_dialog(state, "Rename", move || Dialog::Edit(title.clone())),
        buttons::open_dialog(state, "Share", move || Dialog::Share(shared.clone())),
    );
    let pinned = |(index, pin): (usize, &Pin)| {
        view! {
            <section class="pinned">
                <div class="toolbar">
                    <h2>{format!("{}. {}", index + 1, pin.title)}</h2>
                    {state.may_edit().then(|| controls(state, review, index))}
                </div>
                {body(review, index)}
            </section>
        }
    };
    let advice = "Nothing is pinned yet. Press Pin under a chart, on a trace or on a pair.";
    view! {
        <div class="heading">
            <div>
                <h1>{heading.title.clone()}</h1>
                <p class="facts">{format!("Begun by {} at {}", heading.author, format_minute(&heading.created))}</p>
            </div>
            <div class="actions">
                {state.may_edit().then_some(changes)}
                {html::download("button", "Minutes", format!("/api/reviews/{}/minutes.md", heading.id))}
                <a class="button primary" href=slide(review, 1) on:click=|_| set_fullscreen(true)>"Present"</a>
            </div>
        </div>
        {
            review
                .pins
                .is_empty()
                .then(|| html::empty_state(advice, state.may(UserRole::Viewer).then(|| ("See all runs", "/".into()))))
        }
        {review.pins.iter().enumerate().map(pinned).collect_view()}
        {html::section("Decisions and comments", "", conclusion(review))}
    }
    .into_any()
}

/// Slide `number` of the presentation, counted from 1. The slide after the last pin shows the decisions.
pub fn presentation(review: &Review, number: usize) -> AnyView {
    let (count, pin) = (review.pins.len() + 1, review.pins.get(number - 1));
    let number = number.min(count);

    view! {
        <div class="presenting stack">
            <div class="toolbar">
                <h1>{pin.map_or("Decisions".into(), |pin| pin.title.clone())}</h1>
                <div class="actions">
                    {stepper::numbered("Slides", number, count, |other| slide(review, other))}
                    <button data-key="f" on:click=|_| set_fullscreen(document().fullscreen_element().is_none())>
                        <kbd>"F"</kbd>
                        " Full screen"
                    </button>
                    <a class="button" data-key="Escape" href=slide(review, 0) on:click=|_| set_fullscreen(false)>
                        <kbd>"Esc"</kbd>
                        " Leave"
                    </a>
                </div>
            </div>
            {if pin.is_some() { body(review, number - 1) } else { conclusion(review) }}
        </div>
    }
    .into_any()
}

fn set_fullscreen(is_wanted: bool) {
    match (is_wanted, document().fullscreen_element(), document().document_element()) {
        (true, None, Some(page)) => drop(page.request_fullscreen()),
        (false, Some(_), _) => document().exit_fullscreen(),
        _ => {}
    }
}

fn body(review: &Review, index: usize) -> AnyView {
    let (pin, comment) =
        (&review.pins[index], review.comments.iter().filter(|comment| review.pin_of(comment) == Some(index)));
    let about = CommentBody { pin: Some(pin.id.clone()), ..CommentBody::default() };
    let source =
        AppState::get().may(UserRole::Viewer).then(|| html::link("The page as it is now", pin.address.clone()));
    view! {
        {(!pin.note.is_empty()).then(|| html::span("prose note", &pin.note))}
        <div class="exhibit">
            <div class="stack">{pin_content::view(pin)}</div>
            <div class="card stack">
                <p class="facts">
                    <span>{format!("As {} pinned it at {}", pin.author, format_minute(&pin.created))}</span>
                    {source}
                </p>
                {comments::thread(&share_target(review), comment, about)}
            </div>
        </div>
    }
    .into_any()
}

fn conclusion(review: &Review) -> AnyView {
    let on_pins = review.comments.iter().filter(|comment| comment.remark.is_decision).filter_map(|comment| {
        let index = review.pin_of(comment)?;
        Some(comments::comment_view(
            &share_target(review),
            comment,
            Some(html::link(format!("on pin {}", index + 1), slide(review, index + 1))),
        ))
    });
    let general = review.comments.iter().filter(|comment| review.pin_of(comment).is_none());
    html::div(
        "card stack",
        (
            html::div("comments", on_pins.collect_view()),
            comments::thread(&share_target(review), general, CommentBody::default()),
        ),
    )
}

fn controls(state: AppState, review: &Review, index: usize) -> AnyView {
    let (Pin { id, title, note, version, .. }, path) =
        (&review.pins[index], format!("/api{}", share_target(review).path()));
    let swap = |label, other: Option<usize>| {
        let mut order =
            PinOrder { pins: review.pins.iter().map(|pin| pin.id.clone()).collect(), version: review.heading.version };
        order.pins.swap(index, other.filter(|&other| other < review.pins.len())?);
        let path = format!("{path}/order");
        Some(html::button(label, move || state.send(ApiRequest::with("PUT", &path, &order))))
    };
    let edit_request = EditRequest {
        parent: share_target(review),
        target: EditTarget::Note(id.clone()),
        original: TextEdit { text: note.clone(), version: *version },
    };
    let consequence = "Its note goes with it. Comments and decisions on it stay in the review.";
    let deletion = Deletion {
        verb: "Unpin",
        name: format!("\"{title}\""),
        consequence,
        path: format!("{path}/pins/{id}?version={version}"),
        can_be_undone: false,
    };
    let moves = (swap("Move up", index.checked_sub(1)), swap("Move down", Some(index + 1)));
    let changes = (
        buttons::open_dialog(state, "Edit the note", move || Dialog::Edit(edit_request.clone())),
        buttons::open_dialog(state, "Unpin", move || Dialog::Confirm(deletion.clone())),
    );
    html::div("actions", (moves, changes))
}
