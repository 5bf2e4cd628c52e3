//! Renders pages on the server. They call the same API as they do in the browser, but in process and not over a socket.

use super::auth::caller::Caller;
use app::{ApiRequest, ApiResponse, Client, StatusSink, Transport};
use axum::{
    Router,
    body::{Body, to_bytes},
    http::{Request, StatusCode, header, request::Parts},
    routing::{MethodRouter, get},
};
use futures::{FutureExt, future::BoxFuture};
use leptos::{
    nonce::use_nonce,
    prelude::{expect_context, provide_context},
};
use leptos_axum::ResponseOptions;
use std::sync::Arc;
use tower::ServiceExt;

pub fn service(api: Router) -> MethodRouter {
    let _already_set = any_spawner::Executor::init_tokio();
    let context = move || {
        let (caller, response) =
            (expect_context::<Parts>().extensions.get().cloned(), expect_context::<ResponseOptions>());
        provide_context(Client::new(InProcess(api.clone(), caller)));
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
    get(leptos_axum::render_app_async_with_context(context, app::document))
}

/// Sends a page's API calls straight to the router, as the caller who requested the page.
struct InProcess(Router, Option<Caller>);

impl Transport for InProcess {
    fn send(&self, call: ApiRequest) -> BoxFuture<'static, Result<ApiResponse, String>> {
        let (api, caller) = (self.0.clone(), self.1.clone());
        async move {
            let request = Request::builder().method(call.method).uri(call.path);
            let request = request.extension(caller.ok_or("the request has no caller")?);
            let request = request.header(header::CONTENT_TYPE, "application/json");
            let body = if let Some(app::RequestBody::Json(json)) = call.body { json } else { String::new() };
            let request = request.body(Body::from(body)).map_err(|error| error.to_string())?;
            let Ok(response) = api.oneshot(request).await;
            let status = response.status().as_u16();
            let body = to_bytes(response.into_body(), usize::MAX).await.map_err(|error| error.to_string())?;
            Ok(ApiResponse { status, body: String::from_utf8_lossy(&body).into() })
        }
        .boxed()
    }
}
