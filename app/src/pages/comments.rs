//! Comments and decisions: a run's page of them, and the thread under a trace or a pin.

use crate::{
    actions::Actions,
    client::Call,
    dialogs::{Dialog, Editing, Removal, Target},
    parts,
    route::{At, Focus, Tab},
};
use domain::{
    api::{
        people::{ShareTarget, UserRole},
        review::{Comment, CommentBody, TextEdit, minute},
    },
    trace::TraceId,
};
use leptos::{ev::SubmitEvent, prelude::*};
use serde::de::IgnoredAny;

pub fn of_run(at: &At, comments: &[Comment]) -> AnyView {
    let lead = "On the whole run. To comment on a trace or one of its steps, open it.";
    let body = thread(&ShareTarget::Run(at.run.clone()), comments.iter(), CommentBody::default());
    parts::section("Comments", lead, parts::boxed("card", body))
}

/// With a form for another, about the same trace, step or pin as `about`.
pub fn thread<'a>(subject: &ShareTarget, comments: impl Iterator<Item = &'a Comment>, about: CommentBody) -> AnyView {
    let (actions, all) = (Actions::get(), comments.map(|comment| one(subject, comment, None)).collect::<Vec<_>>());
    let nothing = (all.is_empty() && !actions.may_edit()).then(|| parts::span("quiet", "Nobody has commented."));
    parts::boxed(
        "stack",
        (parts::boxed("comments", all), nothing, actions.may_edit().then(|| form(actions, subject, about))),
    )
}

/// `place` says what it is about, where that is not plain.
pub fn one(
    subject: &ShareTarget,
    Comment { id, remark, author, person, created, version }: &Comment,
    place: Option<AnyView>,
) -> AnyView {
    let actions = Actions::get();
    let on_trace = remark.trace.as_deref().and_then(TraceId::of_id).map(|place| {
        let (ShareTarget::Run(run) | ShareTarget::Review(run)) = subject;
        let at = At { focus: Focus { step: remark.step, ..Focus::default() }, ..At::new(run, Tab::Trace(place)) };
        let step = remark.step.map(|step| format!("step {step} of ")).unwrap_or_default();
        parts::link(format!("on {step}trace {}", place.id()), at.href())
    });
    let is_own = actions.may_edit() && actions.who.read_value().person.as_ref().is_some_and(|own| own.id == *person);
    let editing = Editing {
        subject: subject.clone(),
        target: Target::Comment(id.clone()),
        seen: TextEdit { text: remark.text.clone(), version: *version },
    };
    let path = format!("/api{}/comments/{}?version={version}", subject.path(), parts::encoded(id));
    let removal = Removal {
        verb: "Remove",
        name: "this comment".into(),
        consequence: "It cannot be brought back.",
        path,
        can_be_undone: false,
    };
    view! {
        <div class="comment" class:decision=remark.is_decision>
            <div class="facts tools">
                {remark.is_decision.then(|| parts::span("tag right", "Decision"))}
                <strong>{author.clone()}</strong>
                <span>{minute(created)}{(*version > 0).then_some(", edited")}</span>
                {place.or(on_trace)}
                {is_own.then(|| actions.opener("Edit", move || Dialog::Edit(editing.clone())))}
                {(is_own || actions.may(UserRole::Owner)).then(|| actions.opener("Remove", move || Dialog::Confirm(removal.clone())))}
            </div>
            <p class="prose">{remark.text.clone()}</p>
        </div>
    }
    .into_any()
}

fn form(actions: Actions, subject: &ShareTarget, about: CommentBody) -> AnyView {
    let path = format!("/api{}/comments", subject.path());
    let key = [path.as_str(), about.trace.as_deref().or(about.pin.as_deref()).unwrap_or_default()].concat();
    let label = about.step.map_or("Add a comment".into(), |step| format!("Add a comment on step {step}"));
    let key = StoredValue::new(key);
    let draft =
        move || key.try_get_value().and_then(|key| actions.drafts.read().get(&key).cloned()).unwrap_or_default();
    let keep = move |draft: CommentBody| drop(actions.drafts.write().insert(key.get_value(), draft));
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        let (CommentBody { text, is_decision, .. }, key) = (untrack(draft), key.get_value());
        let call = Call::with("POST", &path, &CommentBody { text, is_decision, ..about.clone() });
        actions.send_then(call, move |_: IgnoredAny| drop(actions.drafts.write().remove(&key)));
    };
    let (typed, ticked) = (
        move |event| keep(CommentBody { text: event_target_value(&event), ..untrack(draft) }),
        move |event| keep(CommentBody { is_decision: event_target_checked(&event), ..untrack(draft) }),
    );
    view! {
        <form class="remark" on:submit=submit>
            <label>{label}<textarea rows="2" required prop:value=move || draft().text on:input=typed></textarea></label>
            <div class="actions">
                <button disabled=move || actions.is_busy()>"Comment"</button>
                <label class="check pick"><input type="checkbox" prop:checked=move || draft().is_decision on:change=ticked />"Record it as a decision"</label>
            </div>
        </form>
    }
    .into_any()
}
