//! Gives every error response the same JSON shape.

use axum::{
    Json,
    body::to_bytes,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use domain::api::views::ErrorResponse;

/// Wraps a plain-text error in an [`ErrorResponse`]. This covers our own errors, and axum's rejections of a malformed
/// body or query.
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
