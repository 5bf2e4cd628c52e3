//! A run: an experiment, where it stands, and what it was computed from.

use super::warning::Warning;
use crate::{
    experiment::{
        Decoding, Experiment,
        custom_dataset::{CustomDataset, DroppedRow},
    },
    model::{
        ComputeUsage, ModelCard,
        endpoint::{ConnectionConfig, Endpoint, ProbedModel, Usage},
    },
    trace::TraceId,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    #[serde(rename = "run")]
    pub id: String,
    #[serde(flatten)]
    pub labels: Labels,
    pub status: RunStatus,
    /// Why it failed or stopped.
    pub message: Option<String>,
    /// RFC 3339, in UTC.
    pub created: String,
    pub spec: Spec,
    pub progress: Progress,
    pub provenance: Option<Provenance>,
    /// Changes whenever a trace of the run is written.
    pub revision: i64,
    /// Counts its starts and resumptions.
    #[serde(skip)]
    pub round: i64,
}

/// The code of the warning that a run by earlier rules has.
pub const EARLIER_RULES: &str = "earlier-rules";

impl Run {
    pub fn has_earlier_rules(&self) -> bool {
        self.provenance.as_ref().is_some_and(|provenance| provenance.earlier_rules)
    }

    /// Its spec's key. A run by earlier rules has another, so that no experiment is taken to have been run already.
    pub fn key(&self) -> String {
        if self.has_earlier_rules() {
            crate::seed::digest(&("earlier rules", self.spec.key()))
        } else {
            self.spec.key()
        }
    }
}

/// What people may change about a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Labels {
    pub name: String,
    pub tags: Vec<String>,
    pub archived: bool,
}

/// An experiment with everything that it pointed to filled in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spec {
    pub experiment: Experiment,
    /// The prompt templates, by name.
    pub templates: BTreeMap<String, String>,
    /// The absolute folder of each adapter, and of each model that is not on the hub.
    pub folders: BTreeMap<String, String>,
    /// Each model that is behind a server.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub endpoints: BTreeMap<String, Endpoint>,
    /// Each dataset that is the user's own, with any file's absolute path.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: BTreeMap<String, CustomDataset>,
    /// It came in a bundle, so its paths and servers are a stranger's. Starting the same experiment here clears this.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_bundle: bool,
}

impl Spec {
    /// A hash of all in it that decides a trace. Specs with the same key are one run.
    pub fn key(&self) -> String {
        let mut spec = Self { from_bundle: false, ..self.clone() };
        spec.experiment.own.clear();
        spec.endpoints.values_mut().for_each(|endpoint| endpoint.connection = ConnectionConfig::default());
        crate::seed::digest(&spec)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunStatus {
    Queued,
    Running,
    Done,
    Cancelled,
    /// Its process stopped.
    Interrupted,
    /// It waits for a budget, a quota or a user's scores.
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    /// What is being done now, in words.
    pub activity: String,
    pub download: Option<Download>,
    /// Traces that are measured and stored.
    pub done: usize,
    pub total: usize,
    /// Nothing is left to do. With all traces stored there may be: more items to draw, or scores across traces.
    #[serde(default)]
    pub complete: bool,
    /// The trace that was stored last.
    pub latest: Option<TraceId>,
    /// Of the latest invocation.
    pub work: ComputeUsage,
    /// Of the invocations before it.
    pub earlier_work: ComputeUsage,
    /// Why requests to a server are being held back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<String>,
}

impl Progress {
    pub fn total_work(&self) -> ComputeUsage {
        self.earlier_work + self.work
    }

    /// From 0 to 1: of the file while one downloads, else of the traces.
    pub fn share(&self) -> f64 {
        match &self.download {
            Some(Download { bytes, total, .. }) => total.map_or(0.0, |total| *bytes as f64 / total.max(1) as f64),
            None => self.done as f64 / self.total.max(1) as f64,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Download {
    pub file: String,
    pub bytes: u64,
    pub total: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Provenance {
    /// Throughline's version, and a hash of the code that measures.
    pub build: String,
    pub models: Vec<ModelRecord>,
    pub datasets: Vec<DatasetRecord>,
    /// A hash of each adapter that the experiment names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub adapters: BTreeMap<String, String>,
    /// How each tested model's answers were read.
    #[serde(default)]
    pub protocols: BTreeMap<String, String>,
    /// Where an imported run's traces came from, and whose they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// It was measured before steps were sentences and unfinished traces were excluded. Its scores are by today's formulas.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub earlier_rules: bool,
    /// What its reader should know of how they were read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Of an imported run, the warnings that came with its traces from the run that wrote them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelRecord {
    pub name: String,
    /// The commit on the hub.
    pub revision: Option<String>,
    #[serde(flatten)]
    pub card: ModelCard,
    #[serde(default)]
    pub decoding: Option<Decoding>,
}

impl ModelRecord {
    /// If it is behind a server: how that is asked, and how much it has been. `usage` is by model.
    pub fn server_note(&self, usage: &BTreeMap<String, Usage>) -> Option<String> {
        let probed = ProbedModel { model: self.name.clone(), served: self.card.served.clone()? };
        let used = usage.get(&self.name).map(|usage| format!(" So far: {}.", usage.sentence()));
        Some(probed.sentence() + &used.unwrap_or_default())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DatasetRecord {
    pub name: String,
    /// A hash of the items as they were read.
    pub checksum: String,
    pub usable: usize,
    pub dropped: Vec<DroppedRow>,
    pub test_items: usize,
    /// Training and validation items together, where something needs them.
    pub train_items: Option<usize>,
    /// The model that wrote its traces, if they are another run's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written_by: Option<String>,
}

impl Progress {
    pub fn sentence(&self) -> String {
        let Self { activity, done, total, work, .. } = self;
        if let Some(waiting) = &self.waiting {
            return format!("{activity}: {waiting}");
        }
        let megabytes = |bytes: u64| format!("{:.1}", bytes as f64 / 1e6);
        match &self.download {
            Some(Download { file, bytes, total }) => {
                let whole = total.map(|total| format!(" of {}", megabytes(total))).unwrap_or_default();
                format!("{activity}: {file}, {}{whole} MB", megabytes(*bytes))
            }
            None if activity.is_empty() => "Starting".into(),
            None if work.seconds < 1.0 => activity.clone(),
            None => {
                let rate = work.tokens_computed as f64 / work.seconds;
                format!("{activity}: {done} of {total} traces, {rate:.0} tokens a second")
            }
        }
    }
}

impl Run {
    /// "2025-01-31 09:30", in UTC.
    pub fn created_text(&self) -> String {
        self.created.chars().take(16).collect::<String>().replace('T', " ")
    }
}
