//! The handlers, one file for each topic. Each file opens with its routes and their access rules.

mod annotations;
mod custom;
mod evidence;
mod health;
mod inputs;
mod links;
mod people;
mod reviews;
mod runs;
mod views;

use super::{
    middleware::access::Access,
    openapi,
    route::{Route, internal, route},
};
use crate::assets;
use axum::Json;
use serde_json::{Value, json};

/// Every route of the server. Any other URL is one of the dashboard's pages.
pub fn all_routes() -> Vec<Route> {
    let topics = [
        runs::routes(),
        inputs::routes(),
        custom::routes(),
        evidence::routes(),
        annotations::routes(),
        reviews::routes(),
        links::routes(),
        people::routes(),
        views::routes(),
        health::routes(),
    ];
    let others = [
        route("GET /api/openapi.json", "This description", description),
        internal("GET /assets/{name}", assets::serve).open_to(Access::Anyone),
    ];
    topics.into_iter().flatten().chain(others).collect()
}

async fn description() -> Json<Value> {
    let documented = all_routes().into_iter().filter_map(|route| Some((route.method, route.path, route.docs?)));
    Json(json!(openapi::describe(&documented.collect::<Vec<_>>())))
}
