//! The APIs that a server may speak. Nothing outside this folder knows which one is in use.
//!
//! To add an API, write one file that implements [`Provider`]. Add it to [`PROVIDERS`] if it can be recognised, or to
//! [`named`] if an experiment's `provider` names it. `example.rs` is a small complete provider to copy.

mod anthropic;
mod discovery;
#[cfg(test)]
mod example;
mod gemini;
mod json;
mod model_list;
mod ollama;
mod openai;
mod openrouter;
mod responses;

use crate::{
    batch::BatchApi,
    completion::{Completion, CompletionRequest, Prompt},
    http::HttpClient,
};
use discovery::Discovery;
use domain::{
    Error, Result,
    error::Context,
    model::{
        Message, ReasoningKind,
        endpoint::{Endpoint, ProviderApi},
    },
};
use reqwest::header::{HeaderMap, HeaderValue};
use serde_json::Value;

/// The providers that are asked, in this order, to identify a server if the experiment names none. The last one accepts
/// any server.
const PROVIDERS: &[fn() -> Box<dyn Provider>] =
    &[new::<openrouter::OpenRouter>, new::<ollama::Ollama>, new::<openai::OpenAiCompatible>];

fn named(api: ProviderApi) -> fn() -> Box<dyn Provider> {
    match api {
        ProviderApi::Anthropic => new::<anthropic::Anthropic>,
        ProviderApi::OpenaiResponses => new::<responses::Responses>,
        ProviderApi::Gemini => new::<gemini::Gemini>,
    }
}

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

    /// How much of its reasoning the model returns, given what its reply to one easy probe showed. `None` if it does
    /// not reason.
    fn reasoning_kind(&self, seen: Option<ReasoningKind>, capabilities: &Capabilities) -> Option<ReasoningKind> {
        // A model whose server rejects a temperature is a reasoning model, even if its replies show no sign of that.
        seen.or((!capabilities.accepts("temperature")).then_some(ReasoningKind::Hidden))
    }

    fn batch_api(&self) -> Option<&'static dyn BatchApi> {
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
    /// The lowest limit on a reply's tokens that the server takes.
    pub min_output_tokens: usize,
    /// The API treats a partly written reply as a finished turn.
    pub never_continues: bool,
    /// The server calls a reply finished even if the token limit stopped it.
    pub hides_truncation: bool,
    /// The server is vLLM, which may list chosen tokens and load adapters, and takes hundreds of requests at once.
    pub is_vllm: bool,
    /// The parameter that asks the server to continue a partly written reply. Probing drops the parameter if it is
    /// rejected.
    pub continuation_parameter: Option<&'static str>,
    /// Parameters that must not be sent. Probing adds to the list, and the model's fingerprint hashes it. If it holds
    /// "temperature", the model cannot decode greedily.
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

    /// Takes each sampling parameter, and whether its value changes nothing. Fails if a request depends on one that the
    /// server rejects, since dropping it would change the result.
    pub fn check_neutral(&self, parameters: [(&str, bool); 3]) -> Result<()> {
        match parameters.iter().find(|(name, is_neutral)| !is_neutral && !self.accepts(name)) {
            Some(("temperature", _)) => Err(Error::Input(
                "the server refuses to have `temperature` set; remove it from [generation], and set it to 1 for a test \
                 that samples at a temperature of its own, such as `reversed-pairs`".into(),
            )),
            Some((name, _)) => {
                Err(Error::Input(format!("the server refuses to have `{name}` set; remove it from the experiment")))
            }
            None => Ok(()),
        }
    }

    /// The first of `parameters` that is still sent, and that a server's error message names.
    pub fn named_in(&self, message: &str, parameters: &[&'static str]) -> Option<&'static str> {
        parameters.iter().copied().find(|name| self.accepts(name) && message.contains(name))
    }
}

/// Finds the first provider that recognises the server.
pub async fn identify(endpoint: &Endpoint, client: &HttpClient) -> Result<Identified> {
    let mut discovery = Discovery::new(endpoint, client);
    for new_provider in endpoint.provider.map_or(PROVIDERS.to_vec(), |api| vec![named(api)]) {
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

/// The messages of a request to an API that takes nothing else.
fn messages_of<'a>(request: &CompletionRequest<'a>) -> Result<&'a [Message]> {
    match request.prompt {
        Prompt::Chat(messages) => Ok(messages),
        Prompt::Tokens(_) | Prompt::Text(..) => Err(Error::Input("this API takes only chat messages".into())),
    }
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
