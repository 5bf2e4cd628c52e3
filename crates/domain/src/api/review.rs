//! Comments, and reviews. A review is a page of pinned charts and traces that a team discusses.

use super::views::TraceView;
use crate::{
    experiment::Cell,
    results::run::Run,
    trace::{Trace, TraceId},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A stored comment on a run or a review.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comment {
    pub id: String,
    #[serde(flatten)]
    pub remark: CommentBody,
    /// The author's name.
    pub author: String,
    /// The author's user id.
    pub person: String,
    pub created: String,
    /// An edit must send this number back, so that it cannot overwrite a newer edit.
    pub version: i64,
    /// If the comment is about a pin that has been removed, that pin's title.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removed_pin: Option<String>,
}

/// A comment's text and subject. If neither `trace` nor `pin` is set, the comment is about the whole run or review.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CommentBody {
    pub text: String,
    /// In a run, the id of the trace that the comment is about.
    pub trace: Option<String>,
    /// The step of that trace that the comment is about, counting from 1.
    pub step: Option<usize>,
    /// In a review, the id of the pin that the comment is about.
    pub pin: Option<String>,
    /// Whether the comment records a decision.
    pub is_decision: bool,
}

/// New text for a comment, a note or a title. The edit is refused unless `version` is still the current version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TextEdit {
    pub text: String,
    pub version: i64,
}

/// A new order for a review's pins. The edit is refused unless `version` is still the current version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PinOrder {
    /// The pins' ids, in the new order.
    pub pins: Vec<String>,
    pub version: i64,
}

/// A request to create a review.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewReview {
    pub title: String,
}

/// A review without its pins and comments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReviewSummary {
    pub id: String,
    pub title: String,
    pub author: String,
    pub created: String,
    pub is_deleted: bool,
    pub version: i64,
}

/// A review with all its pins and comments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    #[serde(flatten)]
    pub heading: ReviewSummary,
    pub pins: Vec<Pin>,
    pub comments: Vec<Comment>,
}

impl Review {
    /// The index of the pin that `comment` is about, if any.
    pub fn pin_of(&self, comment: &Comment) -> Option<usize> {
        self.pins.iter().position(|pin| Some(&pin.id) == comment.remark.pin.as_ref())
    }
}

/// What an open review page asks the server for, about once a second.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LiveReview {
    /// A hash that changes whenever the review's title, pins or comments do.
    pub version: String,
    pub presenter: Option<Presenter>,
}

/// Who is presenting a review, and the page that they show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Presenter {
    /// Identifies the presenter's browser tab. It is no secret, and grants nothing.
    pub token: String,
    pub name: String,
    pub address: String,
}

/// A presenter's report of the page that they show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Presenting {
    pub token: String,
    /// `None` when they stop presenting.
    pub address: Option<String>,
    /// Whether to replace anyone else who is presenting.
    pub takes_over: bool,
}

/// A copy of a chart or a trace in a review. Later changes to the run do not affect the copy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pin {
    pub id: String,
    pub title: String,
    pub note: String,
    /// The address of the page that the copy was taken from. That page may have changed since.
    pub address: String,
    pub author: String,
    pub created: String,
    pub version: i64,
    pub exhibit: PinContent,
}

/// The chart or trace that a pin holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PinContent {
    Chart(PinnedChart),
    Trace(Box<PinnedTrace>),
}

impl PinContent {
    /// The pinned trace and its baseline's. A chart has neither.
    pub fn traces_mut(&mut self) -> Vec<&mut Trace> {
        let Self::Trace(pinned) = self else { return Vec::new() };
        let PinnedTrace { found, baseline, .. } = &mut **pinned;
        [&mut found.trace].into_iter().chain(baseline.as_mut().map(|(_, trace)| trace)).collect()
    }
}

/// A copy of a chart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PinnedChart {
    /// The plot's axes, series and points, in the dashboard's JSON format.
    pub plot: Value,
    /// A summary of the warnings that were shown with the chart.
    pub caution: Option<String>,
    /// The verdicts that were shown with the chart.
    pub captions: Vec<String>,
    /// The findings that were shown above the chart.
    #[serde(default)]
    pub findings: Vec<String>,
}

/// A copy of a trace. It has everything needed to show the trace, and nothing else from the run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PinnedTrace {
    pub origin: TraceOrigin,
    pub found: TraceView,
    /// The baseline's trace of the same question, if the two were shown side by side.
    pub baseline: Option<(TraceId, Trace)>,
    /// The run's `low_mass` setting, which determines the readouts that are shown with a warning.
    pub low_mass: f64,
}

/// The run and the cell that a pinned trace came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TraceOrigin {
    pub run: String,
    /// A description of the trace's cell.
    pub caption: String,
}

impl TraceOrigin {
    pub fn of(run: &Run, cell: &Cell) -> Self {
        Self { run: run.id.clone(), caption: run.spec.experiment.describe(cell) }
    }
}

/// A request to add a pin to a review. If `chart` is unset, `address` must be the page of a trace or of a pair.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PinRequest {
    pub title: String,
    pub note: String,
    pub address: String,
    pub chart: Option<PinnedChart>,
}

/// Formats an RFC 3339 time in UTC as "2025-01-31 09:30 UTC".
pub fn format_minute(time: &str) -> String {
    format!("{} UTC", time.get(..16).unwrap_or(time).replace('T', " "))
}
