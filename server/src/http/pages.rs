//! Renders pages on the server. They call the same API as they do in the browser, but in process and not over a socket.

use super::{auth::caller::Caller, response::ApiError};
use app::{ApiRequest, ApiResponse, Client, StatusSink, Transport};
use axum::{
    Router,
    body::{Body, to_bytes},
    extract::Request,
    http::{StatusCode, header, request::Parts},
    middleware::{Next, from_fn},
    response::Response,
    routing::{MethodRouter, get},
};
use domain::error::Context as _;
use futures::{FutureExt, future::BoxFuture};
use leptos::{
    nonce::use_nonce,
    prelude::{expect_context, provide_context},
};
use leptos_axum::ResponseOptions;
use std::sync::{Arc, LazyLock};
use tokio::runtime::{Builder, Handle, Runtime};
use tower::ServiceExt;

pub fn service(api: Router) -> MethodRouter {
    let _already_set = any_spawner::Executor::init_tokio();
    let context = move || {
        let (request, response) = (expect_context::<Parts>().extensions, expect_context::<ResponseOptions>());
        let server = request.get().cloned().unwrap_or_else(Handle::current);
        provide_context(in_process_client(api.clone(), request.get().cloned(), server));
        // The nonce lets the browser run the inline script that holds the page's data. Inline styles are allowed
        // because charts use them to position the links over their points.
        let nonce = use_nonce().map(|nonce| format!(" 'nonce-{nonce}'")).unwrap_or_default();
        let policy = format!(
            "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'{nonce}; style-src-attr 'unsafe-inline'; \
             object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
        );
        policy.parse().into_iter().for_each(|policy| response.insert_header(header::CONTENT_SECURITY_POLICY, policy));
        provide_context(StatusSink(Arc::new(move |status| {
            response.set_status(StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR));
        })));
    };
    get(leptos_axum::render_app_async_with_context(context, app::document)).layer(from_fn(on_one_thread))
}

/// Renders a page, and runs the tasks that it spawns, on one thread, as a browser does. Leptos does not wait for a
/// signal that another thread is writing, but panics.
async fn on_one_thread(mut request: Request, next: Next) -> Result<Response, ApiError> {
    static RENDERER: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("pages").enable_all().build());
    const FAILED: &str = "cannot render the page";

    request.extensions_mut().insert(Handle::current());
    let rendering = RENDERER.as_ref().or_failure(FAILED)?.spawn(async {
        let (head, body) = next.run(request).await.into_parts();
        to_bytes(body, usize::MAX).await.map(|html| Response::from_parts(head, html.into()))
    });
    let page = rendering.await.or_failure(FAILED).and_then(|page| page.or_failure(FAILED));
    page.map_err(|error| ApiError::from(error).redacted())
}

pub fn in_process_client(api: Router, caller: Option<Caller>, server: Handle) -> Client {
    Client::new(InProcess { api, caller, server })
}

/// Sends a page's API calls straight to the router, as the caller who requested the page.
struct InProcess {
    api: Router,
    caller: Option<Caller>,
    /// The server's own threads, which answer the calls so that a slow one holds up no other page.
    server: Handle,
}

impl Transport for InProcess {
    fn send(&self, call: ApiRequest) -> BoxFuture<'static, Result<ApiResponse, String>> {
        let (api, caller) = (self.api.clone(), self.caller.clone());
        let answering = self.server.spawn(async move {
            let request = Request::builder().method(call.method).uri(call.path);
            let request = request.extension(caller.ok_or("the request has no caller")?);
            let request = request.header(header::CONTENT_TYPE, "application/json");
            let body = if let Some(app::RequestBody::Json(json)) = call.body { json } else { String::new() };
            let request = request.body(Body::from(body)).map_err(|error| error.to_string())?;
            let Ok(response) = api.oneshot(request).await;
            let status = response.status().as_u16();
            let body = to_bytes(response.into_body(), usize::MAX).await.map_err(|error| error.to_string())?;
            Ok(ApiResponse { status, body: String::from_utf8_lossy(&body).into() })
        });
        answering.map(|answer| answer.map_err(|error| error.to_string())?).boxed()
    }
}
