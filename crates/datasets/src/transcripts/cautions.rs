//! What a reader of a trace has to know about the run that it is from. An export has it in each line.

use domain::results::run::RunStatus;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cautions {
    /// The run's status, unless it is done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<RunStatus>,
    /// Why the run failed or stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// How the run's questions or transcripts were read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The report's warnings about this trace's cell that the traces alone do not show.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Caution>,
}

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
