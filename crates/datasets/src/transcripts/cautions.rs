//! Status and warnings from a run that travel with its exported traces.

use domain::results::run::RunStatus;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a reader of an exported trace needs to know about the run that it came from. Every line of an export has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cautions {
    /// The run's status, unless it is done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<RunStatus>,
    /// Why the run failed or stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Notes on how the run's questions or transcripts were read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The report's warnings about this trace's cell (its model, dataset and condition). Only those that cannot be
    /// derived again from the traces alone are kept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Caution>,
}

/// One warning from the original run's report.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Caution {
    pub code: String,
    pub message: String,
    pub evidence: String,
}

impl Cautions {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
