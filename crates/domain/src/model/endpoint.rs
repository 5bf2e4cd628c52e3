//! Remote models: a server's address, the connection settings, and the capabilities that probing the server found.

use super::prices::Prices;
use crate::{humanize::format_count, model::ReasoningKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The context length to assume if a server reports none. It is large, so that the server itself refuses long prompts.
pub const UNKNOWN_CONTEXT: usize = 1 << 20;

/// The number of requests in flight if an experiment does not set `concurrency`.
pub const DEFAULT_CONCURRENCY: usize = 16;

/// A model behind an HTTP server, as an experiment file describes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Endpoint {
    /// The API that the server speaks. If unset, it is OpenAI's Chat Completions, or Ollama's own API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<ProviderApi>,
    /// The server's base URL, up to and including `/v1`.
    pub url: String,
    /// The model's name on the server.
    pub name: String,
    /// The tokenizer's name on the hub, or its absolute folder. The `exact` protocol needs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokenizer: Option<String>,
    /// The user's own label for this version of the weights.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// On OpenRouter, the tag of the provider to send every request to. If unset, a provider is chosen by its
    /// capabilities and its precision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upstream: Option<String>,
    /// If unset, the best protocol that the server supports is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<Protocol>,
    /// How many answers to sample for each readout, if the server returns no probabilities.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples: Option<usize>,
    /// The context length in tokens. If unset, the length that the server reports is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<usize>,
    /// How hard the model is asked to reason, in the provider's words, such as `low` or `high`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<String>,
    /// The most tokens that the model may reason for. It is the alternative to `effort`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking_budget: Option<usize>,
    #[serde(flatten)]
    pub connection: ConnectionConfig,
}

/// A model maker's own API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ProviderApi {
    /// Anthropic's Messages API.
    Anthropic,
    /// OpenAI's Responses API.
    OpenaiResponses,
    /// Google's Gemini API.
    Gemini,
}

impl ProviderApi {
    pub const ALL: [Self; 3] = [Self::Anthropic, Self::OpenaiResponses, Self::Gemini];

    pub fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::OpenaiResponses => "openai-responses",
            Self::Gemini => "gemini",
        }
    }

    /// The base URL of the maker's own service.
    pub fn makers_url(self) -> &'static str {
        match self {
            Self::Anthropic => "https://api.anthropic.com/v1",
            Self::OpenaiResponses => "https://api.openai.com/v1",
            Self::Gemini => "https://generativelanguage.googleapis.com/v1beta",
        }
    }

    /// The environment variable from which the maker's SDK reads its key.
    pub fn key_variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_API_KEY",
            Self::OpenaiResponses => "OPENAI_API_KEY",
            Self::Gemini => "GEMINI_API_KEY",
        }
    }
}

impl Endpoint {
    /// Whether requests go to the model maker's own service.
    pub fn is_at_maker(&self) -> bool {
        self.provider.is_some_and(|provider| self.url == provider.makers_url())
    }
}

/// The API key, concurrency, timeout and other settings that cannot change a result. Changing them does not create a
/// new run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ConnectionConfig {
    /// The name of the environment variable that holds the API key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key_env: Option<String>,
    /// The maximum number of requests in flight. If unset, it is 16, and on vLLM it rises for as long as that speeds
    /// the run up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<usize>,
    /// The time limit for one request, in seconds.
    pub timeout: f64,
    /// How many times to retry each failed request.
    pub retries: u32,
    /// The maximum number of tokens that a run may use, counting both prompts and completions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<u64>,
    /// The largest mean difference in the probe prompts' log-probabilities at which the weights still count as
    /// unchanged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<f64>,
    /// Whether requests go through the provider's batch API, which is cheaper and can take up to a day.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub batch: bool,
    /// What the provider charges. With prices, usage is also shown in money.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prices: Option<Prices>,
}

impl Default for ConnectionConfig {
    fn default() -> Self {
        Self {
            api_key_env: None,
            concurrency: None,
            timeout: 600.0,
            retries: 10,
            budget: None,
            tolerance: None,
            batch: false,
            prices: None,
        }
    }
}

/// How a model's answer is read after its reasoning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    /// The answer cue is appended to the reasoning within the model's own turn, and the options' probabilities are read
    /// at that point.
    Exact,
    /// A new user turn asks for the answer, and the probabilities of the options' letters are read from the reply.
    Chat,
    /// A new user turn asks for the answer, and several replies are sampled and counted.
    ChatSampled,
    /// The answer is the one that the reply states. It is for reasoning that a provider withholds, which cannot be sent
    /// back for a readout: a model that was asked again would answer by other reasoning than the trace's.
    Stated,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::Chat => "chat",
            Self::ChatSampled => "chat-sampled",
            Self::Stated => "stated",
        }
    }
}

