//! Redacts every response to a caller who has not signed in, removing paths, server addresses and variable names.
//!
//! JSON and bundles are rewritten here as they stream. Any other kind of file is refused, unless its handler took the
//! [`Redacting`] extractor and so redacted the file itself.

use super::{
    access::{About, Access},
    caller::Caller,
    reply::{JSON_LINES, Refusal},
    routes::Input,
};
use axum::{
    Extension, RequestExt,
    body::{Body, to_bytes},
    extract::{FromRequestParts, Request, State},
    http::{header, request::Parts},
    middleware::Next,
    response::Response,
};
use domain::{Error, api::people::ShareTarget, error::Context};
use futures::StreamExt;
use runner::{Bytes, Redaction, Workbench};
use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

/// Extracts the request's redactor. A handler that returns a file other than JSON to a share link's holder must pass
/// all of the file's data through it.
pub struct Shown(pub Workbench);

/// A request's redaction, and whether its handler has extracted it.
#[derive(Clone)]
struct Offered(Arc<Redaction>, Arc<AtomicBool>);

impl Input for Shown {}

impl FromRequestParts<Workbench> for Shown {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, workbench: &Workbench) -> Result<Self, Infallible> {
        let Some(Offered(redaction, is_taken)) = parts.extensions.get() else { return Ok(Self(workbench.clone())) };
        is_taken.store(true, Relaxed);
        Ok(Self(workbench.redacted(Arc::clone(redaction))))
    }
}

pub async fn redact(
    State((workbench, access)): State<(Workbench, Access)>,
    Extension(Caller { who, .. }): Extension<Caller>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    if who.person.is_some() {
        return Ok(next.run(request).await);
    } else if !matches!(access, Access::Linked | Access::LinkedIn(_)) {
        // These routes return no data from a run, but their errors may hold paths.
        return error_redacted(next.run(request).await, &Redaction::default()).await;
    }
    let subjects = match request.extract_parts().await {
        Ok(About(review @ ShareTarget::Review(_), _)) => vec![review],
        _ => runs_among(who.linked),
    };
    let redaction = workbench.redaction(&subjects).await.map_err(|error| Refusal::from(error).redacted())?;
    *request.uri_mut() = redaction.restore(&request.uri().to_string()).parse().or_input("the address")?;
    let is_taken = Arc::new(AtomicBool::new(false));
    request.extensions_mut().insert(Offered(Arc::clone(&redaction), Arc::clone(&is_taken)));

    let response = next.run(request).await;
    if !response.status().is_success() {
        return error_redacted(response, &redaction).await;
    }
    let (mut head, body) = response.into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    let pieces: Bytes =
        body.into_data_stream().map(|piece| piece.map(Vec::from).or_failure("the reply failed")).boxed();
    let pieces = match head.headers.get(header::CONTENT_TYPE).and_then(|own| own.to_str().ok()) {
        Some("application/json" | JSON_LINES) => redaction.json(pieces),
        Some("application/gzip") => redaction.bundle(pieces),
        _ if is_taken.load(Relaxed) => pieces,
        _ => return Err(Error::Forbidden("a share link cannot give this kind of file; sign in".into()).into()),
    };
    Ok(Response::from_parts(head, Body::from_stream(pieces)))
}

/// The runs among a caller's links. All of them go into one redaction, so that a model has the same alias on a
/// comparison as on each run's pages.
pub fn runs_among(linked: Vec<ShareTarget>) -> Vec<ShareTarget> {
    linked.into_iter().filter(|subject| matches!(subject, ShareTarget::Run(_))).collect()
}

/// Redacts an error response. At this layer its body is still plain text.
async fn error_redacted(response: Response, redaction: &Redaction) -> Result<Response, Refusal> {
    let status = response.status();
    if status.as_u16() < 400 {
        return Ok(response);
    }
    let text = to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    Err(Refusal(status, redaction.message(&String::from_utf8_lossy(&text))))
}
