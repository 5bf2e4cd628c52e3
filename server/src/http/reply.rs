//! What handlers take and give: the workbench, JSON, files and refusals.

use super::{
    caller::Caller,
    routes::{Operation, Output},
};
use axum::{
    Extension, Json,
    body::{Body, to_bytes},
    extract::{Path, State},
    http::{HeaderName, StatusCode, header},
    response::{IntoResponse, Response},
};
use domain::{Error, api::views::ErrorResponse};
use runner::{Redaction, Workbench};
use schemars::JsonSchema;
use serde_json::json;
use std::marker::PhantomData;

pub type Bench = State<Workbench>;
pub type By = Extension<Caller>;
pub type Id = Path<String>;
pub type Answer<T> = Result<Json<T>, Refusal>;
pub type WithCookie<T> = ([(HeaderName, String); 1], Json<T>);
pub type File<Kind> = Result<Download<Kind>, Refusal>;

pub const CSV: &str = "text/csv; charset=utf-8";
pub const JSON_LINES: &str = "application/x-ndjson";
pub const MARKDOWN: &str = "text/markdown; charset=utf-8";

pub struct Download<Kind>(Response, PhantomData<Kind>);

/// The name is safe in a header: any id in it is one that the store made.
pub fn download<Kind>(name: &str, media_type: &str, body: Body) -> File<Kind> {
    let disposition = format!("attachment; filename=\"{name}\"");
    let headers = [(header::CONTENT_TYPE, media_type), (header::CONTENT_DISPOSITION, &disposition)];
    Ok(Download((headers, body).into_response(), PhantomData))
}

impl<Kind> IntoResponse for Download<Kind> {
    fn into_response(self) -> Response {
        self.0
    }
}

/// JSON Lines, each a `T`.
pub struct Lines<T>(PhantomData<T>);

impl<T: JsonSchema> Output for Lines<T> {
    fn describe(operation: &mut Operation) {
        let schema = operation.answers.subschema_for::<T>().to_value();
        operation.gives(JSON_LINES, schema);
    }
}

pub struct Csv;

impl Output for Csv {
    fn describe(operation: &mut Operation) {
        operation.gives(CSV, json!({ "type": "string" }));
    }
}

pub struct Markdown;

impl Output for Markdown {
    fn describe(operation: &mut Operation) {
        operation.gives(MARKDOWN, json!({ "type": "string" }));
    }
}

/// A status, and what was wrong.
pub struct Refusal(pub StatusCode, pub String);

impl Refusal {
    /// For a caller who may be anyone.
    pub fn redacted(self) -> Self {
        Self(self.0, Redaction::default().message(&self.1))
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error {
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

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

/// Gives axum's own refusals, of a malformed body or query, the same shape as ours.
pub async fn errors_as_json(response: Response) -> Response {
    let status = response.status();
    if status.as_u16() < 400 {
        return response;
    }
    let text = to_bytes(response.into_body(), usize::MAX).await.ok().filter(|text| !text.is_empty());
    let error = match text {
        _ if status == StatusCode::PAYLOAD_TOO_LARGE => {
            "the request is larger than this route takes; send it in parts".into()
        }
        Some(text) => String::from_utf8_lossy(&text).into(),
        None => status.to_string(),
    };
    (status, Json(ErrorResponse { error })).into_response()
}
