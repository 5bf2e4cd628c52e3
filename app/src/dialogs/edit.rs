//! The dialog that edits a title, a note or a comment. If somebody else saved a change first, it shows both texts, so
//! that neither is lost.

use crate::{
    client::{ApiRequest, Client},
    components::{
        forms::{self, Form, Submission},
        html,
    },
    state::{AppState, EditRequest, EditTarget},
};
use domain::api::{
    people::ShareTarget,
    review::{Comment, Review, TextEdit},
};
use futures::FutureExt;
use leptos::prelude::*;
use serde::de::IgnoredAny;

const CONFLICT: &str =
    "somebody changed this while you were typing, so yours is not saved yet. Work theirs into it, and save again";

pub fn view(state: AppState, EditRequest { parent, target, original }: EditRequest) -> AnyView {
    let (label, subpath) = match &target {
        EditTarget::Title => ("Title", "title".into()),
        EditTarget::Note(pin) => ("Note", format!("pins/{pin}")),
        EditTarget::Comment(id) => ("Comment", format!("comments/{id}")),
    };
    let path = format!("/api{}/{subpath}", parent.path());
    let (form, version) = (Form::new(state, &path), StoredValue::new(original.version));
    // An unsent edit from earlier is shown beside the saved text, which may have changed since.
    let saved_text = RwSignal::new(form.has_draft().then(|| original.text.clone()));
    let submit = move |form: Submission| {
        let new = TextEdit { text: form.get("text"), version: version.get_value() };
        let (client, parent, target) = (state.client.get_value(), parent.clone(), target.clone());
        let call = ApiRequest::with("PUT", &path, &new);
        let saving = async move {
            let Err(mut error) = client.call::<IgnoredAny>(call).await else {
                state.dialog.set(None);
                return Ok(());
            };
            if error.status == 409
                && let Some(latest) = fetch_latest(&client, &parent, target).await
            {
                drop((version.try_set_value(latest.version), saved_text.try_set(Some(latest.text))));
                error.message = CONFLICT.into();
            }
            Err(("text", error))
        };
        form.act(saving.boxed_local());
    };
    let saved =
        move || saved_text.get().map(|text| (html::span("quiet", "The saved text now reads:"), html::verbatim(&text)));
    let field = form.field(label, "text").initial(&original.text).rows(5).optional().view();
    form.view("stack", (field, saved, html::div("actions", forms::submit_button("primary", "Save"))), submit)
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
