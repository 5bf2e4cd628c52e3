//! The dialog that edits a title, a note or a comment. If somebody else saved a change first, it shows both texts, so
//! that neither is lost.

use crate::{
    client::{ApiRequest, Client},
    components::{forms, html},
    state::{AppState, EditRequest, EditTarget},
};
use domain::{
    api::{
        people::ShareTarget,
        review::{Comment, Review, TextEdit},
    },
    humanize::as_sentence,
};
use leptos::{prelude::*, task::spawn_local};
use serde::de::IgnoredAny;

pub fn view(state: AppState, EditRequest { parent, target, original }: EditRequest) -> AnyView {
    let (version, their_text) = (StoredValue::new(original.version), RwSignal::new(None));
    let (label, subpath) = match &target {
        EditTarget::Title => ("Title", "title".into()),
        EditTarget::Note(pin) => ("Note", format!("pins/{pin}")),
        EditTarget::Comment(id) => ("Comment", format!("comments/{id}")),
    };
    let submit = move |event| {
        let new = TextEdit { text: forms::read_submission(&event)("text"), version: version.get_value() };
        let (client, parent, target) = (state.client.get_value(), parent.clone(), target.clone());
        let call = ApiRequest::with("PUT", format!("/api{}/{subpath}", parent.path()), &new);
        spawn_local(async move {
            match client.call::<IgnoredAny>(call).await {
                Ok(_) => state.dialog.set(None),
                Err(error) => match fetch_latest(&client, &parent, target).await.filter(|_| error.status == 409) {
                    Some(latest) => {
                        drop((version.try_set_value(latest.version), their_text.try_set(Some(latest.text))))
                    }
                    None => state.last_error.set(Some(as_sentence(&error.message))),
                },
            }
            state.refresh.notify();
        });
    };
    let conflict = move |text: String| {
        let advice = "Somebody changed this while you were typing, so yours is not saved yet. Work theirs into it, \
            and save again. It now reads:";
        (html::span("problem", advice), html::verbatim(&text))
    };
    view! {
        <form class="stack" on:submit=submit>
            <label>{label}<textarea name="text" rows="5" prop:value=original.text></textarea></label>
            <div class="stack" aria-live="assertive">{move || their_text.get().map(conflict)}</div>
            <div class="actions"><button class="primary">"Save"</button></div>
        </form>
    }
    .into_any()
}

/// Fetches the text and version that the server holds.
async fn fetch_latest(client: &Client, parent: &ShareTarget, target: EditTarget) -> Option<TextEdit> {
    let (path, find_comment) = (format!("/api{}", parent.path()), |comments: Vec<Comment>, id| {
        comments.into_iter().find(|comment| comment.id == id)
    });
    let (text, version) = match (parent, target) {
        (ShareTarget::Run(_), EditTarget::Comment(id)) => {
            find_comment(client.get(&(path + "/comments")).await.ok()?, id)
                .map(|comment| (comment.remark.text, comment.version))?
        }
        (_, target) => match (client.get::<Review>(&path).await.ok()?, target) {
            (review, EditTarget::Title) => (review.heading.title, review.heading.version),
            (review, EditTarget::Note(id)) => {
                review.pins.into_iter().find(|pin| pin.id == id).map(|pin| (pin.note, pin.version))?
            }
            (review, EditTarget::Comment(id)) => {
                find_comment(review.comments, id).map(|comment| (comment.remark.text, comment.version))?
            }
        },
    };
    Some(TextEdit { text, version })
}
