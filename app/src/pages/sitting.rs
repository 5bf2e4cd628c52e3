//! What labelling and rating share: a named person goes through a queue, and answers by button or by digit.

use crate::{
    actions::Actions,
    client::{Body, Call},
    parts::{self, reasoning, stepper},
    route::{At, Tab},
};
use domain::api::labelling::{AnnotationCursor, AnnotationQueue};
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;
use serde::de::IgnoredAny;

/// Takes a person through a queue. `show` gives a case's number and view, from the address of the first that is left.
pub fn view<T>(
    at: &At,
    AnnotationQueue { cases, labelled, current }: &AnnotationQueue<T>,
    (doing, done): (&str, &str),
    (words, end): (&'static str, Tab),
    show: impl Fn(&T, String) -> (usize, AnyView),
) -> AnyView {
    if at.sitting.labeller.trim().is_empty() {
        return name_form(at, doing);
    }
    let href = |case| At { sitting: AnnotationCursor { case, ..at.sitting.clone() }, ..at.clone() }.href();
    let Some((number, shown)) = current.as_ref().map(|current| show(current, href(0))) else {
        return parts::empty(format!("You have {done} all {cases}."), Some((words, at.on(end).href())));
    };

    let progress = parts::span("facts", format!("{} has {done} {labelled} of {cases}.", at.sitting.labeller));
    let stepper = stepper::numbered("Cases", number, *cases, href);
    (parts::boxed("toolbar", (progress, stepper)), shown).into_any()
}

/// A question with one more line about it, beside the reasoning.
pub fn material(question: &str, options: &[String], more: AnyView, written: AnyView) -> AnyView {
    let asked = (parts::paragraph("question", question.to_string()), reasoning::options(options, None), more);
    view! {
        <div class="pair">
            {parts::boxed("card stack", asked)}
            <div class="card side"><h2>"The reasoning"</h2>{written}</div>
        </div>
    }
    .into_any()
}

/// What the person is asked, with a [`button`] for each answer.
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

/// Puts a body of JSON at a path, and goes on. Its digit presses it too.
pub fn button(
    key: u8,
    words: &'static str,
    is_given: bool,
    (path, body): (String, Option<String>),
    onward: String,
) -> AnyView {
    let (actions, navigate) = (Actions::get(), use_navigate());
    let give = move |_| {
        let (navigate, onward) = (navigate.clone(), onward.clone());
        let stay = leptos_router::NavigateOptions { scroll: false, replace: true, ..Default::default() };
        let call = Call { method: "PUT", path: path.clone(), body: body.clone().map(Body::Json) };
        actions.send_then(call, move |_: IgnoredAny| navigate(&onward, stay));
    };
    view! { <button data-key=key.to_string() aria-pressed=is_given.to_string() on:click=give><kbd>{key.to_string()}</kbd>" "{words}</button> }
        .into_any()
}

fn name_form(at: &At, doing: &str) -> AnyView {
    let (navigate, at) = (use_navigate(), at.clone());
    let submit = move |event| {
        let sitting = AnnotationCursor { labeller: parts::submitted(&event)("labeller").trim().into(), case: 0 };
        navigate(&At { sitting, ..at.clone() }.href(), Default::default());
    };
    let who = Actions::get().who.get_value();
    let name = who.person.filter(|_| who.is_shared).map(|person| person.name);
    view! {
        <form class="card labels" on:submit=submit>
            <label>"Your name"<input name="labeller" value=name required maxlength="80" /><small>"Use the same one to carry on later."</small></label>
            <div class="actions"><button class="primary">{format!("Start {doing}")}</button></div>
        </form>
    }
    .into_any()
}
