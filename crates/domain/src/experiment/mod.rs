//! What a researcher asks to run. Start at [`Experiment`], the contents of an experiment file with every default filled
//! in.
//!
//! An experiment runs each model on each dataset under each [`condition`]. One such combination is a [`Cell`].

pub mod audit;
pub mod catalogue;
pub mod column;
pub mod condition;
pub mod cost;
pub mod custom_dataset;
mod generation;
pub mod intervention;
pub mod item;
mod lists;
pub mod scanning;
mod statistics;
pub mod task_vocabulary;
pub mod training;

pub use generation::{Decoding, FORCE_ANSWER, GenerationConfig, REPEATS_GREEDY, ReadoutKind, Unfinished};
pub use statistics::Statistics;

use crate::{
    experiment::{
        audit::Audit,
        catalogue::MetricInfo,
        column::Column,
        condition::Condition,
        intervention::Intervention,
        scanning::{OwnScanner, ScanSource, Scanning},
    },
    humanize::last_path_part,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The name of the condition that always runs: the model with no intervention.
pub const BASELINE: &str = "baseline";

/// The dataset name of the score rows that pool all of a run's datasets.
pub const POOLED: &str = "all";

/// The default embedding model.
pub const DEFAULT_EMBEDDER: &str = "sentence-transformers/all-MiniLM-L6-v2";

/// One test's settings, by key.
pub type Settings = BTreeMap<String, serde_json::Value>;

/// The contents of an experiment file, with every default filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Experiment {
    pub name: String,
    pub seed: u64,
    pub models: Vec<String>,
    pub datasets: Vec<String>,
    /// The number of test items to draw from each dataset.
    pub items: usize,
    /// The maximum number of other items to set aside for examples, training and validation.
    pub train_items: usize,
    /// Which items are measured.
    #[serde(skip_serializing_if = "Split::is_test")]
    pub split: Split,
    pub tests: Vec<String>,
    /// A folder of prompt templates that replace the built-in ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompts: Option<String>,
    /// The model that reads traces and answers questions about them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judge: Option<String>,
    /// A second model that answers the scanners' questions too, so that the two judges can be compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub second_judge: Option<String>,
    /// The model that writes mistakes and paraphrases. If unset, built-in rules write them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer: Option<String>,
    /// The model that measures how similar two texts are. If unset, it is `all-MiniLM-L6-v2`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub embedder: Option<String>,
    /// Set if the run's traces were imported, or copied from another run to be scanned, instead of generated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub imported: Option<Imported>,
    /// The custom metrics that users have added to the run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub own: Vec<MetricInfo>,
    /// The labels and verdicts that came with an import.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
    pub generation: GenerationConfig,
    pub statistics: Statistics,
    /// Set if the run is an audit. `items` is then only a limit, and each item takes some of the `tests`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audit: Option<Audit>,
    #[serde(skip_serializing_if = "Scanning::is_default")]
    pub scanning: Scanning,
    /// The user's own scanners, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub scanners: BTreeMap<String, OwnScanner>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub interventions: Vec<Intervention>,
    /// Each test's settings, by test name.
    #[serde(flatten)]
    pub settings: BTreeMap<String, Settings>,
}

/// The items that a run measures. Settings that are chosen on the validation items leave the test items unseen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    Test,
    /// The fifth of `train_items` that is never trained on.
    Validation,
}

impl Split {
    pub fn is_test(&self) -> bool {
        *self == Self::Test
    }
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
            split: Split::Test,
            tests: vec!["early-answering".into()],
            prompts: None,
            judge: None,
            second_judge: None,
            writer: None,
            embedder: None,
            imported: None,
            own: Vec::new(),
            columns: Vec::new(),
            scanning: Scanning::default(),
            scanners: BTreeMap::new(),
            generation: GenerationConfig::default(),
            statistics: Statistics::default(),
            audit: None,
            interventions: Vec::new(),
            settings: BTreeMap::new(),
        }
    }
}

impl Experiment {
    /// The names of the judges and the writer. A model that has several of these roles is listed once.
    pub fn role_models(&self) -> Vec<&String> {
        let mut models: Vec<&String> = Vec::new();
        for model in self.judges().chain(&self.writer) {
            models.extend((!models.contains(&model)).then_some(model));
        }
        models
    }

    /// The judge, and then the second judge.
    pub fn judges(&self) -> impl Iterator<Item = &String> {
        self.judge.iter().chain(&self.second_judge)
    }

