//! Requests that start a run, from an experiment file or from published transcripts.

use crate::{Error, experiment::Experiment};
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

/// Why an experiment file cannot run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DraftProblem {
    pub message: String,
    /// The dotted path of the setting at fault, such as `items`, `generation.max_tokens` or `interventions.1.heads`.
    /// Interventions count from 0. Null if the problem is not about one setting.
    pub key: Option<String>,
}

impl From<Error> for DraftProblem {
    fn from(error: Error) -> Self {
        Self { message: error.to_string(), key: error.key().map(String::from) }
    }
}

/// A request to download and import a published set of transcripts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Release {
    pub release: String,
}
