//! The API client. Pages read and change data only through it.

use domain::api::views::ErrorResponse;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::sync::Arc;

/// Carries requests to the API: over HTTP in a browser, in process on the server, or to a snapshot in an HTML export.
pub trait Transport: Send + Sync {
    /// Returns an error only if no response arrived. An HTTP error status is an ordinary response.
    fn send(&self, call: ApiRequest) -> BoxFuture<'static, Result<ApiResponse, String>>;
}

/// A request to the API. `path` includes any query string.
#[derive(Clone)]
pub struct ApiRequest {
    pub method: &'static str,
    pub path: String,
    pub body: Option<RequestBody>,
}

#[derive(Clone)]
pub enum RequestBody {
    Json(String),
    File(Vec<u8>),
}

/// A response from the API.
pub struct ApiResponse {
    pub status: u16,
    pub body: String,
}

/// Why a page could not be loaded or an action failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApiError {
    pub status: u16,
    pub message: String,
}

impl ApiError {
    /// Whether the same request might succeed later.
    pub fn is_transient(&self) -> bool {
        self.status >= 500
    }
}

/// Parses JSON with `from_slice`, which an HTML export also uses for its snapshot. Using `from_str` as well would put
/// each type's deserialiser in the WebAssembly twice.
pub fn from_json<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_slice(text.as_bytes())
}

/// Sends requests and parses the JSON responses.
#[derive(Clone)]
pub struct Client(Arc<dyn Transport>);

impl Client {
    pub fn new(source: impl Transport + 'static) -> Self {
        Self(Arc::new(source))
    }

    /// Gets a path under `/api/views`, the routes that exist for the dashboard.
    pub(crate) async fn view<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        self.get(&format!("/api/views{path}")).await
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        self.call(ApiRequest { method: "GET", path: path.into(), body: None }).await
    }

    pub(crate) async fn call<T: DeserializeOwned>(&self, call: ApiRequest) -> Result<T, ApiError> {
        from_json(&self.text(call).await?).map_err(|error| ApiError {
            status: 502,
            message: format!("The reply cannot be read ({error}). If Throughline was upgraded, reload the page."),
        })
    }

    async fn text(&self, call: ApiRequest) -> Result<String, ApiError> {
        match self.0.send(call).await.map_err(|message| ApiError { status: 503, message })? {
            ApiResponse { status: status @ 400.., body } => {
                Err(ApiError { status, message: from_json(&body).map_or(body, |ErrorResponse { error }| error) })
            }
            ApiResponse { body, .. } => Ok(body),
        }
    }
}

impl ApiRequest {
    /// A request with a JSON body.
    pub(crate) fn with(method: &'static str, path: impl Into<String>, body: &impl Serialize) -> Self {
        Self { method, path: path.into(), body: serde_json::to_string(body).ok().map(RequestBody::Json) }
    }
}
