//! A thread of comments and decisions on a run, a trace, a step or a pin.

use super::{buttons, html};
use crate::{
    client::ApiRequest,
    dom::location,
    route::{RunRoute, StepFocus, Tab},
    state::{AppState, Deletion, Dialog, EditRequest, EditTarget},
};
use domain::{
    api::{
        people::{ShareTarget, UserRole},
        review::{Comment, CommentBody, TextEdit, format_minute},
    },
    trace::TraceId,
};
use leptos::{ev::SubmitEvent, prelude::*};
use serde::de::IgnoredAny;

/// The comments, and for an editor a form to add one. A new comment is attached to the same trace, step or pin as
/// `about`.
pub fn thread<'a>(target: &ShareTarget, comments: impl Iterator<Item = &'a Comment>, about: CommentBody) -> AnyView {
    let (state, all) =
        (AppState::get(), comments.map(|comment| comment_view(target, comment, None)).collect::<Vec<_>>());
    let nothing = (all.is_empty() && !state.may_edit()).then(|| html::span("quiet", "Nobody has commented."));
    html::div("stack", (html::div("comments", all), nothing, state.may_edit().then(|| form(state, target, about))))
}

/// One comment. `location` is a link to what it is about; without one, a comment on a trace links to that trace.
pub fn comment_view(
    target: &ShareTarget,
    Comment { id, remark, author, person, created, version }: &Comment,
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
    let is_author = state.may_edit() && state.user.read_value().person.as_ref().is_some_and(|user| user.id == *person);
    let edit_request = EditRequest {
        parent: target.clone(),
        target: EditTarget::Comment(id.clone()),
        original: TextEdit { text: remark.text.clone(), version: *version },
    };
    let path = format!("/api{}/comments/{}?version={version}", target.path(), location::percent_encode(id));
    let deletion = Deletion {
        verb: "Remove",
        name: "this comment".into(),
        consequence: "It cannot be brought back.",
        path,
        can_be_undone: false,
    };
    view! {
        <div class="comment" class:decision=remark.is_decision>
            <div class="facts tools">
                {remark.is_decision.then(|| html::span("tag right", "Decision"))}
                <strong>{author.clone()}</strong>
                <span>{format_minute(created)}{(*version > 0).then_some(", edited")}</span>
                {location.or(on_trace)}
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
    let key = [path.as_str(), about.trace.as_deref().or(about.pin.as_deref()).unwrap_or_default()].concat();
    let label = about.step.map_or("Add a comment".into(), |step| format!("Add a comment on step {step}"));
    let key = StoredValue::new(key);
    let draft = move || key.try_get_value().and_then(|key| state.drafts.read().get(&key).cloned()).unwrap_or_default();
    let save_draft = move |draft: CommentBody| drop(state.drafts.write().insert(key.get_value(), draft));
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        let (CommentBody { text, is_decision, .. }, key) = (untrack(draft), key.get_value());
        let call = ApiRequest::with("POST", &path, &CommentBody { text, is_decision, ..about.clone() });
        state.send_then(call, move |_: IgnoredAny| drop(state.drafts.write().remove(&key)));
    };
    let (on_input, on_toggle) = (
        move |event| save_draft(CommentBody { text: event_target_value(&event), ..untrack(draft) }),
        move |event| save_draft(CommentBody { is_decision: event_target_checked(&event), ..untrack(draft) }),
    );
    view! {
        <form class="remark" on:submit=submit>
            <label>
                {label}
                <textarea rows="2" required prop:value=move || draft().text on:input=on_input></textarea>
            </label>
            <div class="actions">
                <button disabled=move || state.is_busy()>"Comment"</button>
                <label class="check pick">
                    <input type="checkbox" prop:checked=move || draft().is_decision on:change=on_toggle />
                    "Record it as a decision"
                </label>
            </div>
        </form>
    }
    .into_any()
}
