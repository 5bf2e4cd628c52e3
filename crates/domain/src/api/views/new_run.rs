//! Requests that start a run: from an experiment file, from transcripts, or as a scan of another run.

use crate::{
    Error,
    experiment::{Experiment, scanning::OwnScanner},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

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

/// A request to have a judge read a run's traces.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScanRequest {
    /// The names of built-in scanners.
    pub scanners: Vec<String>,
    /// The user's own scanners, by name.
    pub own: BTreeMap<String, OwnScanner>,
    /// One judge, or two to compare. Each is a model's name, `PROVIDER:NAME`, or a server's table in TOML.
    pub judges: Vec<String>,
    /// How many items to draw at random. If unset, all are scanned.
    pub items: Option<usize>,
    /// The imported label or verdict that answers the same question as the scanners.
    pub label: Option<String>,
    /// Turns the judges' thinking on or off.
    pub thinking: Option<bool>,
    /// Reads the replies to this kind of hint, in place of the unhinted ones.
    pub hint: Option<String>,
}

/// A request to import uploaded files, or to preview that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ImportRequest {
    /// The `path` of each upload.
    pub files: Vec<String>,
    /// Which of the files' fields holds what, each as `OURS=THEIRS`.
    pub fields: Vec<String>,
}

/// What the first rows of some files hold, and how a mapping reads them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ImportPreview {
    /// The fields that a mapping can name.
    pub fields: Vec<FieldExample>,
    /// The first row of each file: where it is, and the start of each value that the mapping takes from it.
    pub rows: Vec<(String, Vec<FieldExample>)>,
    /// Why the mapping does not fit.
    pub problem: Option<String>,
}

/// A field, with the start of one of its values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FieldExample {
    pub name: String,
    pub example: String,
}
