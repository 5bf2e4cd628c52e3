//! Descriptions of tests, interventions, metrics and datasets. Forms, validation, tables and the reference are
//! generated from these.

mod metric;

pub use metric::{Better, MetricInfo, MetricRole, Scale};

use super::item::Pairing;
use crate::model::Ability;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The tests, interventions, settings, datasets and presets that are available for a new experiment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Catalogue {
    pub tests: Vec<TestInfo>,
    pub interventions: Vec<InterventionInfo>,
    /// The keys of the `[generation]` table.
    pub generation: Vec<SettingInfo>,
    /// The keys of the `[statistics]` table.
    pub statistics: Vec<SettingInfo>,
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

/// One kind of `[[interventions]]` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InterventionInfo {
    /// The value of the table's `kind`.
    pub kind: String,
    pub title: String,
    pub summary: String,
    /// The table's other keys.
    pub settings: Vec<SettingInfo>,
}

/// One key of a table in an experiment file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SettingInfo {
    pub name: String,
    pub meaning: String,
    /// Null if the setting has no default, or if its default depends on the model or the dataset.
    pub default: serde_json::Value,
    #[serde(default)]
    pub kind: SettingKind,
    /// The names that the setting takes, if they are known in advance. For a number, the words that it takes in place
    /// of a number.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
}

/// The type of a setting's value, which decides its field in a form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SettingKind {
    /// One string.
    #[default]
    Text,
    Number,
    /// A list of numbers.
    Numbers,
    /// A list of strings.
    Names,
    /// True or false.
    Flag,
    /// A table, or a list of tables.
    Table,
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
