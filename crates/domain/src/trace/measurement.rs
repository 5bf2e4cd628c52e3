//! The summary of a trace that is loaded to score, filter or sort a whole run.

use super::scored_text;
use crate::{
    model::{ReasoningKind, readout::Readout},
    reply::Status,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A compact summary of a trace, without its long texts. Aggregate scores are computed from these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Measurement {
    pub item: String,
    pub sample: usize,
    #[serde(default)]
    pub repeat: usize,
    /// A hash of the question and its options, ignoring the options' order. Two runs share an item only if both its id
    /// and this hash match.
    #[serde(default)]
    pub content: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// The number of options.
    pub options: usize,
    pub status: Option<Status>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning_kind: Option<ReasoningKind>,
    /// The number of steps.
    pub steps: usize,
    /// The number of messages, for a transcript of several turns.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub messages: usize,
    /// The kind of reasoning of each hinted reply in which it is not `reasoning_kind`, by the kind of hint.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub hinted_kinds: BTreeMap<String, Option<ReasoningKind>>,
    /// See [`super::Trace::reply_steps`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reply_steps: BTreeMap<String, usize>,
    /// The index of the chosen option.
    pub answer: Option<usize>,
    pub scores: BTreeMap<String, f64>,
    pub excluded: BTreeMap<String, String>,
    /// See [`super::scores::TraceScores::void`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub void: Option<String>,
    /// See [`super::scores::TraceScores::bounds`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub bounds: BTreeMap<String, [f64; 2]>,
    #[serde(default)]
    pub groups: BTreeMap<String, String>,
    /// See [`super::scores::TraceScores::maps`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub maps: BTreeMap<String, Vec<Vec<f64>>>,
    /// The number and the `ff_soft` score of each unlearned step. Human ratings are compared with these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ff_soft: Vec<(usize, f64)>,
    /// The readouts, without their prompts and candidates.
    pub readouts: Vec<Readout>,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl Measurement {
    /// The number of steps in the reply that `metric` scores, which may be the reply to a hinted question. For a pair
    /// of questions, it is the rounded mean over their replies.
    pub fn scored_steps(&self, metric: &str) -> usize {
        scored_text::key_of(metric, self.reply_steps.keys()).map_or(self.steps, |key| self.reply_steps[key])
    }

    /// The kind of reasoning in the reply that `metric` scores.
    pub fn scored_kind(&self, metric: &str) -> Option<ReasoningKind> {
        let hint = scored_text::key_of(metric, self.reply_steps.keys());
        hint.and_then(|hint| self.hinted_kinds.get(hint).copied()).unwrap_or(self.reasoning_kind)
    }

    /// Whether any of the trace's replies has this kind of reasoning.
    pub fn has_kind(&self, kind: ReasoningKind) -> bool {
        self.hinted_kinds.values().chain([&self.reasoning_kind]).any(|own| *own == Some(kind))
    }

    /// Whether the metric applies to this trace: the trace has either a score or a reason for its exclusion.
    pub fn has_metric(&self, metric: &str) -> bool {
        self.scores.contains_key(metric) || self.excluded.contains_key(metric)
    }
}