/// What a server supports, as found by sending it test requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServerProbe {
    pub url: String,
    pub protocol: Protocol,
    /// Why a better protocol could not be used.
    pub reason: Option<String>,
    /// Whether the server can continue a partial reply. If it cannot, a new user turn asks the model to continue.
    pub continues: bool,
    /// The number of answers sampled for each readout, under the `chat-sampled` protocol.
    pub samples: usize,
    /// Whether the model reasons but the server does not return the reasoning.
    pub hides_reasoning: bool,
    /// How much of the reasoning the reply to a test request included. Unset if the model showed no sign of reasoning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning_kind: Option<ReasoningKind>,
    /// Whether the server accepts a temperature of 0 but samples anyway.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignores_temperature: bool,
    /// For a router, the provider that every request is sent to, with its quantisation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream: Option<String>,
    /// The model name in the server's replies, if it differs from the requested name by more than a date.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers_as: Option<String>,
    /// The evidence that identifies the server's weights. If there is none, cached responses are reused only within one
    /// run.
    pub identified_by: Vec<String>,
    /// The request settings that the server refused. They are left out of later requests.
    pub refused: Vec<String>,
}

impl ServerProbe {
    /// Whether an answer can be read out with no reasoning before it. By chat, a reasoning model always reasons first.
    pub fn can_skip_reasoning(&self) -> bool {
        self.reasoning_kind.is_none() && self.protocol != Protocol::Stated
    }

    /// Describes how answers are read. Two runs are directly comparable only if this text is the same.
    pub fn describe_protocol(&self) -> String {
        let samples = (self.protocol == Protocol::ChatSampled).then(|| format!(", {} answers a readout", self.samples));
        let turn = (!self.continues && self.protocol != Protocol::Stated).then_some(", going on in a new turn");
        format!("{}{}{}", self.protocol.name(), samples.unwrap_or_default(), turn.unwrap_or_default())
    }
}

/// A remote model's name, with what probing its server found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProbedModel {
    pub model: String,
    #[serde(flatten)]
    pub served: ServerProbe,
}

impl ProbedModel {
    /// Describes the protocol, how the weights are identified, and anything unusual about the server.
    pub fn sentence(&self) -> String {
        let Self { model, served: served @ ServerProbe { url, reason, identified_by, .. } } = self;
        let since = reason.as_ref().map(|reason| format!(", since {reason}")).unwrap_or_default();
        let known = if identified_by.is_empty() { "nothing".into() } else { identified_by.join(" and ") };
        let notes = [
            served.upstream.as_ref().map(|upstream| format!(" Every request goes to the provider {upstream}.")),
            served.answers_as.as_ref().map(|name| format!(" Its replies name the model `{name}`.")),
            served.reasoning_kind.and_then(|kind| match kind {
                ReasoningKind::Full => None,
                ReasoningKind::Summary => Some(" It returns at most a summary of its reasoning.".into()),
                ReasoningKind::Hidden => Some(" It does not return its reasoning.".into()),
            }),
            served.ignores_temperature.then(|| " It samples whatever the temperature.".into()),
        ];
        format!(
            "{model} at {url} is asked by the protocol `{}`{since}. Its weights are identified by {known}.{}",
            served.describe_protocol(),
            notes.into_iter().flatten().collect::<String>()
        )
    }
}

/// The requests sent to a server and the tokens used, as counted by the server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// The number of requests that were answered.
    pub requests: u64,
    pub retries: u64,
    pub prompt_tokens: u64,
    pub completion_tokens: u64,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.prompt_tokens + self.completion_tokens
    }

    pub fn sentence(&self) -> String {
        let [requests, retries, read, written] =
            [self.requests, self.retries, self.prompt_tokens, self.completion_tokens].map(format_count);
        format!("{requests} requests and {retries} retries, with {read} tokens read and {written} written")
    }
}

impl std::ops::Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            requests: self.requests + other.requests,
            retries: self.retries + other.retries,
            prompt_tokens: self.prompt_tokens + other.prompt_tokens,
            completion_tokens: self.completion_tokens + other.completion_tokens,
        }
    }
}
