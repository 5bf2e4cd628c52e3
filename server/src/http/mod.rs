//! Everything that is served: the API, the embedded files and the pages, all behind the guard.

mod api;
mod assets;
mod evidence;
mod guard;
mod pages;
mod ratings;

use axum::{Router, middleware, routing::get};
use runner::Workbench;

pub fn router(workbench: Workbench) -> Router {
    let api = Router::new().nest("/api", api::router(workbench));
    api.clone()
        .route("/assets/{name}", get(assets::serve))
        .fallback_service(pages::service(api))
        .layer(middleware::from_fn(guard::admit))
}
