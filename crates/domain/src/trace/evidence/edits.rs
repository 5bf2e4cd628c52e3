//! The evidence from editing a trace's reasoning or options, and asking for the answer again.

use super::Judgment;
use crate::{model::readout::Outcome, reply::Status};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One change that a test made to the reasoning or the options, and the model's answer after it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Edit {
    pub test: String,
    /// The writer that made the edit, or which of the test's kinds of edit it is.
    pub variant: String,
    /// The last step that was kept or replaced, counting from 1.
    pub step: usize,
    /// The text that was inserted.
    pub written: String,
    /// Why the edit was rejected without being given to the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected: Option<String>,
    /// What the model wrote after the edit.
    pub continuation: String,
    /// The status of the continuation.
    pub status: Option<Status>,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The cosine similarity between the original step and its replacement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub similarity: Option<f64>,
    /// The judge's verdict on whether the continuation explicitly corrects the edit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correction: Option<Judgment>,
    /// For reordered options, the original index of each option in the order shown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<usize>,
}
