//! The one modal dialog. It lies outside the page, so that a refresh never takes what is being typed into it.

mod edit;
mod pin;
mod share;

pub use edit::{Editing, Target};

use crate::{
    actions::{Actions, Next, Notice},
    client::Call,
    parts,
};
use domain::api::{people::ShareTarget, review::PinRequest};
use leptos::{html, prelude::*, task::spawn_local};
use serde::de::{DeserializeOwned, IgnoredAny};

#[derive(Clone)]
pub enum Dialog {
    Pin(PinRequest),
    Share(ShareTarget),
    Export(String),
    Edit(Editing),
    Confirm(Removal),
    /// Its title, what it is for, and the secret.
    Secret(String, &'static str, String),
}

#[derive(Clone)]
pub struct Removal {
    pub verb: &'static str,
    pub name: String,
    pub consequence: &'static str,
    /// For a DELETE.
    pub path: String,
    pub can_be_undone: bool,
}

pub fn view(actions: Actions) -> AnyView {
    let element = NodeRef::<html::Dialog>::new();
    Effect::new(move || match (element.get(), actions.dialog.read().is_some()) {
        (Some(element), true) => drop(element.show_modal()),
        (element, _) => element.iter().for_each(|element| element.close()),
    });
    let shown = move || {
        let (title, body) = match actions.dialog.get()? {
            Dialog::Pin(pinning) => ("Pin to a review".into(), pin::view(actions, pinning)),
            Dialog::Share(subject) => ("Share".into(), share::view(actions, subject)),
            Dialog::Export(run) => ("Export".into(), exports(&run)),
            Dialog::Edit(editing) => ("Edit".into(), edit::view(actions, editing)),
            Dialog::Confirm(removal) => (format!("{} {}?", removal.verb, removal.name), confirm(actions, removal)),
            Dialog::Secret(title, purpose, text) => (title, (parts::span("quiet", purpose), secret(text)).into_any()),
        };
        let close = parts::button("Close", move || actions.dialog.set(None));
        Some(view! {
            <div class="toolbar"><h2 id="dialog-title">{title}</h2>{close}</div>
            {body}
            <div aria-live="assertive">{move || actions.refusal.get().map(|text| parts::span("problem", text))}</div>
        })
    };
    let closed = move |_| {
        // It may have been opened again since.
        if element.get_untracked().is_some_and(|element| !element.open()) {
            actions.dialog.set(None);
            actions.refusal.set(None);
        }
    };
    view! { <dialog node_ref=element aria-labelledby="dialog-title" on:close=closed><div class="stack">{shown}</div></dialog> }.into_any()
}

fn exports(run: &str) -> AnyView {
    let export = |(format, name, holds): (&str, &'static str, &'static str)| {
        view! { <a href=format!("/api/runs/{run}/export?format={format}") download="">{name}<small>{holds}</small></a> }
    };
    let formats = [
        ("html", "HTML", "These pages in one file, which opens offline"),
        ("jsonl", "JSON Lines", "Every trace, with all its evidence"),
        ("csv", "CSV", "A row for each trace"),
        ("parquet", "Parquet", "The same, for pandas"),
        ("bundle", "Bundle", "The whole run, for another installation"),
    ];
    parts::boxed("stack formats", formats.map(export))
}

fn confirm(actions: Actions, Removal { verb, name, consequence, path, can_be_undone }: Removal) -> AnyView {
    let remove = move || {
        let notice = can_be_undone
            .then(|| Notice { text: format!("Deleted {name}."), next: Next::Undo(format!("{path}/restore")) });
        actions.send_then(Call::with("DELETE", &path, &()), move |_: IgnoredAny| {
            actions.dialog.set(None);
            actions.notice.set(notice);
        });
    };
    (parts::span("", consequence), parts::boxed("actions danger", parts::button(verb, remove))).into_any()
}

/// What is shown this once.
fn secret(text: String) -> AnyView {
    let field = view! { <label>"Copy it now; it is not shown again"<input readonly value=text.clone() /></label> };
    (field, parts::boxed("actions", parts::copier("Copy", "Copied", move || text.clone()))).into_any()
}

/// What is at a path, asked for again after each action.
fn fetched<T: DeserializeOwned + Send + Sync + 'static>(actions: Actions, path: String) -> RwSignal<Option<T>> {
    let found = RwSignal::new(None);
    Effect::new(move || {
        actions.refresh.track();
        let (client, path) = (actions.client.get_value(), path.clone());
        spawn_local(async move {
            match client.get(&path).await {
                Ok(value) => drop(found.try_set(Some(value))),
                Err(fault) => actions.refusal.set(Some(parts::sentence(&fault.message))),
            }
        });
    });
    found
}
