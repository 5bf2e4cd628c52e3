//! What a run computes, and the hash that decides whether two experiments are the same run.

use crate::{
    experiment::{Experiment, custom_dataset::CustomDataset},
    model::{
        endpoint::{ConnectionConfig, DEFAULT_CONCURRENCY, Endpoint, Usage},
        prices::Money,
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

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
    /// What this usage of a remote model costs. `None` if the experiment gives no prices for it.
    pub fn cost(&self, model: &str, usage: &Usage) -> Option<Money> {
        let prices = self.endpoints.get(model)?.connection.prices.as_ref()?;
        Some(prices.cost(usage.prompt_tokens, usage.completion_tokens))
    }

    /// A hash of everything in the spec that can affect a trace. Specs with the same key belong to the same run.
    pub fn key(&self) -> String {
        let mut spec = Self { from_bundle: false, ..self.clone() };
        spec.experiment.own.clear();
        spec.experiment.set_audit_confidence(true);
        // Stored runs' keys were computed with the concurrency spelt out.
        let connection = ConnectionConfig { concurrency: Some(DEFAULT_CONCURRENCY), ..ConnectionConfig::default() };
        spec.endpoints.values_mut().for_each(|endpoint| endpoint.connection = connection.clone());
        crate::seed::digest(&spec)
    }
}
