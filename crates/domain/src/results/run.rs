//! A [`Run`] is one execution of an experiment. Its [`Spec`] says what to compute, its [`Progress`] how far it has got,
//! and its [`Provenance`] which models and data it used.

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

/// The code of the warning on a run that was measured under earlier rules.
pub const EARLIER_RULES: &str = "earlier-rules";

impl Run {
    /// Whether the run was measured under earlier rules. See [`Provenance::earlier_rules`].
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
}

/// The properties of a run that users can edit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Labels {
    pub name: String,
    pub tags: Vec<String>,
    pub archived: bool,
}

/// An experiment, with the templates, folders, servers and datasets that it refers to resolved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spec {
    pub experiment: Experiment,
    /// The prompt templates, by name.
    pub templates: BTreeMap<String, String>,
    /// The absolute folder of each adapter, and of each model that is not from the hub.
    pub folders: BTreeMap<String, String>,
    /// The endpoint of each remote model.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub endpoints: BTreeMap<String, Endpoint>,
    /// The custom datasets. File paths are absolute.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: BTreeMap<String, CustomDataset>,
    /// Whether the run was imported from a bundle, so that its paths and servers are someone else's and are not
    /// trusted. Starting the same experiment locally clears this.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_bundle: bool,
}

impl Spec {
    /// A hash of everything in the spec that can affect a trace. Specs with the same key belong to the same run.
    pub fn key(&self) -> String {
        let mut spec = Self { from_bundle: false, ..self.clone() };
        spec.experiment.own.clear();
        spec.endpoints.values_mut().for_each(|endpoint| endpoint.connection = ConnectionConfig::default());
        crate::seed::digest(&spec)
    }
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

/// How far a run has got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    /// A description of what the run is doing.
    pub activity: String,
    pub download: Option<Download>,
    /// The number of traces that have been measured and stored.
    pub done: usize,
    pub total: usize,
    /// Whether all work is done. Work can remain after all traces are stored, such as drawing more items or computing
    /// scores across traces.
    #[serde(default)]
    pub complete: bool,
    /// The most recently stored trace.
    pub latest: Option<TraceId>,
    /// The compute used since the run was last started or resumed.
    pub work: ComputeUsage,
    /// The compute used before the run was last resumed.
    pub earlier_work: ComputeUsage,
    /// Why requests to a server are being delayed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<String>,
}

impl Progress {
    pub fn total_work(&self) -> ComputeUsage {
        self.earlier_work + self.work
    }

    /// The progress from 0 to 1. It measures the download while there is one, and otherwise the traces.
    pub fn share(&self) -> f64 {
        match &self.download {
            Some(Download { bytes, total, .. }) => total.map_or(0.0, |total| *bytes as f64 / total.max(1) as f64),
            None => self.done as f64 / self.total.max(1) as f64,
        }
    }
}

/// The progress of a file download.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Download {
    pub file: String,
    pub bytes: u64,
    /// The file's size in bytes, if it is known.
    pub total: Option<u64>,
}

/// The code, models and data that a run was computed from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Provenance {
    /// Throughline's version, and a hash of the source code that affects measurements.
    pub build: String,
    pub models: Vec<ModelRecord>,
    pub datasets: Vec<DatasetRecord>,
    /// A hash of each adapter that the experiment names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub adapters: BTreeMap<String, String>,
    /// The protocol that each tested model's answers were read with.
    #[serde(default)]
    pub protocols: BTreeMap<String, String>,
    /// For an imported run, where the traces came from and who made them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Whether the run was measured by a version in which steps were not sentences and unfinished traces were not
    /// excluded. Its scores still use the current formulas.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub earlier_rules: bool,
    /// Notes for the reader on how the run's inputs were read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// For an imported run, the warnings carried over from the run that wrote the traces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
}

/// A model as one run used it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelRecord {
    pub name: String,
    /// The model's commit on the hub.
    pub revision: Option<String>,
    #[serde(flatten)]
    pub card: ModelCard,
    #[serde(default)]
    pub decoding: Option<Decoding>,
}

impl ModelRecord {
    /// For a remote model, describes its protocol and its usage so far. `usage` is keyed by model name.
    pub fn server_note(&self, usage: &BTreeMap<String, Usage>) -> Option<String> {
        let probed = ProbedModel { model: self.name.clone(), served: self.card.served.clone()? };
        let used = usage.get(&self.name).map(|usage| format!(" So far: {}.", usage.sentence()));
        Some(probed.sentence() + &used.unwrap_or_default())
    }
}

/// A dataset as one run used it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DatasetRecord {
    pub name: String,
    /// A hash of the items as they were read.
    pub checksum: String,
    /// The number of usable items in the whole dataset.
    pub usable: usize,
    pub dropped: Vec<DroppedRow>,
    pub test_items: usize,
    /// The number of training and validation items together, if the run needs any.
    pub train_items: Option<usize>,
    /// The model that wrote the traces, if the dataset consists of another run's traces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written_by: Option<String>,
}

impl Progress {
    /// The progress as one line of text.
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
    /// The creation time in UTC, such as "2025-01-31 09:30".
    pub fn created_text(&self) -> String {
        self.created.chars().take(16).collect::<String>().replace('T', " ")
    }
}
