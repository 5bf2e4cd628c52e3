//! Refuses query parameters that a route does not take.

use crate::http::response::ApiError;
use axum::{
    extract::{Query, Request, State},
    middleware::Next,
    response::Response,
};
use domain::{Error, error::unknown_name};
use std::sync::Arc;

/// Refuses a request with a query parameter that is not in `known`. If a misspelt filter were ignored, a script would
/// get unfiltered results that look plausible.
pub async fn refuse_unknown_parameters(
    State(known): State<Arc<[String]>>,
    Query(given): Query<Vec<(String, String)>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    match given.iter().find(|(name, _)| !known.contains(name)) {
        Some((name, _)) => Err(Error::Input(unknown_name("parameter", name, known.iter().map(String::as_str))).into()),
        None => Ok(next.run(request).await),
    }
}
