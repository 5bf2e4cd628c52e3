//! Rewords a title, a note or a comment. If somebody else got there first, it shows both texts and loses neither.

use crate::{
    actions::Actions,
    client::{Call, Client},
    parts,
};
use domain::api::{
    people::ShareTarget,
    review::{Comment, Review, TextEdit},
};
use leptos::{prelude::*, task::spawn_local};
use serde::de::IgnoredAny;

#[derive(Clone)]
pub struct Editing {
    pub subject: ShareTarget,
    pub target: Target,
    pub seen: TextEdit,
}

#[derive(Clone)]
pub enum Target {
    Title,
    Note(String),
    Comment(String),
}

pub fn view(actions: Actions, Editing { subject, target, seen }: Editing) -> AnyView {
    let (version, theirs) = (StoredValue::new(seen.version), RwSignal::new(None));
    let (label, rest) = match &target {
        Target::Title => ("Title", "title".into()),
        Target::Note(pin) => ("Note", format!("pins/{pin}")),
        Target::Comment(id) => ("Comment", format!("comments/{id}")),
    };
    let submit = move |event| {
        let new = TextEdit { text: parts::submitted(&event)("text"), version: version.get_value() };
        let (client, subject, target) = (actions.client.get_value(), subject.clone(), target.clone());
        let call = Call::with("PUT", format!("/api{}/{rest}", subject.path()), &new);
        spawn_local(async move {
            match client.call::<IgnoredAny>(call).await {
                Ok(_) => actions.dialog.set(None),
                Err(fault) => match current(&client, &subject, target).await.filter(|_| fault.status == 409) {
                    Some(now) => drop((version.try_set_value(now.version), theirs.try_set(Some(now.text)))),
                    None => actions.refusal.set(Some(parts::sentence(&fault.message))),
                },
            }
            actions.refresh.notify();
        });
    };
    let clash = move |text: String| {
        let advice = "Somebody changed this while you were typing, so yours is not saved yet. Work theirs into it, and save again. It now reads:";
        (parts::span("problem", advice), parts::verbatim(&text))
    };
    view! {
        <form class="stack" on:submit=submit>
            <label>{label}<textarea name="text" rows="5" prop:value=seen.text></textarea></label>
            <div class="stack" aria-live="assertive">{move || theirs.get().map(clash)}</div>
            <div class="actions"><button class="primary">"Save"</button></div>
        </form>
    }
    .into_any()
}

async fn current(client: &Client, subject: &ShareTarget, target: Target) -> Option<TextEdit> {
    let (path, said) =
        (format!("/api{}", subject.path()), |comments: Vec<Comment>, id| comments.into_iter().find(|own| own.id == id));
    let (text, version) = match (subject, target) {
        (ShareTarget::Run(_), Target::Comment(id)) => {
            said(client.get(&(path + "/comments")).await.ok()?, id).map(|own| (own.remark.text, own.version))?
        }
        (_, target) => match (client.get::<Review>(&path).await.ok()?, target) {
            (review, Target::Title) => (review.heading.title, review.heading.version),
            (review, Target::Note(id)) => {
                review.pins.into_iter().find(|pin| pin.id == id).map(|pin| (pin.note, pin.version))?
            }
            (review, Target::Comment(id)) => said(review.comments, id).map(|own| (own.remark.text, own.version))?,
        },
    };
    Some(TextEdit { text, version })
}
