//! A file input that uploads the chosen file.

use super::html;
use crate::{
    client::{ApiRequest, Client, RequestBody},
    route::with_query,
};
use leptos::{
    prelude::*,
    task::spawn_local,
    web_sys::{HtmlInputElement, js_sys::Uint8Array},
};
use serde::de::DeserializeOwned;
use wasm_bindgen_futures::JsFuture;

/// Posts the chosen file and its name to `endpoint`, and passes the response to `on_response`. An error is shown under
/// the input.
pub fn file_input<T: DeserializeOwned>(
    title: &'static str,
    help: &'static str,
    endpoint: String,
    on_response: impl Fn(T) + Clone + Send + 'static,
) -> AnyView {
    let (client, is_busy) = (expect_context::<Client>(), RwSignal::new(false));
    let problem = RwSignal::new(None::<String>);
    let send = move |event| {
        let input: HtmlInputElement = event_target(&event);
        let Some(file) = input.files().and_then(|files| files.get(0)) else { return };
        let (client, on_response) = (client.clone(), on_response.clone());
        let path = with_query(&endpoint, vec![("name".into(), file.name())]);
        is_busy.set(true);
        spawn_local(async move {
            let response = match JsFuture::from(file.array_buffer()).await {
                Ok(bytes) => {
                    let body = Some(RequestBody::File(Uint8Array::new(&bytes).to_vec()));
                    client.call(ApiRequest { method: "POST", path, body }).await.map_err(|error| error.message)
                }
                Err(_) => Err("the file cannot be read; choose it again".into()),
            };
            // Clearing the input lets the user choose the same file again after correcting it.
            input.set_value("");
            is_busy.try_set(false);
            problem.try_set(response.map(on_response).err());
        });
    };
    view! {
        <label>
            {title}
            <input type="file" disabled=is_busy on:change=send />
            <small>{move || if is_busy.get() { "Sending…" } else { help }}</small>
        </label>
        <div aria-live="polite">{move || problem.get().map(|problem| html::span("problem", problem))}</div>
    }
    .into_any()
}
