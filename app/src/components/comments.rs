//! A thread of comments and decisions on a run, a trace, a step or a pin.

use super::{
    buttons,
    forms::{self, Form},
    html,
};
use crate::{
    client::ApiRequest,
    dom::location,
    route::{RunRoute, StepFocus, Tab},
    state::{AppState, Confirmation, Dialog, EditRequest, EditTarget},
};
use domain::{
    api::{
        people::{ShareTarget, UserRole},
        review::{Comment, CommentBody, TextEdit, format_minute},
    },
    trace::TraceId,
};
use leptos::prelude::*;
use serde::de::IgnoredAny;

/// The comments, and for anyone who is signed in a form to add one. A new comment is attached to the same trace, step
/// or pin as `about`.
pub fn thread<'a>(target: &ShareTarget, comments: impl Iterator<Item = &'a Comment>, about: CommentBody) -> AnyView {
    let (state, all) =
        (AppState::get(), comments.map(|comment| comment_view(target, comment, None)).collect::<Vec<_>>());
    let nothing =
        (all.is_empty() && !state.may(UserRole::Viewer)).then(|| html::span("quiet", "Nobody has commented."));
    html::div(
        "stack",
        (html::div("comments", all), nothing, state.may(UserRole::Viewer).then(|| form(state, target, about))),
    )
}

/// One comment. `location` is a link to what it is about; without one, a comment on a trace links to that trace.
pub fn comment_view(
    target: &ShareTarget,
    Comment { id, remark, author, person, created, version, removed_pin }: &Comment,
    location: Option<AnyView>,
) -> AnyView {
    let state = AppState::get();
    let on_trace = remark.trace.as_deref().and_then(TraceId::parse).map(|trace_id| {
        let (ShareTarget::Run(run) | ShareTarget::Review(run)) = target;
        let route = RunRoute {
            focus: StepFocus { step: remark.step, ..StepFocus::default() },
            ..RunRoute::new(run, Tab::Trace(trace_id))
        };
        let step = remark.step.map(|step| format!("step {step} of ")).unwrap_or_default();
        html::link(format!("on {step}trace {}", trace_id.id()), route.href())
    });
    let is_author = state.user.read_value().person.as_ref().is_some_and(|user| user.id == *person);
    let edit_request = EditRequest {
        parent: target.clone(),
        target: EditTarget::Comment(id.clone()),
        original: TextEdit { text: remark.text.clone(), version: *version },
    };
    let path = format!("/api{}/comments/{}?version={version}", target.path(), location::percent_encode(id));
    let deletion = Confirmation::deletion("Remove", "this comment".into(), "It cannot be brought back.", path);
    let on_removed_pin = removed_pin.as_ref().map(|title| html::text(format!("on \"{title}\", since unpinned")));
    view! {
        <div class="comment" class:decision=remark.is_decision>
            <div class="facts tools">
                {remark.is_decision.then(|| html::span("tag right", "Decision"))}
                <strong>{author.clone()}</strong>
                <span>{format_minute(created)}{(*version > 0).then_some(", edited")}</span>
                {location.or(on_trace).or(on_removed_pin)}
                {is_author.then(|| buttons::open_dialog(state, "Edit", move || Dialog::Edit(edit_request.clone())))}
                {
                    (is_author || state.may(UserRole::Owner))
                        .then(|| buttons::open_dialog(state, "Remove", move || Dialog::Confirm(deletion.clone())))
                }
            </div>
            <p class="prose">{remark.text.clone()}</p>
        </div>
    }
    .into_any()
}

fn form(state: AppState, target: &ShareTarget, about: CommentBody) -> AnyView {
    let path = format!("/api{}/comments", target.path());
    let key = format!("{path}/{}", about.trace.as_deref().or(about.pin.as_deref()).unwrap_or_default());
    let label = about.step.map_or("Add a comment".into(), |step| format!("Add a comment on step {step}"));
    let form = Form::new(state, &key).continued();
    let decision = state.may_edit().then(|| form.checkbox("Record it as a decision", "decision"));
    let body = (
        form.field(label, "text").rows(2).view(),
        html::div("actions", (forms::submit_button("", "Comment"), decision)),
    );
    form.view("remark", body, move |form| {
        let remark =
            CommentBody { text: form.get("text"), is_decision: !form.get("decision").is_empty(), ..about.clone() };
        form.send("text", ApiRequest::with("POST", &path, &remark), |_: IgnoredAny| ());
    })
}
