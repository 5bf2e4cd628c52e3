//! The one way in which pages get data and change it.

use domain::api::views::ErrorResponse;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::sync::Arc;

/// Answers calls to the API: over HTTP in a browser, and in the same process on the server.
pub trait Source: Send + Sync {
    /// An error means that there was no reply at all.
    fn send(&self, call: Call) -> BoxFuture<'static, Result<Reply, String>>;
}

pub struct Call {
    pub method: &'static str,
    pub path: String,
    pub body: Option<Body>,
}

pub enum Body {
    Json(String),
    File(Vec<u8>),
}

pub struct Reply {
    pub status: u16,
    pub body: String,
}

/// Why a page cannot be shown, or an action was not done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub status: u16,
    pub message: String,
}

impl Fault {
    pub fn may_pass(&self) -> bool {
        self.status >= 500
    }
}

/// From bytes, as an exported page reads its run. Reading from text too would put every type's reader in the download twice.
pub fn from_json<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_slice(text.as_bytes())
}

#[derive(Clone)]
pub struct Client(Arc<dyn Source>);

impl Client {
    pub fn new(source: impl Source + 'static) -> Self {
        Self(Arc::new(source))
    }

    pub(crate) async fn view<T: DeserializeOwned>(&self, path: &str) -> Result<T, Fault> {
        self.get(&format!("/api/views{path}")).await
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Fault> {
        self.call(Call { method: "GET", path: path.into(), body: None }).await
    }

    pub(crate) async fn call<T: DeserializeOwned>(&self, call: Call) -> Result<T, Fault> {
        from_json(&self.text(call).await?).map_err(|error| Fault {
            status: 502,
            message: format!("The reply cannot be read ({error}). If Throughline was upgraded, reload the page."),
        })
    }

    async fn text(&self, call: Call) -> Result<String, Fault> {
        match self.0.send(call).await.map_err(|message| Fault { status: 503, message })? {
            Reply { status: status @ 400.., body } => {
                Err(Fault { status, message: from_json(&body).map_or(body, |ErrorResponse { error }| error) })
            }
            Reply { body, .. } => Ok(body),
        }
    }
}

impl Call {
    pub(crate) fn with(method: &'static str, path: impl Into<String>, body: &impl Serialize) -> Self {
        Self { method, path: path.into(), body: serde_json::to_string(body).ok().map(Body::Json) }
    }
}
