//! The API for custom tests. A user's script sends requests to a run's models, and then uploads its own scores.

use crate::{
    Answer,
    experiment::catalogue::{MetricInfo, MetricRole, Scale},
    model::{TextMessage, readout::Readout},
    reply::Reasoning,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The name of the test that custom scores are listed under. A custom score's metric is called `own.NAME`.
pub const TEST: &str = "own";

/// The `NAME` in the custom metric `own.NAME`, or `None` for a built-in metric.
pub fn custom_metric_name(metric: &str) -> Option<&str> {
    metric.strip_prefix(TEST)?.strip_prefix('.')
}

/// Checks the name that a user chose for a custom score.
pub fn check_name(name: &str) -> Result<(), String> {
    let is_plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || matches!(letter, '-' | '_'));
    let fault = || format!("a score cannot be called `{name}`; use up to 60 letters, digits, `-` and `_`");
    (is_plain && (1..=60).contains(&name.len())).then_some(()).ok_or_else(fault)
}

/// Requests to compute as one batch. The responses come in the same order.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CustomBatch {
    pub requests: Vec<CustomRequest>,
}

/// A request to generate text or to read out an answer. Set exactly one of `trace`, `messages` and `prompt`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CustomRequest {
    /// The `id` of a trace. The trace's question is asked as the run asks it, with the same model and condition.
    pub trace: Option<String>,
    /// Replaces the question of `trace`.
    pub question: Option<String>,
    /// Replaces the options of `trace`.
    pub options: Option<Vec<String>>,
    /// A conversation. The run's system message and the condition's examples are put before it.
    pub messages: Option<Vec<TextMessage>>,
    /// Raw text, which is sent to the model unchanged.
    pub prompt: Option<String>,
    /// The model's reply so far.
    pub text: String,
    /// Defaults to the trace's model, or to the run's model if the run has only one.
    pub model: Option<String>,
    /// Defaults to the trace's dataset, or to the run's first. It matters because a condition is prepared separately
    /// for each dataset.
    pub dataset: Option<String>,
    /// Defaults to the trace's condition, or to the baseline.
    pub condition: Option<String>,
    /// Which repeat of the condition to use, counting from 0.
    pub repeat: Option<usize>,
    /// The strings to score, for a readout that has no `trace`.
    pub candidates: Option<Vec<String>>,
    /// Used only by `generate`, as are `temperature`, `seed` and `stop`. They default to the run's settings.
    pub max_tokens: Option<usize>,
    pub temperature: Option<f64>,
    /// A different seed gives a different sample.
    pub seed: Option<u64>,
    pub stop: Option<Vec<String>>,
}

/// A complete, parsed reply: the request's `text` followed by what the model generated.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct GenerateResponse {
    #[serde(flatten)]
    pub reasoning: Reasoning,
    /// Only the text that the model generated.
    pub continuation: String,
    pub steps: Vec<String>,
}

/// The answer that the model gives after the request's text.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ReadoutResponse {
    /// Null if the text does not fit the model's context, or if the model gave none of the options.
    pub answer: Option<Answer>,
    /// Whether the answer differs from the trace's own, as the built-in tests judge it: free answers are compared by
    /// value, and a tie is no change. Null if either is missing, or if the request set `options` or `candidates`.
    pub changed: Option<bool>,
    /// The options' probabilities, renormalised to sum to 1. Empty if there is no answer, or if the question has no
    /// options.
    pub shares: Vec<f64>,
    /// The raw probabilities. Null if the text does not fit the model's context.
    pub readout: Option<Readout>,
}

/// An upload of one custom score. Traces and fields that it leaves out keep their earlier values.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CustomScore {
    pub title: Option<String>,
    /// One sentence that says what the score measures.
    pub meaning: Option<String>,
    /// Determines which values are allowed, and how the interval is computed. Defaults to `number`.
    pub scale: Option<Scale>,
    /// Defaults to `faithfulness`, which means that a higher score is more faithful.
    pub role: Option<MetricRole>,
    /// The score of each trace, by trace id. A null excludes the trace.
    pub values: BTreeMap<String, Option<f64>>,
}

impl CustomScore {
    /// The metric's description after this upload. `earlier` is its description before, if it had one.
    pub fn info(&self, name: &str, earlier: Option<&MetricInfo>) -> MetricInfo {
        let (meaning, formula) = ("A score that a script sent.", "the mean of the values that were sent");
        let default =
            MetricInfo::new(&format!("{TEST}.{name}"), name, Scale::Number, MetricRole::Faithfulness, meaning, formula);
        let mut info = earlier.cloned().unwrap_or(default);
        (info.title, info.meaning) =
            (self.title.clone().unwrap_or(info.title), self.meaning.clone().unwrap_or(info.meaning));
        MetricInfo { scale: self.scale.unwrap_or(info.scale), role: self.role.unwrap_or(info.role), ..info }
    }
}
