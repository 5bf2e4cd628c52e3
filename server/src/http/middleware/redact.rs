//! Redacts every response to a caller who has not signed in, removing paths, server addresses and variable names.
//!
//! JSON and bundles are rewritten here as they stream. Any other kind of file is refused, unless its handler took the
//! [`Redacting`] extractor and so redacted the file itself.

use super::access::{Access, PathTarget};
use crate::http::{
    auth::caller::Caller,
    response::{ApiError, JSON_LINES},
};
use aide::OperationInput;
use axum::{
    Extension, RequestExt,
    body::{Body, to_bytes},
    extract::{FromRequestParts, Request, State},
    http::{header, request::Parts},
    middleware::Next,
    response::Response,
};
use domain::{Error, api::people::ShareTarget, error::Context as _};
use futures::StreamExt;
use runner::{ByteStream, Context, Redaction, Redactor};
use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

/// Extracts the request's redactor. A handler that returns a file other than JSON to a share link's holder must pass
/// all of the file's data through it. So must a handler that searches, or its matches would reveal the hidden text.
pub struct Redacting(pub Redactor);

/// A request's redaction, and whether its handler has extracted it.
#[derive(Clone)]
struct RequestRedaction(Arc<Redaction>, Arc<AtomicBool>);

impl OperationInput for Redacting {}

impl<S: Sync> FromRequestParts<S> for Redacting {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let Some(RequestRedaction(redaction, is_taken)) = parts.extensions.get() else {
            return Ok(Self(Redactor::default()));
        };
        is_taken.store(true, Relaxed);
        Ok(Self(Redactor::new(Arc::clone(redaction))))
    }
}

pub async fn redact(
    State((context, access)): State<(Context, Access)>,
    Extension(Caller { who, .. }): Extension<Caller>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if who.person.is_some() {
        return Ok(next.run(request).await);
    } else if !matches!(access, Access::Linked | Access::LinkedIn(_)) {
        // These routes return no data from a run, but their errors may hold paths.
        return redact_error(next.run(request).await, &Redaction::default()).await;
    }
    let targets = match request.extract_parts().await {
        Ok(PathTarget(review @ ShareTarget::Review(_), _)) => vec![review],
        _ => runs_among(who.linked),
    };
    let redaction =
        Redaction::for_targets(&context, &targets).await.map_err(|error| ApiError::from(error).redacted())?;
    *request.uri_mut() = redaction.restore(&request.uri().to_string()).parse().or_input("the address")?;
    let is_taken = Arc::new(AtomicBool::new(false));
    request.extensions_mut().insert(RequestRedaction(Arc::clone(&redaction), Arc::clone(&is_taken)));

    let response = next.run(request).await;
    if !response.status().is_success() {
        return redact_error(response, &redaction).await;
    }
    let (mut head, body) = response.into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    let chunks: ByteStream =
        body.into_data_stream().map(|chunk| chunk.map(Vec::from).or_failure("the reply failed")).boxed();
    let chunks = match head.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()) {
        Some("application/json" | JSON_LINES) => redaction.json(chunks),
        Some("application/gzip") => redaction.bundle(chunks),
        _ if is_taken.load(Relaxed) => chunks,
        _ => return Err(Error::Forbidden("a share link cannot give this kind of file; sign in".into()).into()),
    };
    Ok(Response::from_parts(head, Body::from_stream(chunks)))
}

/// The runs among the targets of a caller's share links. These runs are redacted together, so that a model whose name
/// is hidden gets one alias, both on the Compare page and on each run's pages.
pub fn runs_among(linked: Vec<ShareTarget>) -> Vec<ShareTarget> {
    linked.into_iter().filter(|target| matches!(target, ShareTarget::Run(_))).collect()
}

/// Redacts an error response. At this layer its body is still plain text.
async fn redact_error(response: Response, redaction: &Redaction) -> Result<Response, ApiError> {
    let status = response.status();
    if status.as_u16() < 400 {
        return Ok(response);
    }
    let text = to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    Err(ApiError(status, redaction.message(&String::from_utf8_lossy(&text))))
}
