//! The annotation queue that labelling and rating share: a named person goes through the cases, and answers each with a
//! button or a digit key.

use crate::{
    client::{ApiRequest, RequestBody},
    components::{answers, forms, html, stepper},
    route::{RunRoute, Tab},
    state::AppState,
};
use domain::api::labelling::{AnnotationCursor, AnnotationQueue};
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;
use serde::de::IgnoredAny;

/// Shows the current case, or first asks for the person's name.
///
/// `show` is given the case and the address of the first unfinished case, and returns the case's number and view.
/// `doing` and `done` name the activity, as in "rating" and "rated". `end` is the tab to offer when all cases are done.
pub fn view<T>(
    route: &RunRoute,
    AnnotationQueue { cases, labelled, current }: &AnnotationQueue<T>,
    (doing, done): (&str, &str),
    (label, end): (&'static str, Tab),
    show: impl Fn(&T, String) -> (usize, AnyView),
) -> AnyView {
    if route.cursor.labeller.trim().is_empty() {
        return name_form(route, doing);
    }
    let href = |case| RunRoute { cursor: AnnotationCursor { case, ..route.cursor.clone() }, ..route.clone() }.href();
    let Some((number, shown)) = current.as_ref().map(|current| show(current, href(0))) else {
        return html::empty_state(format!("You have {done} all {cases}."), Some((label, route.on(end).href())));
    };

    let progress = html::span("facts", format!("{} has {done} {labelled} of {cases}.", route.cursor.labeller));
    let stepper = stepper::numbered("Cases", number, *cases, href);
    (html::div("toolbar", (progress, stepper)), shown).into_any()
}

/// Shows the question, its options and `more` in one card, beside the model's reasoning (`written`) in another.
pub fn case_text(question: &str, options: &[String], more: AnyView, written: AnyView) -> AnyView {
    let asked = (html::paragraph("question", question.to_string()), answers::options(options, None), more);
    view! {
        <div class="pair">
            {html::div("card stack", asked)}
            <div class="card side"><h2>"The reasoning"</h2>{written}</div>
        </div>
    }
    .into_any()
}

/// The question that the annotator is asked, with a [`button`] for each answer.
pub fn question(asked: &'static str, advice: &'static str, answers: Vec<AnyView>) -> AnyView {
    view! {
        <div class="card stack">
            <h2>{asked}</h2>
            <p class="quiet">{advice}</p>
            <div class="actions answers">{answers}</div>
        </div>
    }
    .into_any()
}

/// An answer button, which PUTs the JSON `body` to `path` and then goes to `next_href`. The digit `key` also presses
/// it.
pub fn button(
    key: u8,
    label: &'static str,
    is_given: bool,
    (path, body): (String, Option<String>),
    next_href: String,
) -> AnyView {
    let (state, navigate) = (AppState::get(), use_navigate());
    let submit = move |_| {
        let (navigate, next_href) = (navigate.clone(), next_href.clone());
        let options = leptos_router::NavigateOptions { scroll: false, replace: true, ..Default::default() };
        let call = ApiRequest { method: "PUT", path: path.clone(), body: body.clone().map(RequestBody::Json) };
        state.send_then(call, move |_: IgnoredAny| navigate(&next_href, options));
    };
    view! {
        <button data-key=key.to_string() aria-pressed=is_given.to_string() on:click=submit>
            <kbd>{key.to_string()}</kbd>
            " "
            {label}
        </button>
    }
    .into_any()
}

fn name_form(route: &RunRoute, doing: &str) -> AnyView {
    let (navigate, route) = (use_navigate(), route.clone());
    let submit = move |event| {
        let cursor = AnnotationCursor { labeller: forms::read_submission(&event)("labeller").trim().into(), case: 0 };
        navigate(&RunRoute { cursor, ..route.clone() }.href(), Default::default());
    };
    let user = AppState::get().user.get_value();
    let name = user.person.filter(|_| user.is_shared).map(|person| person.name);
    view! {
        <form class="card labels" on:submit=submit>
            <label>
                "Your name"
                <input name="labeller" value=name required maxlength="80" />
                <small>"Use the same one to carry on later."</small>
            </label>
            <div class="actions"><button class="primary">{format!("Start {doing}")}</button></div>
        </form>
    }
    .into_any()
}
