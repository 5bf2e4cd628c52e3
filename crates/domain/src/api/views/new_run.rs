//! Requests that start a run, from an experiment file or from published transcripts.

use crate::experiment::Experiment;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The text of an experiment file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExperimentDraft {
    pub toml: String,
}

/// What an experiment file would run, once it has been validated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DraftSummary {
    pub experiment: Experiment,
    pub cells: usize,
    /// An upper bound, because a dataset may have fewer items than were requested.
    pub traces: u64,
    /// For each model, the tests that the model supports.
    pub tests_by_model: Vec<(String, Vec<String>)>,
}

/// A request to download and import a published set of transcripts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Release {
    pub release: String,
}
