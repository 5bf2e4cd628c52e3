//! What a team says of its results: comments, and reviews of pinned charts and traces.

use super::views::TraceView;
use crate::{
    experiment::Cell,
    results::run::Run,
    trace::{Trace, TraceId},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comment {
    pub id: String,
    #[serde(flatten)]
    pub remark: CommentBody,
    pub author: String,
    /// The author's id.
    pub person: String,
    pub created: String,
    pub version: i64,
}

/// With no `trace` or `pin`, it is about the whole run or review.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CommentBody {
    pub text: String,
    /// In a run: a trace's id, and perhaps one of its steps, from 1.
    pub trace: Option<String>,
    pub step: Option<usize>,
    /// In a review.
    pub pin: Option<String>,
    pub is_decision: bool,
}

/// A new text for a comment, a note or a title. It is refused unless `version` is still the current one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TextEdit {
    pub text: String,
    pub version: i64,
}

/// The same for the order of a review's pins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PinOrder {
    pub pins: Vec<String>,
    pub version: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewReview {
    pub title: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReviewSummary {
    pub id: String,
    pub title: String,
    pub author: String,
    pub created: String,
    pub is_deleted: bool,
    pub version: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    #[serde(flatten)]
    pub heading: ReviewSummary,
    pub pins: Vec<Pin>,
    pub comments: Vec<Comment>,
}

impl Review {
    /// The index of the pin that a comment is on.
    pub fn pin_of(&self, comment: &Comment) -> Option<usize> {
        self.pins.iter().position(|pin| Some(&pin.id) == comment.remark.pin.as_ref())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pin {
    pub id: String,
    pub title: String,
    pub note: String,
    /// The view that it was taken from, which may have changed since.
    pub address: String,
    pub author: String,
    pub created: String,
    pub version: i64,
    pub exhibit: PinContent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PinContent {
    Chart(PinnedChart),
    Trace(Box<PinnedTrace>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PinnedChart {
    /// As the dashboard describes one.
    pub plot: Value,
    /// The warnings and the verdicts that stood with it.
    pub caution: Option<String>,
    pub captions: Vec<String>,
}

/// A trace, with all that it takes to show it and nothing else of its run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PinnedTrace {
    pub origin: TraceOrigin,
    pub found: TraceView,
    /// Where it was shown beside the baseline's.
    pub baseline: Option<(TraceId, Trace)>,
    pub low_mass: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TraceOrigin {
    pub run: String,
    /// Its cell, in words.
    pub caption: String,
}

impl TraceOrigin {
    pub fn of(run: &Run, cell: &Cell) -> Self {
        Self { run: run.id.clone(), caption: run.spec.experiment.describe(cell) }
    }
}

/// Asks for a pin. With no `chart`, the address must be that of a trace or a pair.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PinRequest {
    pub title: String,
    pub note: String,
    pub address: String,
    pub chart: Option<PinnedChart>,
}

/// An RFC 3339 time, to the minute.
pub fn minute(time: &str) -> String {
    format!("{} UTC", time.get(..16).unwrap_or(time).replace('T', " "))
}
