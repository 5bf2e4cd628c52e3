//! Records exactly which build, models and datasets a run used.

use super::Spec;
use crate::{
    experiment::{Decoding, custom_dataset::DroppedRow},
    model::{
        ModelCard,
        endpoint::{ProbedModel, Usage},
    },
    results::warning::Warning,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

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
    /// The number of weights in a local language model's matrices.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parameters: Option<u64>,
}

impl ModelRecord {
    /// For a remote model, describes its protocol and its usage so far. `usage` is keyed by model name.
    pub fn server_note(&self, spec: &Spec, usage: &BTreeMap<String, Usage>) -> Option<String> {
        let probed = ProbedModel { model: self.name.clone(), served: self.card.served.clone()? };
        let used = usage.get(&self.name).map(|usage| {
            let cost = spec.cost(&self.name, usage).map(|cost| format!(", which costs {cost}"));
            format!(" So far: {}{}.", usage.sentence(), cost.unwrap_or_default())
        });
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
