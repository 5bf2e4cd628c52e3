//! Fields, and what is typed into them.

use domain::api::people::CredentialRequest;
use leptos::{prelude::*, tachys::view::keyed::keyed, wasm_bindgen::JsCast, web_sys::FormData};

/// Keeps a form from loading a page, and gives its fields by name.
pub fn submitted(event: &leptos::ev::SubmitEvent) -> impl Fn(&str) -> String + use<> {
    event.prevent_default();
    let data = event.target().and_then(|form| FormData::new_with_form(form.unchecked_ref()).ok());
    move |name| data.as_ref().and_then(|data| data.get(name).as_string()).unwrap_or_default()
}

/// A view that a refresh leaves alone, with whatever is being typed into it, until `key` changes.
pub fn renewed<K: serde::Serialize + Send + 'static>(
    key: K,
    view: impl Fn(K) -> AnyView + Send + Clone + 'static,
) -> AnyView {
    let identity = |key: &K| serde_json::to_string(key).unwrap_or_default();
    keyed(vec![key], identity, move |_, key| (|_| (), view(key))).into_any()
}

/// One that must be filled in.
pub fn field(label: &'static str, name: &'static str, value: &str) -> AnyView {
    view! { <label>{label}<input name=name required value=value.to_string() /></label> }.into_any()
}

/// The fields `label` and `days`, of a link or a token.
pub fn terms(field: impl Fn(&str) -> String) -> CredentialRequest {
    CredentialRequest { label: field("label"), days: field("days").parse().ok(), ..CredentialRequest::default() }
}

/// The field `days`.
pub fn expiry() -> AnyView {
    let choices = [("1", "After a day"), ("7", "After a week"), ("30", "After 30 days"), ("never", "Never")];
    let option = |(days, words): (&'static str, &'static str)| view! { <option value=days selected={days == "30"}>{words}</option> };
    view! { <label>"Expires"<select name="days">{choices.map(option)}</select></label> }.into_any()
}
