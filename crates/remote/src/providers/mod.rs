//! The APIs that a server may speak. Nothing outside this folder knows which one is in use.
//!
//! To add an API, write one file that implements [`Provider`], and add it to [`PROVIDERS`]. `example.rs` is a small
//! complete provider to copy.

mod discovery;
#[cfg(test)]
mod example;
mod json;
mod model_list;
mod ollama;
mod openai;
mod openrouter;

use crate::{
    completion::{Completion, CompletionRequest},
    http::HttpClient,
};
use discovery::Discovery;
use domain::{Error, Result, error::Context, model::endpoint::Endpoint};
use reqwest::header::{HeaderMap, HeaderValue};
use serde_json::Value;

/// Every provider, in the order in which they are asked to identify a server. The last one accepts any server.
const PROVIDERS: &[fn() -> Box<dyn Provider>] =
    &[new::<openrouter::OpenRouter>, new::<ollama::Ollama>, new::<openai::OpenAiCompatible>];

/// One HTTP API for language models. A provider only translates: retries, rate limits, probing and the validation of
/// replies are shared by all of them.
#[async_trait::async_trait]
pub trait Provider: Send + Sync {
    /// The headers that every request carries. `api_key` is `None` if the experiment names no `api_key_env`.
    fn auth(&self, api_key: Option<&str>) -> Headers;

    /// Describes the server, or returns `None` if it does not speak this API. A provider may decide from the URL alone
    /// or send GET requests, and may keep what it learns in `self`.
    async fn identify(&mut self, discovery: &mut Discovery<'_>) -> Result<Option<ServerInfo>>;

    /// What the server is known to accept before it is probed.
    fn capabilities(&self) -> Capabilities;

    /// The URL to POST to, and the request's body.
    fn encode(&self, target: &Target, request: &CompletionRequest) -> Result<(String, Value)>;

    /// Reads a successful response. An error says why the response is invalid, and the request is then retried.
    fn decode(&self, json: &Value) -> Result<Completion, String>;

    /// Chooses a parameter to stop sending, after the server has rejected a probe with this error message. The probe is
    /// then sent again with that parameter in `refused_parameters`. `None` gives up.
    fn parameter_to_drop(&self, _message: &str, _capabilities: &Capabilities) -> Option<&'static str> {
        None
    }
}

/// HTTP headers, as names and values.
pub type Headers = Vec<(&'static str, String)>;

/// What a server says about itself and the model.
#[derive(Default)]
pub struct ServerInfo {
    /// Everything the server reports that could change a result. The model's fingerprint hashes this, so a change to
    /// its shape discards users' cached responses.
    pub version: Value,
    /// `version` includes a hash of the weights.
    pub has_digest: bool,
    /// The context length in tokens. An experiment's `context` can only lower it.
    pub context: Option<usize>,
    /// The models on offer, which an error suggests if the experiment's `name` is unknown.
    pub models: Vec<String>,
    /// For a router, the upstream host that every request is sent to.
    pub upstream: Option<String>,
}

/// What a server accepts. The default is a chat-only API that takes every parameter.
#[derive(Default)]
pub struct Capabilities {
    /// How the server takes a prompt without applying its chat template, which the exact protocol needs. `None` if it
    /// cannot.
    pub raw_prompt: Option<RawPrompt>,
    /// The limit on one reply's tokens, if there is one apart from the context length.
    pub max_output_tokens: Option<usize>,
    /// The parameter that asks the server to continue a partly written reply. Probing drops the parameter if it is
    /// rejected.
    pub continuation_parameter: Option<&'static str>,
    /// Parameters that must not be sent. Probing adds to the list, and the model's fingerprint hashes it. If it holds
    /// "temperature", the model is taken to be a reasoning model that cannot decode greedily.
    pub refused_parameters: Vec<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RawPrompt {
    /// As token ids, or as text.
    Tokens,
    /// As text only, which the server tokenises itself.
    Text,
}

/// The server and model that a request is encoded for.
#[derive(Default)]
pub struct Target {
    /// The base URL, which usually ends in `/v1`.
    pub url: String,
    /// The model's name on the server.
    pub model: String,
    /// The context length in tokens.
    pub context: usize,
    /// The provider's capabilities, with what probing has found since.
    pub capabilities: Capabilities,
    /// The tokens that end a reply to a raw prompt.
    pub end_ids: Vec<u32>,
}

/// The provider that recognised a server.
pub struct Identified {
    pub provider: Box<dyn Provider>,
    pub auth_headers: HeaderMap,
    pub info: ServerInfo,
}

impl Capabilities {
    pub fn accepts(&self, parameter: &str) -> bool {
        !self.refused_parameters.contains(&parameter)
    }
}

/// Finds the first provider that recognises the server.
pub async fn identify(endpoint: &Endpoint, client: &HttpClient) -> Result<Identified> {
    let mut discovery = Discovery::new(endpoint, client);
    for new_provider in PROVIDERS {
        let mut provider = new_provider();
        let auth_headers = sensitive_headers(provider.auth(client.api_key()))?;
        discovery.authenticate_with(&auth_headers);
        if let Some(info) = provider.identify(&mut discovery).await? {
            return Ok(Identified { provider, auth_headers, info });
        }
    }
    Err(Error::Input("the server speaks no API that Throughline knows; check `url`".into()))
}

fn new<P: Provider + Default + 'static>() -> Box<dyn Provider> {
    Box::new(P::default())
}

/// The usual `Authorization: Bearer` header, if there is a key.
fn bearer(api_key: Option<&str>) -> Headers {
    Vec::from_iter(api_key.map(|key| ("authorization", format!("Bearer {key}"))))
}

/// Marks every value as sensitive, so that the HTTP library never prints it.
fn sensitive_headers(headers: Headers) -> Result<HeaderMap> {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        let mut value =
            HeaderValue::try_from(value).or_input("the key cannot be sent; set the variable to the key alone")?;
        value.set_sensitive(true);
        map.insert(name, value);
    }
    Ok(map)
}
