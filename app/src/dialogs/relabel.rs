//! The dialog that renames, tags, archives or deletes a run.

use crate::{
    client::ApiRequest,
    components::{
        buttons,
        forms::{self, Form, Submission},
        html,
    },
    state::{AppState, Confirmation, Dialog},
};
use domain::{
    api::views::RunLabelsPatch,
    results::run::{Labels, Run},
};
use futures::FutureExt;
use leptos::prelude::*;
use serde::de::IgnoredAny;

pub fn view(state: AppState, id: &str, labels: Labels) -> AnyView {
    let (path, last_seen) = (format!("/api/runs/{id}"), StoredValue::new(labels.clone()));
    let consequence = "It stops if it is running, leaves every list, and its share links stop working. \
        It can be restored from Deleted.";
    let deletion =
        Confirmation::deletion("Delete", format!("\"{}\"", labels.name), consequence, path.clone()).with_undo();
    let archiving = RunLabelsPatch { archived: Some(!labels.archived), ..RunLabelsPatch::default() };
    let archiving = ApiRequest::with("PATCH", &path, &archiving);
    let archive = move || state.send_then(archiving.clone(), move |_: IgnoredAny| state.dialog.set(None));
    let form = Form::new(state, &path);
    let save = move |form: Submission| {
        let tags = form.get("tags").split(',').map(String::from).collect();
        let was = last_seen.try_get_value();
        let change = RunLabelsPatch { name: Some(form.get("name")), tags: Some(tags), archived: None, was };
        let (client, path) = (state.client.get_value(), path.clone());
        let saving = async move {
            let Err(error) = client.call::<IgnoredAny>(ApiRequest::with("PATCH", &path, &change)).await else {
                state.dialog.set(None);
                return Ok(());
            };
            // The conflict's message shows the other person's labels, so saving again may replace them.
            if error.status == 409
                && let Ok(run) = client.get::<Run>(&format!("{path}/progress")).await
            {
                last_seen.try_set_value(run.labels);
            }
            Err((if error.status == 400 && error.message.contains("tag") { "tags" } else { "name" }, error))
        };
        form.act(saving.boxed_local());
    };
    let actions = (
        forms::submit_button("primary", "Save"),
        html::button(if labels.archived { "Restore" } else { "Archive" }, archive),
        buttons::open_dialog(state, "Delete", move || Dialog::Confirm(deletion.clone())),
    );
    let body = (
        form.field("Name", "name").initial(&labels.name).view(),
        form.field("Tags, with commas between", "tags")
            .initial(&labels.tags.join(", "))
            .optional()
            .max_length(2000)
            .view(),
        html::div("actions", actions),
    );
    form.view("stack", body, save)
}
