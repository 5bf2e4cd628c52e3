//! Extractors for request bodies that are files.

use super::response::{ApiError, content_of};
use aide::{
    OperationInput,
    generate::GenContext,
    openapi::{Operation, RequestBody},
    operation::set_body,
};
use axum::{
    RequestExt,
    body::Body,
    extract::{FromRequest, Request, rejection::StringRejection},
    http::StatusCode,
};
use futures::TryStreamExt;
use http_body_util::LengthLimitError;
use runner::{ReceivedFile, Transfer};
use schemars::{Schema, json_schema};
use std::{convert::Infallible, error::Error};

/// A request body that is streamed to disk. The route's size limit applies.
pub struct Upload(Body);

impl Upload {
    pub async fn receive(self, transfer: &Transfer, name: &str) -> Result<ReceivedFile, ApiError> {
        let refusal = |error: axum::Error| {
            let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
            let is_too_large = causes.any(|cause| cause.is::<LengthLimitError>());
            let status = if is_too_large { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::BAD_REQUEST };
            ApiError(status, format!("the file did not arrive whole ({error}); send it again"))
        };
        transfer.receive(name, self.0.into_data_stream().map_err(refusal)).await
    }
}

impl<S: Sync> FromRequest<S> for Upload {
    type Rejection = Infallible;

    async fn from_request(request: Request, _: &S) -> Result<Self, Infallible> {
        Ok(Self(request.into_limited_body()))
    }
}

impl OperationInput for Upload {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        describe_body(context, operation, "application/octet-stream", json_schema!({}));
    }
}

/// A request body of CSV text.
pub struct CsvBody(pub String);

impl<S: Send + Sync> FromRequest<S> for CsvBody {
    type Rejection = StringRejection;

    async fn from_request(request: Request, state: &S) -> Result<Self, StringRejection> {
        String::from_request(request, state).await.map(Self)
    }
}

impl OperationInput for CsvBody {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        describe_body(context, operation, "text/csv", json_schema!({ "type": "string" }));
    }
}

fn describe_body(context: &mut GenContext, operation: &mut Operation, media_type: &str, schema: Schema) {
    let content = [(media_type.into(), content_of(schema))].into();
    set_body(context, operation, RequestBody { content, required: true, ..Default::default() });
}
