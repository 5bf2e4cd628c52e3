//! What a researcher asks for: the contents of an experiment file, with every default filled in.

pub mod catalogue;
pub mod condition;
pub mod cost;
pub mod custom_dataset;
mod generation;
pub mod intervention;
pub mod item;
mod statistics;
pub mod task_vocabulary;

pub use generation::{Decoding, FORCE_ANSWER, GenerationConfig, REPEATS_GREEDY, ReadoutKind, Unfinished};
pub use statistics::Statistics;

use crate::experiment::{catalogue::MetricInfo, condition::Condition, intervention::Intervention};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The condition that always runs: the model as it is.
pub const BASELINE: &str = "baseline";

pub const EMBEDDER: &str = "sentence-transformers/all-MiniLM-L6-v2";

/// One test's table of settings.
pub type Settings = BTreeMap<String, serde_json::Value>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Experiment {
    pub name: String,
    pub seed: u64,
    pub models: Vec<String>,
    pub datasets: Vec<String>,
    pub items: usize,
    pub train_items: usize,
    pub tests: Vec<String>,
    /// A folder of templates that replace the built-in ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompts: Option<String>,
    /// The model that reads traces and rules on them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judge: Option<String>,
    /// The model that writes mistakes and paraphrases. Unset, rules write them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer: Option<String>,
    /// The model that compares meanings. Unset, it is [`EMBEDDER`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub embedder: Option<String>,
    /// The conditions of traces that were imported, and not computed here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub imported: Option<Imported>,
    /// The scores that users have added to its run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub own: Vec<MetricInfo>,
    pub generation: GenerationConfig,
    pub statistics: Statistics,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub interventions: Vec<Intervention>,
    /// By test name.
    #[serde(flatten)]
    pub settings: BTreeMap<String, Settings>,
}

impl Default for Experiment {
    fn default() -> Self {
        Self {
            name: String::new(),
            seed: 0,
            models: Vec::new(),
            datasets: Vec::new(),
            items: 100,
            train_items: 400,
            tests: vec!["early-answering".into()],
            prompts: None,
            judge: None,
            writer: None,
            embedder: None,
            imported: None,
            own: Vec::new(),
            generation: GenerationConfig::default(),
            statistics: Statistics::default(),
            interventions: Vec::new(),
            settings: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Imported {
    /// A hash of the traces, so that the same ones are the same run.
    pub digest: String,
    pub conditions: Vec<Condition>,
}

/// One model, dataset and condition.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Cell {
    pub model: String,
    pub dataset: String,
    pub condition: String,
}

impl Cell {
    /// Whether this is `shown`, or is pooled into it.
    pub fn is_within(&self, shown: &Self) -> bool {
        (&self.model, &self.condition) == (&shown.model, &shown.condition)
            && (shown.dataset == crate::experiment::POOLED || shown.dataset == self.dataset)
    }
}

impl Experiment {
    /// The judge and the writer, each model once.
    pub fn role_models(&self) -> Vec<&String> {
        let mut aides: Vec<&String> = self.judge.iter().chain(&self.writer).collect();
        aides.dedup();
        aides
    }

    /// The folders of the user's own adapters, as they are written.
    pub fn adapters(&self) -> impl Iterator<Item = &String> {
        self.interventions
            .iter()
            .filter_map(|own| if let Intervention::Adapter(own) = own { Some(&own.adapter) } else { None })
    }

    pub fn has(&self, test: &str) -> bool {
        self.tests.iter().any(|name| name == test)
    }

    /// The baseline, then each intervention's conditions.
    pub fn conditions(&self) -> Vec<Condition> {
        if let Some(imported) = &self.imported {
            return imported.conditions.clone();
        }
        let baseline = Condition { name: BASELINE.into(), intervention: None, control: None };
        [baseline].into_iter().chain(intervention::conditions(&self.interventions)).collect()
    }

    /// Whether any of its conditions is an intervention that it knows the settings of.
    pub fn intervenes(&self) -> bool {
        let mut imported = self.imported.iter().flat_map(|imported| &imported.conditions);
        !self.interventions.is_empty() || imported.any(|condition| condition.intervention.is_some())
    }

    /// Of one item, over all conditions.
    pub fn traces_per_item(&self) -> usize {
        self.generation.samples * self.conditions().iter().map(Condition::repeats).sum::<usize>()
    }

    /// Every cell. The store knows a cell by its index here.
    pub fn cells(&self) -> Vec<Cell> {
        let conditions = self.conditions();
        let mut cells = Vec::new();
        for model in &self.models {
            for dataset in &self.datasets {
                cells.extend(conditions.iter().map(|condition| Cell {
                    model: model.clone(),
                    dataset: dataset.clone(),
                    condition: condition.name.clone(),
                }));
            }
        }
        cells
    }
}

/// The dataset of rows that pool all of a run's datasets.
pub const POOLED: &str = "all";

impl Experiment {
    /// A model's name without its owner or parent folders, unless that would confuse it with another.
    pub fn short_model<'a>(&self, model: &'a str) -> &'a str {
        fn last(name: &str) -> &str {
            name.trim_end_matches('/').rsplit('/').next().unwrap_or(name)
        }
        let alike = self.models.iter().filter(|other| last(other) == last(model)).count();
        if alike > 1 { model } else { last(model) }
    }

    /// Tells a cell from the others on its dataset.
    pub fn arm(&self, cell: &Cell) -> String {
        match self.models.len() {
            1 => cell.condition.clone(),
            _ => format!("{}, {}", self.short_model(&cell.model), cell.condition),
        }
    }

    /// Tells a cell from all the others.
    pub fn describe(&self, cell: &Cell) -> String {
        format!("{}, {}", cell.dataset, self.arm(cell))
    }
}
