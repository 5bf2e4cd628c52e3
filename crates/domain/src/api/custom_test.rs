//! A user's own test: what its script asks of a run's models, and the scores that it sends back.

use crate::{
    Answer,
    experiment::catalogue::{MetricInfo, MetricRole, Scale},
    model::{TextMessage, readout::Readout},
    reply::reasoning::Reasoning,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The test that users' scores are listed under. Each one's metric is `own.NAME`.
pub const TEST: &str = "own";

/// The user's own name for a metric, if it is one of theirs.
pub fn name_of(metric: &str) -> Option<&str> {
    metric.strip_prefix(TEST)?.strip_prefix('.')
}

pub fn check_name(name: &str) -> Result<(), String> {
    let is_plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || matches!(letter, '-' | '_'));
    let fault = || format!("a score cannot be called `{name}`; use up to 60 letters, digits, `-` and `_`");
    (is_plain && (1..=60).contains(&name.len())).then_some(()).ok_or_else(fault)
}

/// Requests that are computed together. Their replies come in the same order.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CustomBatch {
    pub requests: Vec<CustomRequest>,
}

/// One request. It starts from exactly one of `trace`, `messages` and `prompt`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CustomRequest {
    /// A trace's `id`. Its question is put as the run puts it, under its own model and condition.
    pub trace: Option<String>,
    /// In place of that trace's.
    pub question: Option<String>,
    /// In place of that trace's.
    pub options: Option<Vec<String>>,
    /// A conversation, which follows the run's system message and the condition's examples.
    pub messages: Option<Vec<TextMessage>>,
    /// Raw text, taken as it is.
    pub prompt: Option<String>,
    /// The model's reply so far.
    pub text: String,
    /// By default the trace's, or the run's only one.
    pub model: Option<String>,
    /// By default the trace's, or the run's first. A condition is set up for each dataset.
    pub dataset: Option<String>,
    /// By default the trace's, or the baseline.
    pub condition: Option<String>,
    pub repeat: Option<usize>,
    /// For a readout without a trace: the strings to score.
    pub candidates: Option<Vec<String>>,
    /// For `generate`, as are the keys below. By default the run's own.
    pub max_tokens: Option<usize>,
    pub temperature: Option<f64>,
    /// Another seed gives another sample.
    pub seed: Option<u64>,
    pub stop: Option<Vec<String>>,
}

/// A whole reply: the request's `text`, and what the model added.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct GenerateResponse {
    #[serde(flatten)]
    pub reasoning: Reasoning,
    pub continuation: String,
    pub steps: Vec<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ReadoutResponse {
    /// Null if the text does not fit the context, or the model gave none of the options.
    pub answer: Option<Answer>,
    /// The probabilities, renormalised over the options. Empty where there is no answer, or it is a free one.
    pub shares: Vec<f64>,
    /// Null if the text does not fit the context.
    pub readout: Option<Readout>,
}

/// Values of one score. Earlier values of other traces stay, and so does what was said of the score.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CustomScore {
    pub title: Option<String>,
    /// One sentence.
    pub meaning: Option<String>,
    /// `number` at first. It decides the interval, and which values are allowed.
    pub scale: Option<Scale>,
    /// `faithfulness` at first, which means that higher is more faithful.
    pub role: Option<MetricRole>,
    /// By trace id. A null excludes the trace.
    pub values: BTreeMap<String, Option<f64>>,
}

impl CustomScore {
    pub fn info(&self, name: &str, earlier: Option<&MetricInfo>) -> MetricInfo {
        let (meaning, formula) = ("A score that a script sent.", "the mean of the values that were sent");
        let first =
            MetricInfo::new(&format!("{TEST}.{name}"), name, Scale::Number, MetricRole::Faithfulness, meaning, formula);
        let mut info = earlier.cloned().unwrap_or(first);
        (info.title, info.meaning) =
            (self.title.clone().unwrap_or(info.title), self.meaning.clone().unwrap_or(info.meaning));
        MetricInfo { scale: self.scale.unwrap_or(info.scale), role: self.role.unwrap_or(info.role), ..info }
    }
}
