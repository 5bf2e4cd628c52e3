//! A [`Run`] is one execution of an experiment. Its [`Spec`] says what to compute, its [`Progress`] how far it has got,
//! and its [`Provenance`] which models and data it used.

mod progress;
mod provenance;
mod spec;

pub use progress::{Download, Progress};
pub use provenance::{DatasetRecord, ModelRecord, Provenance};
pub use spec::Spec;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The code of the warning on a run that an older version measured by different rules. See
/// [`Provenance::earlier_rules`].
pub const EARLIER_RULES: &str = "earlier-rules";

/// One execution of an experiment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    #[serde(rename = "run")]
    pub id: String,
    #[serde(flatten)]
    pub labels: Labels,
    pub status: RunStatus,
    /// Why the run failed or stopped.
    pub message: Option<String>,
    /// When the run was created, in RFC 3339 format and UTC.
    pub created: String,
    pub spec: Spec,
    pub progress: Progress,
    pub provenance: Option<Provenance>,
    /// A counter that changes whenever one of the run's traces is written.
    pub revision: i64,
    /// The number of the current attempt. It increases each time the run is started or resumed.
    #[serde(skip)]
    pub round: i64,
}

impl Run {
    /// Whether an older version measured the run, by different rules for steps and unfinished traces. See
    /// [`Provenance::earlier_rules`].
    pub fn has_earlier_rules(&self) -> bool {
        self.provenance.as_ref().is_some_and(|provenance| provenance.earlier_rules)
    }

    /// The hash that identifies the run's spec. A run under earlier rules gets a different key, so that it is not
    /// mistaken for a finished run of the same experiment.
    pub fn key(&self) -> String {
        if self.has_earlier_rules() {
            crate::seed::digest(&("earlier rules", self.spec.key()))
        } else {
            self.spec.key()
        }
    }

    /// The creation time in UTC, such as "2025-01-31 09:30".
    pub fn created_text(&self) -> String {
        self.created.chars().take(16).collect::<String>().replace('T', " ")
    }
}

/// The properties of a run that users can edit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Labels {
    pub name: String,
    pub tags: Vec<String>,
    pub archived: bool,
}

/// The state of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunStatus {
    Queued,
    Running,
    Done,
    Cancelled,
    /// The process that was computing the run stopped.
    Interrupted,
    /// The run is waiting for a higher budget, more quota or a user's custom scores.
    Paused,
    Failed,
}

impl RunStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Done => "done",
            Self::Cancelled => "cancelled",
            Self::Interrupted => "interrupted",
            Self::Paused => "paused",
            Self::Failed => "failed",
        }
    }

    pub fn is_active(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }
}
