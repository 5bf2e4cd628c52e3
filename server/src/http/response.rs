//! What handlers return: JSON, files and errors. Each type also describes itself for OpenAPI.

use aide::{
    OperationOutput,
    generate::GenContext,
    openapi::{self, MediaType, Operation, SchemaObject},
};
use axum::{
    Json,
    body::Body,
    http::{HeaderName, StatusCode, header},
    response::{IntoResponse, Response},
};
use domain::Error;
use runner::Redaction;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;
use std::marker::PhantomData;

pub type JsonResult<T> = Result<Json<T>, ApiError>;
pub type FileResult<Kind> = Result<Download<Kind>, ApiError>;

pub const CSV: &str = "text/csv; charset=utf-8";
pub const JSON_LINES: &str = "application/x-ndjson";
pub const MARKDOWN: &str = "text/markdown; charset=utf-8";

/// A JSON response with a `Set-Cookie` header.
pub struct WithCookie<T>(pub [(HeaderName, String); 1], pub T);

impl<T: Serialize> IntoResponse for WithCookie<T> {
    fn into_response(self) -> Response {
        (self.0, Json(self.1)).into_response()
    }
}

impl<T: JsonSchema> OperationOutput for WithCookie<T> {
    type Inner = T;

    fn operation_response(context: &mut GenContext, operation: &mut Operation) -> Option<openapi::Response> {
        Json::<T>::operation_response(context, operation)
    }
}

/// A file for the browser to save. `Kind` is a [`FileKind`], which describes the file for OpenAPI.
pub struct Download<Kind>(Response, PhantomData<Kind>);

/// A response that the browser saves as the file `name`. The name goes into a header unescaped, which is safe because
/// callers build it only from fixed text and ids that the store generated.
pub fn download<Kind>(name: &str, media_type: &str, body: Body) -> FileResult<Kind> {
    let disposition = format!("attachment; filename=\"{name}\"");
    let headers = [(header::CONTENT_TYPE, media_type), (header::CONTENT_DISPOSITION, &disposition)];
    Ok(Download((headers, body).into_response(), PhantomData))
}

impl<Kind> IntoResponse for Download<Kind> {
    fn into_response(self) -> Response {
        self.0
    }
}

impl<Kind: FileKind> OperationOutput for Download<Kind> {
    type Inner = ();

    fn operation_response(context: &mut GenContext, _: &mut Operation) -> Option<openapi::Response> {
        let schemas = Kind::schemas(&mut context.schema).into_iter();
        let content = schemas.map(|(media_type, schema)| (media_type.into(), content_of(schema))).collect();
        Some(openapi::Response { content, ..Default::default() })
    }
}

/// OpenAPI's description of a body that has this schema.
pub fn content_of(json_schema: Schema) -> MediaType {
    MediaType { schema: Some(SchemaObject { json_schema, external_docs: None, example: None }), ..Default::default() }
}

pub trait FileKind {
    /// Each media type that the file can have, with its schema.
    fn schemas(generator: &mut SchemaGenerator) -> Vec<(&'static str, Schema)>;
}

/// JSON Lines, in which each line is a `T`.
pub struct Lines<T>(PhantomData<T>);

impl<T: JsonSchema> FileKind for Lines<T> {
    fn schemas(generator: &mut SchemaGenerator) -> Vec<(&'static str, Schema)> {
        vec![(JSON_LINES, generator.subschema_for::<T>())]
    }
}

pub struct Csv;

impl FileKind for Csv {
    fn schemas(_: &mut SchemaGenerator) -> Vec<(&'static str, Schema)> {
        vec![(CSV, json_schema!({ "type": "string" }))]
    }
}

pub struct Markdown;

impl FileKind for Markdown {
    fn schemas(_: &mut SchemaGenerator) -> Vec<(&'static str, Schema)> {
        vec![(MARKDOWN, json_schema!({ "type": "string" }))]
    }
}

/// An error response: its status, and a message that says what was wrong.
pub struct ApiError(pub StatusCode, pub String);

impl ApiError {
    /// Removes paths and addresses from the message, for a caller who has not been identified.
    pub fn redacted(self) -> Self {
        Self(self.0, Redaction::default().message(&self.1))
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Setting { error, .. } => return Self::from(*error),
            Error::Input(_) | Error::Diverged(_) | Error::Declined | Error::TooLong { .. } => StatusCode::BAD_REQUEST,
            Error::Forbidden(_) => StatusCode::FORBIDDEN,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Paused(_) | Error::Conflict(_) => StatusCode::CONFLICT,
            Error::Outage(_) => StatusCode::SERVICE_UNAVAILABLE,
            Error::Failure(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

/// Errors add nothing to a route's description, because every route has the same default error response.
impl OperationOutput for ApiError {
    type Inner = ();
}
