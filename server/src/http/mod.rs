//! Everything that is served. A request passes `guard`, which finds its caller, and then its route's `access`. What
//! a link's holder gets passes `redacting`. Pages have no data but what the same routes give their caller.

mod access;
pub mod assets;
mod caller;
mod evidence;
mod guard;
mod health;
mod inputs;
mod links;
mod own;
mod owner;
mod pages;
mod peer;
mod people;
mod ratings;
mod redacting;
mod reply;
mod reviews;
mod routes;
mod runs;
mod upload;
mod views;

pub use owner::OwnerToken;
pub use peer::{Peer, is_own_socket, tells_accounts};

use access::Access;
use axum::{Json, Router, middleware, routing::any};
use caller::Gate;
use domain::Error;
use reply::Refusal;
use routes::{Route, route, view};
use runner::Workbench;
use serde_json::Value;
use std::sync::Arc;

fn all_routes() -> Vec<Route> {
    let own = vec![
        route("GET /api/openapi.json", "This description", description),
        view("GET /assets/{name}", assets::serve).open_to(Access::Anyone),
    ];
    let api =
        [runs::routes(), inputs::routes(), own::routes(), evidence::routes(), ratings::routes(), reviews::routes()];
    api.into_iter()
        .chain([links::routes(), owner::routes(), people::routes(), views::routes(), health::routes(), own])
        .flatten()
        .collect()
}

/// Each route's method and path.
pub fn calls() -> Vec<String> {
    all_routes().iter().map(|route| format!("{} {}", route.method, route.path)).collect()
}

async fn description() -> Json<Value> {
    Json(routes::openapi(&all_routes()))
}

/// There is sign-in if the workbench is confined to an offer. With none, `owner` is another way in for its own account.
pub fn router(workbench: Workbench, public_url: Option<String>, owner: Option<OwnerToken>) -> Router {
    let gate = Arc::new(Gate::new(workbench.clone(), public_url, owner));
    let unknown =
        async || Refusal::from(Error::NotFound("there is no such route; GET /api/openapi.json lists them".into()));
    let api = routes::router(all_routes(), &workbench).route("/api/{*rest}", any(unknown));
    let api = api.layer(middleware::map_response(reply::errors_as_json)).with_state(workbench);
    api.clone().fallback_service(pages::service(api)).layer(middleware::from_fn_with_state(gate, guard::admit))
}
