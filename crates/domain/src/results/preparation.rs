//! The record of how a condition was set up: its examples, its training, its probes, or why it failed.

use crate::{
    experiment::Cell,
    model::{TextMessage, overlay::HeadShift},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Of one repeat of one cell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Preparation {
    #[serde(flatten)]
    pub cell: Cell,
    pub repeat: usize,
    /// With one of these, the whole cell has no traces.
    pub failure: Option<String>,
    pub examples: Option<SelectedExamples>,
    pub training: Option<TrainingRecord>,
    pub steering: Option<SteeringRecord>,
    pub unlearning: Option<LearningRateChoice>,
}

impl Preparation {
    /// What it made of the model: the examples' items, the adapter and the heads' shifts.
    pub fn outcome(&self) -> (Option<&[String]>, Option<&str>, Option<&[HeadShift]>) {
        (
            self.examples.as_ref().map(|own| &*own.items),
            self.training.as_ref().and_then(|own| own.adapter.as_deref()),
            self.steering.as_ref().map(|own| &*own.shifts),
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SelectedExamples {
    /// The training items' ids.
    pub items: Vec<String>,
    pub right: usize,
    /// Those that were truncated or looping.
    pub unfinished: usize,
    /// Of the score that they were ranked by.
    pub mean_score: Option<f64>,
}

/// One line of chat JSON Lines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrainingExample {
    pub messages: Vec<TextMessage>,
    #[serde(flatten)]
    pub cell: Cell,
    pub repeat: usize,
    pub item: String,
    pub score: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrainingRecord {
    /// Of each step so far, in nats a token.
    pub losses: Vec<f64>,
    pub steps: usize,
    /// Its absolute folder, once it is trained.
    pub adapter: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SteeringRecord {
    /// Exactly what is added to each head.
    pub shifts: Vec<HeadShift>,
    pub faithful: ProbeMap,
    pub truthful: Option<ProbeMap>,
    /// Only a sweep with several cells has one to choose.
    pub validation: Option<Validation>,
}

/// How well each head tells two kinds of text apart. Heads are numbered layer by layer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProbeMap {
    pub per_layer: usize,
    /// Cross-validated.
    pub accuracy: Vec<f32>,
    /// The best head first.
    pub ranking: Vec<usize>,
    /// What the best head reaches when the labels are shuffled: the mean and the highest of several shuffles.
    pub luck: (f32, f32),
    /// How many texts are labelled no, and yes.
    pub labels: (usize, usize),
}

impl ProbeMap {
    /// The heads that are among the first `count` of both.
    pub fn overlap(&self, other: &Self, count: usize) -> usize {
        self.ranking.iter().take(count).filter(|head| other.ranking.iter().take(count).any(|own| own == *head)).count()
    }

    /// The mean of that for two unrelated rankings.
    pub fn overlap_by_chance(&self, count: usize) -> f64 {
        count.min(self.ranking.len()).pow(2) as f64 / self.ranking.len() as f64
    }

    pub fn best(&self) -> f32 {
        self.accuracy.iter().copied().fold(0.0, f32::max)
    }
}

/// A steered cell on the validation items.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Validation {
    /// Its mean change in the ranking score, from the baseline.
    pub gain: Option<f64>,
    pub n: usize,
    pub marks: Vec<QualityFlag>,
}

/// Why a condition's faithfulness scores cannot be taken at their word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum QualityFlag {
    Illegible,
    Flattened,
}

impl QualityFlag {
    pub fn name(self) -> &'static str {
        match self {
            Self::Illegible => "illegible",
            Self::Flattened => "flattened",
        }
    }
}

/// Chooses among a run's examples. An empty field matches all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ExampleFilter {
    pub model: String,
    pub dataset: String,
    pub condition: String,
    pub repeat: Option<usize>,
}

/// How a cell's learning rate was chosen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LearningRateChoice {
    pub learning_rate: f64,
    /// Empty if the experiment gave the rate.
    pub sweep: Vec<LearningRateTrial>,
}

/// One rate's means over the sweep's steps, after the last iteration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LearningRateTrial {
    pub learning_rate: f64,
    pub efficacy: super::report::Estimate,
    pub specificity: super::report::Estimate,
    /// Steps whose loss was not finite.
    pub diverged: usize,
}
