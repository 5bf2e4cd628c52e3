//! One entry in the list of routes: its handler, who may call it, and its docs. The router and the OpenAPI description
//! are both built from that list, so they cannot disagree.

use super::{
    middleware::{
        access::{Access, authorise},
        query::refuse_unknown_parameters,
        redact::redact,
    },
    openapi::RouteDocs,
    state::AppState,
};
use aide::{OperationInput, OperationOutput, operation::OperationHandler};
use axum::{
    Router,
    extract::DefaultBodyLimit,
    handler::Handler,
    http::Method,
    middleware::from_fn_with_state,
    routing::{MethodFilter, MethodRouter, on},
};
use domain::api::people::UserRole;
use runner::Context;
use std::sync::Arc;

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    /// `None` for a route that is not part of the public API.
    pub docs: Option<RouteDocs>,
    access: Access,
    handler: MethodRouter<AppState>,
}

/// A route of the public API. `call` is a method and a path, as in `GET /api/runs`.
///
/// Unless [`Route::open_to`] says otherwise, a GET needs the role of viewer and any other method needs an editor.
pub fn route<H, T, I, O>(call: &'static str, summary: &'static str, handler: H) -> Route
where
    H: Handler<T, AppState> + OperationHandler<I, O>,
    T: 'static,
    I: OperationInput,
    O: OperationOutput,
{
    Route { docs: Some(RouteDocs::new::<I, O>(summary)), ..internal(call, handler) }
}

/// Like [`route`], but left out of the OpenAPI description. It suits routes that serve the dashboard's pages, which may
/// change whenever the pages do.
pub fn internal<H: Handler<T, AppState>, T: 'static>(call: &'static str, handler: H) -> Route {
    let (method, path) = call.split_once(' ').expect("a method and a path");
    let method: Method = method.parse().expect("a method");
    let filter = MethodFilter::try_from(method.clone()).expect("a common method");
    let access = Access::Role(if method == Method::GET { UserRole::Viewer } else { UserRole::Editor });
    Route { method, path, docs: None, access, handler: on(filter, handler) }
}

impl Route {
    /// Replaces the default access rule.
    pub fn open_to(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// Replaces axum's default limit of 2 MB on the request's body.
    pub fn body_limit(self, bytes: u64) -> Self {
        Self { handler: self.handler.layer(DefaultBodyLimit::max(bytes as usize)), ..self }
    }
}

/// Wraps each route in its middleware. The layer that is added last runs first.
pub fn into_router(routes: Vec<Route>, context: &Context) -> Router<AppState> {
    routes.into_iter().fold(Router::new(), |router, Route { path, docs, access, mut handler, .. }| {
        if let Some(docs) = docs {
            let known: Arc<[String]> = docs.query_parameters().into();
            handler = handler.route_layer(from_fn_with_state(known, refuse_unknown_parameters));
        }
        handler = handler.route_layer(from_fn_with_state((context.clone(), access), redact));
        router.route(path, handler.route_layer(from_fn_with_state(access, authorise)))
    })
}
