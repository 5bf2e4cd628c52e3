//! The annotation queue that labelling and rating share: a named person goes through the cases, and answers each with a
//! button or a digit key.

use crate::{
    client::ApiRequest,
    components::{
        answers, buttons,
        forms::{self, Form, Submission},
        html, markup, stepper,
    },
    dom::location,
    route::{RunRoute, Tab},
    state::AppState,
};
use domain::api::labelling::{AnnotationCursor, AnnotationQueue};
use leptos::prelude::*;
use leptos_router::NavigateOptions;
use serde::de::IgnoredAny;

/// Shows the current case, or first asks for the person's name.
///
/// `show` returns a case's number and its view. `doing` and `done` name the activity, as in "rating" and "rated". `end`
/// is the tab to offer when all cases are done.
pub fn view<T>(
    route: &RunRoute,
    AnnotationQueue { cases, labelled, current }: &AnnotationQueue<T>,
    (doing, done): (&str, &str),
    (label, end): (&'static str, Tab),
    show: impl Fn(&T) -> (usize, AnyView),
) -> AnyView {
    if route.cursor.labeller.trim().is_empty() {
        return name_form(route, doing);
    }
    let href = |case| cursor_href(route, case, 0);
    let Some((number, shown)) = current.as_ref().map(show) else {
        let (message, skipped) = match cases.saturating_sub(*labelled) {
            0 => (format!("You have {done} all {cases}."), None),
            left => (
                format!("That was the last case. You skipped {left}."),
                Some(html::link_button("Go to the first one skipped", href(0))),
            ),
        };
        let back = view! { <a class="button" rel="prev" href=href(*cases)>"← Back to the last case"</a> };
        let actions = html::div("actions", (back, skipped, html::link_button(label, route.on(end).href())));
        return html::div("empty", (html::paragraph("", message), actions));
    };

    let progress = html::span("facts", format!("{} has {done} {labelled} of {cases}.", route.cursor.labeller));
    let stepper = stepper::numbered("Cases", number, *cases, href);
    (html::div("toolbar", (progress, html::div("actions", (buttons::raw_text(), stepper)))), shown).into_any()
}

fn cursor_href(route: &RunRoute, case: usize, after: usize) -> String {
    RunRoute { cursor: AnnotationCursor { case, after, ..route.cursor.clone() }, ..route.clone() }.href()
}

/// Shows the question, its options and `more` in one card, beside the model's reasoning (`written`) in another.
pub fn case_text(question: &str, options: &[String], more: AnyView, written: AnyView) -> AnyView {
    let asked = (markup::view("question", question, &[]), answers::options(options, None), more);
    view! {
        <div class="pair">
            {html::div("card stack", asked)}
            <div class="card side"><h2>"The reasoning"</h2>{written}</div>
        </div>
    }
    .into_any()
}

/// One answer that an annotator can give.
pub struct Answer {
    pub label: &'static str,
    pub is_given: bool,
    /// The request that stores the answer.
    pub call: ApiRequest,
}

/// The question about case `number`, with a button for each answer. The digit keys press them, from 1. `removal` is the
/// request that removes the answer that was given.
pub fn question(
    route: &RunRoute,
    number: usize,
    [asked, advice]: [&str; 2],
    answers: Vec<Answer>,
    removal: ApiRequest,
) -> AnyView {
    let state = AppState::get();
    let stay = cursor_href(route, number, 0);
    let remove = answers.iter().any(|answer| answer.is_given).then(|| {
        let options = || NavigateOptions { scroll: false, replace: true, ..Default::default() };
        html::button("Remove my answer", move || {
            let stay = stay.clone();
            state.send_then(removal.clone(), move |_: IgnoredAny| state.go_with(&stay, options()));
        })
    });
    let button = |(key, Answer { label, is_given, call }): (u8, Answer)| {
        let (here, next) = (cursor_href(route, number, 0), cursor_href(route, 0, number));
        let submit = move |_| {
            // The history entry must name this case, so that Back returns to it and not to the next unanswered one.
            let _named =
                window().history().map(|history| history.replace_state_with_url(&Default::default(), "", Some(&here)));
            let (origin, next) = (location::current_href(), next.clone());
            state.send_then(call.clone(), move |_: IgnoredAny| {
                if location::current_href() == origin {
                    state.go_with(&next, NavigateOptions { scroll: false, ..Default::default() });
                }
            });
        };
        view! {
            <button data-key=key.to_string() aria-pressed=is_given.to_string() on:click=submit>
                <kbd>{key.to_string()}</kbd>
                " "
                {label}
            </button>
        }
    };
    view! {
        <div class="card stack">
            <h2>{asked.to_string()}</h2>
            <p class="quiet">{advice.to_string()}</p>
            <div class="actions answers">{(1..).zip(answers).map(button).collect_view()}{remove}</div>
        </div>
    }
    .into_any()
}

fn name_form(route: &RunRoute, doing: &str) -> AnyView {
    let (state, route) = (AppState::get(), route.clone());
    let submit = move |form: Submission| {
        let cursor = AnnotationCursor { labeller: form.get("labeller").trim().into(), ..AnnotationCursor::default() };
        state.go(&RunRoute { cursor, ..route.clone() }.href());
    };
    let (user, form) = (state.user.get_value(), Form::new(state, "annotator"));
    let name = user.person.filter(|_| user.is_shared).map(|person| person.name).unwrap_or_default();
    let field =
        form.field("Your name", "labeller").initial(&name).max_length(80).help("Use the same one to carry on later.");
    form.view(
        "card labels",
        (field.view(), html::div("actions", forms::submit_button("primary", format!("Start {doing}")))),
        submit,
    )
}
