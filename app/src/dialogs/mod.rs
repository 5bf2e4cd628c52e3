//! The app's modal dialog, and the contents of each kind of [`Dialog`]. Start at [`view`].
//!
//! The `<dialog>` element is outside the page, so that reloading the page's data never discards what is being typed.

mod edit;
mod pin;
mod relabel;
mod role;
mod share;

use crate::{
    components::{buttons, html},
    state::{Afterwards, AppState, Confirmation, Dialog, FollowUp, Notice},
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
            Dialog::Relabel(run, labels) => {
                ("Rename, tag, archive or delete".into(), relabel::view(state, &run, labels))
            }
            Dialog::Role(person) => (format!("The role of {}", person.name), role::view(state, person)),
            Dialog::Confirm(action) => (format!("{} {}?", action.verb, action.name), confirm(state, action)),
            Dialog::Secret(title, purpose, text) => {
                (title, (html::span("quiet", purpose), secret_field(text)).into_any())
            }
        };
        let close = html::button("Close", move || state.dialog.set(None));
        let problem = move || {
            let failure = state.failure.get().filter(|failure| failure.field.is_none())?;
            Some(html::span("problem", as_sentence(&failure.error.message)))
        };
        Some(view! {
            <div class="toolbar"><h2 id="dialog-title">{title}</h2>{close}</div>
            {body}
            <div aria-live="assertive">{problem}</div>
        })
    };
    let on_close = move |_| {
        // The browser fires `close` asynchronously, so another dialog may have opened by now. The state is cleared only
        // if the element is still closed.
        if element.get_untracked().is_some_and(|element| !element.open()) {
            state.dialog.set(None);
            state.failure.set(None);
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

fn confirm(state: AppState, Confirmation { verb, name, consequence, call, afterwards }: Confirmation) -> AnyView {
    let act = move || {
        let undo =
            Notice { text: format!("Deleted {name}."), follow_up: FollowUp::Undo(format!("{}/restore", call.path)) };
        state.send_then(call.clone(), move |_: IgnoredAny| {
            state.dialog.set(None);
            state.notice.set((afterwards == Afterwards::OfferUndo).then_some(undo));
            if afterwards == Afterwards::SignedOut {
                state.drafts.clear();
                let _loading = window().location().replace("/");
            }
        });
    };
    (html::span("", consequence), html::div("actions danger", html::button(verb, act))).into_any()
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
                Err(error) => state.failure.set(Some(error.into())),
            }
        });
    });
    response
}
