//! The HTTP server. Start at [`router`].
//!
//! A request passes through `middleware`, which uses `auth` to identify the caller, and then reaches a handler in
//! `api`. Any other URL is a page, which `pages` renders. A page gets its data from the same handlers as the same
//! caller, so there is only one set of access rules.

mod api;
mod auth;
mod body;
mod middleware;
mod openapi;
mod pages;
mod response;
mod route;
mod state;
mod traffic;

pub use auth::{
    owner_token::OwnerToken,
    peer::{Peer, can_identify_accounts, is_own_socket},
};

use api::all_routes;
use app::Client;
use auth::caller::Gate;
use axum::{
    Router,
    middleware::{from_fn_with_state, map_response},
    routing::any,
};
use domain::Error;
use middleware::{errors::errors_as_json, guard};
use response::ApiError;
use runner::Services;
use state::AppState;
use std::sync::Arc;
use tokio::runtime::Handle;

/// The method and the path of every route, as in `GET /api/runs`.
pub fn route_list() -> Vec<String> {
    all_routes().iter().map(|route| format!("{} {}", route.method, route.path)).collect()
}

/// Builds the whole server.
///
/// People must sign in if the services are [confined](Services::confined) to an allowlist. Otherwise only the account
/// that started the server is let in, and `owner` is a token by which it can identify itself.
pub fn router(services: Services, public_url: Option<String>, owner: Option<OwnerToken>) -> Router {
    let gate = Arc::new(Gate::new(&services, public_url, owner));
    let api = api_router(services);
    api.clone().fallback_service(pages::service(api)).layer(from_fn_with_state(gate, guard::admit))
}

/// A client that calls the API in process as its owner, with no server.
pub fn owner_client(services: Services) -> Client {
    let caller = Arc::new(Gate::new(&services, None, None)).local_owner();
    pages::in_process_client(api_router(services), Some(caller), Handle::current())
}

fn api_router(services: Services) -> Router {
    let unknown =
        async || ApiError::from(Error::NotFound("there is no such route; GET /api/openapi.json lists them".into()));
    let api = route::into_router(all_routes(), &services.context).route("/api/{*rest}", any(unknown));
    api.layer(map_response(errors_as_json)).with_state(AppState(Arc::new(services)))
}