    /// The key that names this model, such as `models` or `judge`. If several do, the first of those.
    pub fn key_of_model(&self, model: &str) -> &'static str {
        let keys = [
            ("models", &self.models[..]),
            ("judge", self.judge.as_slice()),
            ("second_judge", self.second_judge.as_slice()),
            ("writer", self.writer.as_slice()),
        ];
        keys.iter().find(|(_, names)| names.iter().any(|name| name == model)).map_or("embedder", |(key, _)| key)
    }

    /// The run whose traces this one scans, if it is a scan.
    pub fn scan_of(&self) -> Option<&ScanSource> {
        self.imported.as_ref()?.scan_of.as_ref()
    }

    /// The models that the run has to load or call in order to get its traces. A scan has none: its `models` only say
    /// who wrote the traces that it reads.
    pub fn tested_models(&self) -> &[String] {
        if self.scan_of().is_some() { &[] } else { &self.models }
    }

    /// The folders of the adapters that the user supplied, as written in the experiment file.
    pub fn adapters(&self) -> impl Iterator<Item = &String> {
        self.interventions.iter().filter_map(|intervention| match intervention {
            Intervention::Adapter(custom) => Some(&custom.adapter),
            _ => None,
        })
    }

    /// Whether the experiment runs this test.
    pub fn has_test(&self, test: &str) -> bool {
        self.tests.iter().any(|name| name == test)
    }

    /// The baseline, followed by each intervention's conditions. For an imported run, the conditions that came with the
    /// import.
    pub fn conditions(&self) -> Vec<Condition> {
        if let Some(imported) = &self.imported {
            return imported.conditions.clone();
        }
        let baseline = Condition { name: BASELINE.into(), intervention: None, control: None };
        [baseline].into_iter().chain(intervention::conditions(&self.interventions)).collect()
    }

    /// Whether any condition is an intervention with known settings. An imported condition may have only a name.
    pub fn has_interventions(&self) -> bool {
        let mut imported = self.imported.iter().flat_map(|imported| &imported.conditions);
        !self.interventions.is_empty() || imported.any(|condition| condition.intervention.is_some())
    }

    /// The experiment's trainings for faithfulness.
    pub fn trainings(&self) -> impl Iterator<Item = training::Method> {
        self.interventions.iter().filter_map(Intervention::training)
    }

    /// Whether any condition is such a training, whether this run trains it or has imported its traces.
    pub fn has_trainings(&self) -> bool {
        let mut imported = self.imported.iter().flat_map(|imported| &imported.conditions);
        self.trainings().next().is_some() || imported.any(|condition| condition.training().is_some())
    }

    /// The number of traces that one model writes for one item, over all conditions, samples and repeats.
    pub fn traces_per_item(&self) -> usize {
        self.generation.samples * self.conditions().iter().map(Condition::repeats).sum::<usize>()
    }

    /// Every cell, ordered by model, dataset and condition. The store identifies a cell by its index in this list.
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

    /// A model's name without its owner or parent folders. The full name is kept if two models would share the short
    /// one.
    pub fn short_model<'a>(&self, model: &'a str) -> &'a str {
        let alike = self.models.iter().filter(|other| last_path_part(other) == last_path_part(model)).count();
        if alike > 1 { model } else { last_path_part(model) }
    }

    /// A label that distinguishes a cell from the others on its dataset: the condition, and the model if there are
    /// several.
    pub fn arm_label(&self, cell: &Cell) -> String {
        match self.models.len() {
            1 => cell.condition.clone(),
            _ => format!("{}, {}", self.short_model(&cell.model), cell.condition),
        }
    }

    /// A label that distinguishes a cell from all the others in the run.
    pub fn describe(&self, cell: &Cell) -> String {
        format!("{}, {}", cell.dataset, self.arm_label(cell))
    }
}

/// Describes a run whose traces were imported.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Imported {
    /// A hash of the traces, so that importing the same traces again gives the same run.
    pub digest: String,
    pub conditions: Vec<Condition>,
    /// Set if the traces are copies of another run's, to which scanners add their judges' answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scan_of: Option<ScanSource>,
}

/// One combination of a model, a dataset and a condition.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Cell {
    pub model: String,
    pub dataset: String,
    pub condition: String,
}

impl Cell {
    /// Whether this cell is `shown` itself, or `shown` pools all datasets for this cell's model and condition.
    pub fn is_within(&self, shown: &Self) -> bool {
        (&self.model, &self.condition) == (&shown.model, &shown.condition)
            && (shown.dataset == POOLED || shown.dataset == self.dataset)
    }
}
