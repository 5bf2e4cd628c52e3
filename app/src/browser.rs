//! The WebAssembly entry point for pages that the server rendered, and the HTTP transport that those pages use.

use crate::{
    client::{ApiRequest, ApiResponse, Client, RequestBody, Transport},
    shell::App,
};
use futures::{FutureExt, future::BoxFuture};
use gloo_net::http::RequestBuilder;
use leptos::prelude::*;
use send_wrapper::SendWrapper;

/// Attaches the app to the server-rendered HTML. `start.js` calls this.
#[wasm_bindgen::prelude::wasm_bindgen]
pub fn hydrate() {
    console_error_panic_hook::set_once();
    leptos::mount::hydrate_body(|| {
        provide_context(Client::new(Http));
        App()
    });
}

struct Http;

impl Transport for Http {
    fn send(&self, call: ApiRequest) -> BoxFuture<'static, Result<ApiResponse, String>> {
        let sending = async move {
            let request = RequestBuilder::new(&call.path).method(call.method.parse().ok()?);
            let request = match call.body {
                Some(RequestBody::Json(json)) => request.header("content-type", "application/json").body(json),
                Some(RequestBody::File(bytes)) => request.body(leptos::web_sys::js_sys::Uint8Array::from(&bytes[..])),
                None => request.build(),
            };
            let response = request.ok()?.send().await.ok()?;
            Some(ApiResponse { status: response.status(), body: response.text().await.ok()? })
        };
        let unreachable = "Throughline did not answer. If it has stopped, start it, and try again.";
        SendWrapper::new(sending.map(move |reply| reply.ok_or(unreachable.into()))).boxed()
    }
}
