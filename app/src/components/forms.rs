//! Form fields, and helpers that read and preserve what is typed into them.

use domain::api::people::CredentialRequest;
use leptos::{prelude::*, tachys::view::keyed::keyed, wasm_bindgen::JsCast, web_sys::FormData};

/// Stops the browser from submitting the form itself, and returns a function that reads a field by name.
pub fn read_submission(event: &leptos::ev::SubmitEvent) -> impl Fn(&str) -> String + use<> {
    event.prevent_default();
    let data = event.target().and_then(|form| FormData::new_with_form(form.unchecked_ref()).ok());
    move |name| data.as_ref().and_then(|data| data.get(name).as_string()).unwrap_or_default()
}

/// A view that is rebuilt only when `key` changes, so that reloading the page's data keeps what is being typed into it.
pub fn keyed_view<K: serde::Serialize + Send + 'static>(
    key: K,
    view: impl Fn(K) -> AnyView + Send + Clone + 'static,
) -> AnyView {
    let identity = |key: &K| serde_json::to_string(key).unwrap_or_default();
    keyed(vec![key], identity, move |_, key| (|_| (), view(key))).into_any()
}

/// A required text field.
pub fn field(label: &'static str, name: &'static str, value: &str) -> AnyView {
    view! { <label>{label}<input name=name required value=value.to_string() /></label> }.into_any()
}

/// Reads the `label` and `days` fields of a form that creates a share link or a token.
pub fn credential_request(field: impl Fn(&str) -> String) -> CredentialRequest {
    CredentialRequest { label: field("label"), days: field("days").parse().ok(), ..CredentialRequest::default() }
}

/// The `days` field, which selects when a share link or a token expires.
pub fn expiry() -> AnyView {
    let choices = [("1", "After a day"), ("7", "After a week"), ("30", "After 30 days"), ("never", "Never")];
    let option = |(days, label): (&'static str, &'static str)| {
        view! {
            <option value=days selected={days == "30"}>{label}</option>
        }
    };
    view! { <label>"Expires"<select name="days">{choices.map(option)}</select></label> }.into_any()
}
