//! A review's page: its pins in order, with their notes, comments and decisions. Also the presentation mode, which
//! shows one pin at a time.

use super::{meeting::Meeting, pin_content};
use crate::{
    client::ApiRequest,
    components::{buttons, comments, html, stepper},
    route::{Route, SlideQuery, StepFocus},
    state::{AppState, Confirmation, Dialog, EditRequest, EditTarget},
};
use domain::api::{
    people::{ShareTarget, UserRole},
    review::{CommentBody, LiveReview, Pin, PinOrder, Review, TextEdit, format_minute},
};
use leptos::prelude::*;
use leptos_router::NavigateOptions;
use serde::{Deserialize, Serialize};

fn share_target(review: &Review) -> ShareTarget {
    ShareTarget::Review(review.heading.id.clone())
}

/// The name of the last slide, which shows the decisions, in place of a pin's id.
const DECISIONS: &str = "decisions";

/// A review, and the part of it that the address selects.
#[derive(Clone, Serialize, Deserialize)]
pub struct ReviewData {
    pub review: Review,
    pub live: LiveReview,
    pub slide: SlideQuery,
    pub focus: StepFocus,
}

/// The address of slide `number`, counted from 1. It names the slide's pin, so that it survives a change of order.
fn slide(review: &Review, number: usize) -> String {
    let pin = review.pins.get(number - 1);
    let query = SlideQuery { slide: number, pin: pin.map_or(DECISIONS, |pin| &pin.id).into(), follow: false };
    Route::Review(review.heading.id.clone(), query, pin.map(pin_content::pinned_focus).unwrap_or_default()).href()
}

pub fn page(data: &ReviewData) -> AnyView {
    let meeting = Meeting::showing(&data.review.heading.id, &data.live);
    if data.slide.slide == 0 { overview(data, meeting) } else { presentation(data, meeting) }
}

/// A button that opens slide `number`. If the user is an editor, others can then follow them.
fn present_button(review: &Review, meeting: Meeting, number: usize, label: &'static str) -> AnyView {
    let (id, href) = (review.heading.id.clone(), slide(review, number));
    html::button(label, move || {
        meeting.present(&id, &href);
        set_fullscreen(true);
    })
}

fn overview(data @ ReviewData { review, .. }: &ReviewData, meeting: Meeting) -> AnyView {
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
                {body(data, index)}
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
                {html::div("main-action", present_button(review, meeting, 1, "Present"))}
                {meeting.status()}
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

/// One slide of the presentation. The slide after the last pin shows the decisions.
fn presentation(data @ ReviewData { review, slide: query, .. }: &ReviewData, meeting: Meeting) -> AnyView {
    let (state, count) = (AppState::get(), review.pins.len() + 1);
    let named = review.pins.iter().map(|pin| &*pin.id).chain([DECISIONS]).position(|id| id == query.pin);
    let number = named.map_or(query.slide.min(count), |index| index + 1);
    let (pin, href) = (review.pins.get(number - 1), slide(review, number));
    if named.is_none() && !query.follow {
        let options = || NavigateOptions { replace: true, scroll: false, ..NavigateOptions::default() };
        Effect::new(move || state.go_with(&href, options()));
    }
    let take_over = state.may_edit().then(|| {
        let button = present_button(review, meeting, number, "Present from here");
        view! { <div hidden=move || meeting.is_leading()>{button}</div> }
    });
    view! {
        <div class="presenting stack">
            <div class="toolbar">
                <h1>{pin.map_or("Decisions".into(), |pin| pin.title.clone())}</h1>
                <div class="actions">
                    {meeting.status()}
                    {take_over}
                    {stepper::from_the_top("Slides", number, count, |other| slide(review, other))}
                    <button data-key="f" on:click=|_| set_fullscreen(document().fullscreen_element().is_none())>
                        <kbd>"F"</kbd>
                        " Full screen"
                    </button>
                    <a class="button" data-key="Escape" href=share_target(review).path() on:click=|_| set_fullscreen(false)>
                        <kbd>"Esc"</kbd>
                        " Leave"
                    </a>
                </div>
            </div>
            {if pin.is_some() { body(data, number - 1) } else { conclusion(review) }}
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

fn body(data @ ReviewData { review, .. }: &ReviewData, index: usize) -> AnyView {
    let (pin, comment) =
        (&review.pins[index], review.comments.iter().filter(|comment| review.pin_of(comment) == Some(index)));
    let about = CommentBody { pin: Some(pin.id.clone()), ..CommentBody::default() };
    let source =
        AppState::get().may(UserRole::Viewer).then(|| html::link("The page as it is now", pin.address.clone()));
    let focus = if data.slide.pin == pin.id { data.focus.clone() } else { pin_content::pinned_focus(pin) };
    let place = (review.heading.id.clone(), SlideQuery { slide: data.slide.slide, pin: pin.id.clone(), follow: false });
    view! {
        {(!pin.note.is_empty()).then(|| html::span("prose note", &pin.note))}
        <div class="exhibit">
            <div class="stack">{pin_content::view(pin, place, focus)}</div>
            <div class="card stack">
                {pin_content::findings(pin)}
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
            Some(html::link(format!("on pin {}, {}", index + 1, review.pins[index].title), slide(review, index + 1))),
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
    let deletion = Confirmation::deletion(
        "Unpin",
        format!("\"{title}\""),
        consequence,
        format!("{path}/pins/{id}?version={version}"),
    );
    let moves = (swap("Move up", index.checked_sub(1)), swap("Move down", Some(index + 1)));
    let changes = (
        buttons::open_dialog(state, "Edit the note", move || Dialog::Edit(edit_request.clone())),
        buttons::open_dialog(state, "Unpin", move || Dialog::Confirm(deletion.clone())),
    );
    html::div("actions", (moves, changes))
}
