//! Extractors for request bodies that are files.

use super::{
    reply::Refusal,
    routes::{Input, Operation},
};
use axum::{
    RequestExt,
    body::{Body, Bytes},
    extract::{FromRequest, Request},
    http::StatusCode,
};
use futures::TryStreamExt;
use http_body_util::LengthLimitError;
use runner::{Received, Workbench};
use std::{convert::Infallible, error::Error};

/// A request body that is streamed to disk. The route's size limit applies.
pub struct Upload(Body);

impl Upload {
    pub async fn receive(self, workbench: &Workbench, name: &str) -> Result<Received, Refusal> {
        let refusal = |error: axum::Error| {
            let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
            let is_too_large = causes.any(|cause| cause.is::<LengthLimitError>());
            let status = if is_too_large { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::BAD_REQUEST };
            Refusal(status, format!("the file did not arrive whole ({error}); send it again"))
        };
        workbench.receive(name, self.0.into_data_stream().map_err(refusal)).await
    }
}

impl<State: Sync> FromRequest<State> for Upload {
    type Rejection = Infallible;

    async fn from_request(request: Request, _: &State) -> Result<Self, Infallible> {
        Ok(Self(request.into_limited_body()))
    }
}

impl Input for Upload {
    fn describe(operation: &mut Operation) {
        Bytes::describe(operation);
    }
}
