//! Review: its pins in order with their notes, comments and decisions; and the same one pin at a time, for a projector.

use super::{comments, exhibit};
use crate::{
    actions::Actions,
    client::Call,
    dialogs::{Dialog, Editing, Removal, Target},
    parts::{self, stepper},
    route::{Route, Slide},
};
use domain::api::{
    people::{ShareTarget, UserRole},
    review::{CommentBody, Pin, PinOrder, Review, TextEdit, minute},
};
use leptos::prelude::*;

fn subject(review: &Review) -> ShareTarget {
    ShareTarget::Review(review.heading.id.clone())
}

fn slide(review: &Review, slide: usize) -> String {
    Route::Review(review.heading.id.clone(), Slide { slide }).href()
}

pub fn page(review: &Review) -> AnyView {
    let (actions, heading, shared) = (Actions::get(), &review.heading, subject(review));
    let title = Editing {
        subject: subject(review),
        target: Target::Title,
        seen: TextEdit { text: heading.title.clone(), version: heading.version },
    };
    let changes = (
        actions.opener("Rename", move || Dialog::Edit(title.clone())),
        actions.opener("Share", move || Dialog::Share(shared.clone())),
    );
    let pinned = |(index, pin): (usize, &Pin)| {
        view! {
            <section class="pinned">
                <div class="toolbar"><h2>{format!("{}. {}", index + 1, pin.title)}</h2>{actions.may_edit().then(|| controls(actions, review, index))}</div>
                {body(review, index)}
            </section>
        }
    };
    let advice = "Nothing is pinned yet. Press Pin under a chart, on a trace or on a pair.";
    view! {
        <div class="heading">
            <div><h1>{heading.title.clone()}</h1><p class="facts">{format!("Begun by {} at {}", heading.author, minute(&heading.created))}</p></div>
            <div class="actions">
                {actions.may_edit().then_some(changes)}
                {parts::download("button", "Minutes", format!("/api/reviews/{}/minutes.md", heading.id))}
                <a class="button primary" href=slide(review, 1) on:click=|_| fill_screen(true)>"Present"</a>
            </div>
        </div>
        {review.pins.is_empty().then(|| parts::empty(advice, actions.may(UserRole::Viewer).then(|| ("See all runs", "/".into()))))}
        {review.pins.iter().enumerate().map(pinned).collect_view()}
        {parts::section("Decisions and comments", "", conclusion(review))}
    }
    .into_any()
}

/// After the last pin come the decisions.
pub fn presented(review: &Review, number: usize) -> AnyView {
    let (count, pin) = (review.pins.len() + 1, review.pins.get(number - 1));
    let number = number.min(count);

    view! {
        <div class="presenting stack">
            <div class="toolbar">
                <h1>{pin.map_or("Decisions".into(), |pin| pin.title.clone())}</h1>
                <div class="actions">
                    {stepper::numbered("Slides", number, count, |other| slide(review, other))}
                    <button data-key="f" on:click=|_| fill_screen(document().fullscreen_element().is_none())><kbd>"F"</kbd>" Full screen"</button>
                    <a class="button" data-key="Escape" href=slide(review, 0) on:click=|_| fill_screen(false)><kbd>"Esc"</kbd>" Leave"</a>
                </div>
            </div>
            {if pin.is_some() { body(review, number - 1) } else { conclusion(review) }}
        </div>
    }
    .into_any()
}

fn fill_screen(is_wanted: bool) {
    match (is_wanted, document().fullscreen_element(), document().document_element()) {
        (true, None, Some(page)) => drop(page.request_fullscreen()),
        (false, Some(_), _) => document().exit_fullscreen(),
        _ => {}
    }
}

fn body(review: &Review, index: usize) -> AnyView {
    let (pin, own) = (&review.pins[index], review.comments.iter().filter(|own| review.pin_of(own) == Some(index)));
    let about = CommentBody { pin: Some(pin.id.clone()), ..CommentBody::default() };
    let source =
        Actions::get().may(UserRole::Viewer).then(|| parts::link("The page as it is now", pin.address.clone()));
    view! {
        {(!pin.note.is_empty()).then(|| parts::span("prose note", &pin.note))}
        <div class="exhibit">
            <div class="stack">{exhibit::view(pin)}</div>
            <div class="card stack">
                <p class="facts"><span>{format!("As {} pinned it at {}", pin.author, minute(&pin.created))}</span>{source}</p>
                {comments::thread(&subject(review), own, about)}
            </div>
        </div>
    }
    .into_any()
}

fn conclusion(review: &Review) -> AnyView {
    let on_pins = review.comments.iter().filter(|own| own.remark.is_decision).filter_map(|own| {
        let index = review.pin_of(own)?;
        Some(comments::one(
            &subject(review),
            own,
            Some(parts::link(format!("on pin {}", index + 1), slide(review, index + 1))),
        ))
    });
    let general = review.comments.iter().filter(|own| review.pin_of(own).is_none());
    parts::boxed(
        "card stack",
        (
            parts::boxed("comments", on_pins.collect_view()),
            comments::thread(&subject(review), general, CommentBody::default()),
        ),
    )
}

fn controls(actions: Actions, review: &Review, index: usize) -> AnyView {
    let (Pin { id, title, note, version, .. }, path) = (&review.pins[index], format!("/api{}", subject(review).path()));
    let swap = |label, other: Option<usize>| {
        let mut order =
            PinOrder { pins: review.pins.iter().map(|pin| pin.id.clone()).collect(), version: review.heading.version };
        order.pins.swap(index, other.filter(|&other| other < review.pins.len())?);
        let path = format!("{path}/order");
        Some(parts::button(label, move || actions.send(Call::with("PUT", &path, &order))))
    };
    let editing = Editing {
        subject: subject(review),
        target: Target::Note(id.clone()),
        seen: TextEdit { text: note.clone(), version: *version },
    };
    let consequence = "Its note goes with it. Comments and decisions on it stay in the review.";
    let removal = Removal {
        verb: "Unpin",
        name: format!("\"{title}\""),
        consequence,
        path: format!("{path}/pins/{id}?version={version}"),
        can_be_undone: false,
    };
    let moves = (swap("Move up", index.checked_sub(1)), swap("Move down", Some(index + 1)));
    let changes = (
        actions.opener("Edit the note", move || Dialog::Edit(editing.clone())),
        actions.opener("Unpin", move || Dialog::Confirm(removal.clone())),
    );
    parts::boxed("actions", (moves, changes))
}
