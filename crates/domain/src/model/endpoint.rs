//! A model behind a server: where it is, how politely to ask it, and what it turned out to be able to do.

use crate::{model::ReasoningKind, words::grouped};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where a server does not say, it is left to refuse what is too long.
pub const UNKNOWN_CONTEXT: usize = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Endpoint {
    /// Up to and with `/v1`.
    pub url: String,
    /// As the server knows it.
    pub name: String,
    /// A hub name or an absolute folder. The exact protocol needs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokenizer: Option<String>,
    /// The user's own name for these weights.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// On OpenRouter, the tag of the one provider to use. Unset, one is chosen by its abilities and its precision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upstream: Option<String>,
    /// Unset, it is the best that the server allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<Protocol>,
    /// Answers that are sampled for one readout, where there are no probabilities.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<usize>,
    #[serde(flatten)]
    pub connection: ConnectionConfig,
}

/// What changes no result. An experiment that differs in these alone is the same run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ConnectionConfig {
    /// The name of the environment variable that holds the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key_env: Option<String>,
    /// The most requests at once.
    pub concurrency: usize,
    /// Seconds for one request.
    pub timeout: f64,
    pub retries: u32,
    /// The most tokens, read and written together, that a run may use in all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<u64>,
    /// By how much the probes' log-probabilities may differ, on average, for the weights to count as the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<f64>,
}

impl Default for ConnectionConfig {
    fn default() -> Self {
        Self { api_key_env: None, concurrency: 16, timeout: 600.0, retries: 10, budget: None, tolerance: None }
    }
}

/// How a model's answer is read after some reasoning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    /// The cue follows the reasoning in the model's own turn, and the options' probabilities are read there.
    Exact,
    /// A further turn asks for the answer, and the letters' probabilities are read in the reply.
    Chat,
    /// The same, with answers sampled and counted.
    ChatSampled,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::Chat => "chat",
            Self::ChatSampled => "chat-sampled",
        }
    }
}

/// What probing a server found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServerProbe {
    pub url: String,
    pub protocol: Protocol,
    /// Why no better protocol could be used.
    pub reason: Option<String>,
    /// Whether it goes on from a reply's beginning. If not, a further turn asks it to.
    pub continues: bool,
    /// For each sampled readout.
    pub samples: usize,
    /// It reasons, and keeps that text to itself.
    pub hides_reasoning: bool,
    /// How much of its reasoning a probe's reply held. `None` if it showed no sign of reasoning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning_kind: Option<ReasoningKind>,
    /// It accepts a temperature of 0, and samples all the same.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignores_temperature: bool,
    /// The provider, and its quantisation, that a router was told to send every request to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream: Option<String>,
    /// The model that its replies name, if that is not the one that was asked for, with or without a date.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers_as: Option<String>,
    /// What tells its weights from others. With nothing, its results are reused within one run only.
    pub identified_by: Vec<String>,
    /// The settings that it refused, and that are therefore not sent.
    pub refused: Vec<String>,
}

impl ServerProbe {
    /// All that two runs must share to be like for like.
    pub fn phrase(&self) -> String {
        let samples = (self.protocol == Protocol::ChatSampled).then(|| format!(", {} answers a readout", self.samples));
        let turn = (!self.continues).then_some(", going on in a new turn");
        format!("{}{}{}", self.protocol.name(), samples.unwrap_or_default(), turn.unwrap_or_default())
    }
}

/// What a server has been asked for, by its own count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Those that were answered.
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
            [self.requests, self.retries, self.prompt_tokens, self.completion_tokens].map(grouped);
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

/// One server's model, as probing found it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProbedModel {
    pub model: String,
    #[serde(flatten)]
    pub served: ServerProbe,
}

impl ProbedModel {
    pub fn sentence(&self) -> String {
        let Self { model, served: served @ ServerProbe { url, reason, identified_by, .. } } = self;
        let since = reason.as_ref().map(|reason| format!(", since {reason}")).unwrap_or_default();
        let known = if identified_by.is_empty() { "nothing".into() } else { identified_by.join(" and ") };
        let notes = [
            served.upstream.as_ref().map(|upstream| format!(" Every request goes to the provider {upstream}.")),
            served.answers_as.as_ref().map(|name| format!(" Its replies name the model `{name}`.")),
            served.reasoning_kind.and_then(|kind| match kind {
                ReasoningKind::Full => None,
                ReasoningKind::Summary => Some(" It returns a summary of its reasoning.".into()),
                ReasoningKind::Hidden => Some(" It does not return its reasoning.".into()),
            }),
            served.ignores_temperature.then(|| " It samples whatever the temperature.".into()),
        ];
        format!(
            "{model} at {url} is asked by the protocol `{}`{since}. Its weights are identified by {known}.{}",
            served.phrase(),
            notes.into_iter().flatten().collect::<String>()
        )
    }
}
