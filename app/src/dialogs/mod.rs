//! The app's modal dialog, and the contents of each kind of [`Dialog`]. Start at [`view`].
//!
//! The `<dialog>` element is outside the page, so that reloading the page's data never discards what is being typed.

mod edit;
mod pin;
mod share;

use crate::{
    client::ApiRequest,
    components::{buttons, html},
    state::{AppState, Deletion, Dialog, FollowUp, Notice},
};
use domain::humanize::as_sentence;
use leptos::{prelude::*, task::spawn_local};
use serde::de::{DeserializeOwned, IgnoredAny};

pub fn view(state: AppState) -> AnyView {
    let element = NodeRef::<leptos::html::Dialog>::new();
    Effect::new(move || match (element.get(), state.dialog.read().is_some()) {
        (Some(element), true) => drop(element.show_modal()),
        (element, _) => element.iter().for_each(|element| element.close()),
    });
    let contents = move || {
        let (title, body) = match state.dialog.get()? {
            Dialog::Pin(request) => ("Pin to a review".into(), pin::view(state, request)),
            Dialog::Share(target) => ("Share".into(), share::view(state, target)),
            Dialog::Export(run) => ("Export".into(), exports(&run)),
            Dialog::Edit(edit_request) => ("Edit".into(), edit::view(state, edit_request)),
            Dialog::Confirm(deletion) => (format!("{} {}?", deletion.verb, deletion.name), confirm(state, deletion)),
            Dialog::Secret(title, purpose, text) => {
                (title, (html::span("quiet", purpose), secret_field(text)).into_any())
            }
        };
        let close = html::button("Close", move || state.dialog.set(None));
        Some(view! {
            <div class="toolbar"><h2 id="dialog-title">{title}</h2>{close}</div>
            {body}
            <div aria-live="assertive">{move || state.last_error.get().map(|text| html::span("problem", text))}</div>
        })
    };
    let on_close = move |_| {
        // The browser fires `close` asynchronously, so another dialog may have opened by now. The state is cleared only
        // if the element is still closed.
        if element.get_untracked().is_some_and(|element| !element.open()) {
            state.dialog.set(None);
            state.last_error.set(None);
        }
    };
    view! {
        <dialog node_ref=element aria-labelledby="dialog-title" on:close=on_close>
            <div class="stack">{contents}</div>
        </dialog>
    }
    .into_any()
}

fn exports(run: &str) -> AnyView {
    let export = |(format, name, description): (&str, &'static str, &'static str)| {
        view! {
            <a href=format!("/api/runs/{run}/export?format={format}") download="">{name}<small>{description}</small></a>
        }
    };
    let formats = [
        ("html", "HTML", "These pages in one file, which opens offline"),
        ("jsonl", "JSON Lines", "Every trace, with all its evidence"),
        ("csv", "CSV", "A row for each trace"),
        ("parquet", "Parquet", "The same, for pandas"),
        ("bundle", "Bundle", "The whole run, for another installation"),
    ];
    html::div("stack formats", formats.map(export))
}

fn confirm(state: AppState, Deletion { verb, name, consequence, path, can_be_undone }: Deletion) -> AnyView {
    let remove = move || {
        let notice = can_be_undone
            .then(|| Notice { text: format!("Deleted {name}."), follow_up: FollowUp::Undo(format!("{path}/restore")) });
        state.send_then(ApiRequest::with("DELETE", &path, &()), move |_: IgnoredAny| {
            state.dialog.set(None);
            state.notice.set(notice);
        });
    };
    (html::span("", consequence), html::div("actions danger", html::button(verb, remove))).into_any()
}

/// A secret that is shown only once, with a button to copy it.
fn secret_field(text: String) -> AnyView {
    let field = view! { <label>"Copy it now; it is not shown again"<input readonly value=text.clone() /></label> };
    (field, html::div("actions", buttons::copy("Copy", "Copied", move || text.clone()))).into_any()
}

/// Fetches an API path into a signal, and fetches it again whenever `state.refresh` fires, as it does after each action
/// by the user.
fn fetch_into_signal<T: DeserializeOwned + Send + Sync + 'static>(
    state: AppState,
    path: String,
) -> RwSignal<Option<T>> {
    let response = RwSignal::new(None);
    Effect::new(move || {
        state.refresh.track();
        let (client, path) = (state.client.get_value(), path.clone());
        spawn_local(async move {
            match client.get(&path).await {
                Ok(value) => drop(response.try_set(Some(value))),
                Err(error) => state.last_error.set(Some(as_sentence(&error.message))),
            }
        });
    });
    response
}
