//! A field that sends the file which is chosen in it.

use crate::{
    client::{Body, Call, Client},
    route::with_query,
};
use leptos::{
    prelude::*,
    task::spawn_local,
    web_sys::{HtmlInputElement, js_sys::Uint8Array},
};
use serde::de::DeserializeOwned;
use wasm_bindgen_futures::JsFuture;

/// The file is posted to `route`, with its name. A refusal is shown under the field.
pub fn file_input<T: DeserializeOwned>(
    title: &'static str,
    help: &'static str,
    route: String,
    answered: impl Fn(T) + Clone + Send + 'static,
) -> AnyView {
    let (client, is_busy) = (expect_context::<Client>(), RwSignal::new(false));
    let problem = RwSignal::new(None::<String>);
    let send = move |event| {
        let input: HtmlInputElement = event_target(&event);
        let Some(file) = input.files().and_then(|files| files.get(0)) else { return };
        let (client, answered) = (client.clone(), answered.clone());
        let path = with_query(&route, vec![("name".into(), file.name())]);
        is_busy.set(true);
        spawn_local(async move {
            let answer = match JsFuture::from(file.array_buffer()).await {
                Ok(bytes) => {
                    let body = Some(Body::File(Uint8Array::new(&bytes).to_vec()));
                    client.call(Call { method: "POST", path, body }).await.map_err(|fault| fault.message)
                }
                Err(_) => Err("the file cannot be read; choose it again".into()),
            };
            // So that the same file, once mended, can be chosen again.
            input.set_value("");
            is_busy.try_set(false);
            problem.try_set(answer.map(answered).err());
        });
    };
    view! {
        <label>
            {title}
            <input type="file" disabled=is_busy on:change=send />
            <small>{move || if is_busy.get() { "Sending…" } else { help }}</small>
        </label>
        <div aria-live="polite">{move || problem.get().map(|problem| super::span("problem", problem))}</div>
    }
    .into_any()
}
