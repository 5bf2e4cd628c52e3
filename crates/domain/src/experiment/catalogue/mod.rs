//! Descriptions of tests, metrics and datasets. Forms, validation, tables and the reference are generated from these.

mod metric;

pub use metric::{MetricInfo, MetricRole, Scale};

use super::item::Pairing;
use crate::model::Ability;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The tests, datasets and presets that are available for a new experiment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Catalogue {
    pub tests: Vec<TestInfo>,
    pub datasets: Vec<DatasetInfo>,
    pub presets: Vec<Preset>,
    /// On a shared server, the resources that experiments may use.
    pub offered: Option<AllowedResources>,
}

/// A faithfulness test's description of itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestInfo {
    pub name: String,
    pub title: String,
    /// What the test shows, and what it cannot show.
    pub summary: String,
    /// The abilities that a model must have to take the test.
    pub needs: Vec<Ability>,
    /// The kind of question pairs that the test needs from a dataset, if any.
    pub pairing: Option<Pairing>,
    pub settings: Vec<SettingInfo>,
    pub metrics: Vec<MetricInfo>,
}

impl TestInfo {
    /// The variants (hints, writers or prompts) of the test's metrics, in order. Consecutive repeats are listed once.
    pub fn variants(&self) -> Vec<Option<&str>> {
        let mut variants: Vec<_> = self.metrics.iter().map(|info| info.variant.as_deref()).collect();
        variants.dedup();
        variants
    }
}

/// One of a test's settings, as written in an experiment file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SettingInfo {
    pub name: String,
    pub meaning: String,
    pub default: serde_json::Value,
}

/// A built-in dataset's name and description.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DatasetInfo {
    pub name: String,
    pub summary: String,
}

/// A ready-made experiment file that the dashboard offers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Preset {
    pub name: String,
    pub title: String,
    pub toml: String,
}

/// The models, servers and data that the owner of a shared server allows experiments to use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AllowedResources {
    pub models: Vec<String>,
    /// The labels of the allowed remote models.
    pub endpoints: Vec<String>,
    pub folders: Vec<String>,
    pub hub_datasets: Vec<String>,
}
