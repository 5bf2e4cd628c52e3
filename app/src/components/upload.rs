//! A file input that uploads the chosen file.

use super::html;
use crate::{
    client::{ApiError, ApiRequest, RequestBody},
    route::with_query,
    state::{AppState, Failure},
};
use domain::humanize::as_sentence;
use futures::FutureExt;
use leptos::{
    prelude::*,
    web_sys::{HtmlInputElement, js_sys::Uint8Array},
};
use serde::de::DeserializeOwned;
use wasm_bindgen_futures::JsFuture;

/// Posts the chosen file and its name to `endpoint`. `begin` is called when the upload starts, and returns the function
/// that gets the response. An error is shown under the input, or above the page if the user has left.
pub fn file_input<T: DeserializeOwned, Then: FnOnce(T) + 'static>(
    title: &'static str,
    help: &'static str,
    endpoint: String,
    begin: impl Fn() -> Then + Send + 'static,
) -> AnyView {
    let (state, key) = (AppState::get(), Some(endpoint.clone()));
    let send = move |event| {
        let input: HtmlInputElement = event_target(&event);
        let Some(file) = input.files().and_then(|files| files.get(0)) else { return };
        let (path, then, key) = (with_query(&endpoint, vec![("name".into(), file.name())]), begin(), endpoint.clone());
        // The element holds the busy state, because a live page draws this view again every second.
        input.set_disabled(true);
        let uploading = async move {
            let response = match JsFuture::from(file.array_buffer()).await {
                Ok(bytes) => {
                    let body = Some(RequestBody::File(Uint8Array::new(&bytes).to_vec()));
                    state.client.get_value().call(ApiRequest { method: "POST", path, body }).await
                }
                Err(_) => Err(ApiError { status: 400, message: "the file cannot be read; choose it again".into() }),
            };
            // Clearing the input lets the user choose the same file again after correcting it.
            input.set_value("");
            input.set_disabled(false);
            response.map(then).map_err(|error| Failure { error, field: input.is_connected().then_some(key) })
        };
        state.act(uploading.boxed_local());
    };
    let problem = move || {
        let failure = state.failure.get().filter(|failure| failure.field == key)?;
        Some(html::span("problem", as_sentence(&failure.error.message)))
    };
    view! {
        <label class="upload">{title}<input type="file" on:change=send /><small>{help}</small></label>
        <div aria-live="polite">{problem}</div>
    }
    .into_any()
}
