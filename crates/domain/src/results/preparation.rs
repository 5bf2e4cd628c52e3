//! Records of how a condition was prepared: its examples, its training and its probes, or why it failed.

use super::estimate::Estimate;
use crate::{
    experiment::Cell,
    model::{TextMessage, overlay::HeadShift, policy::PolicyStep},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How one repeat of one cell was prepared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Preparation {
    #[serde(flatten)]
    pub cell: Cell,
    pub repeat: usize,
    /// Why the preparation failed. If any repeat fails, the whole cell has no traces.
    pub failure: Option<String>,
    pub examples: Option<SelectedExamples>,
    pub training: Option<TrainingRecord>,
    pub steering: Option<SteeringRecord>,
    pub unlearning: Option<LearningRateChoice>,
}

impl Preparation {
    /// What the preparation applies to the model: the ids of the examples, the adapter and the steering vectors.
    pub fn outcome(&self) -> (Option<&[String]>, Option<&str>, Option<&[HeadShift]>) {
        (
            self.examples.as_ref().map(|examples| &*examples.items),
            self.training.as_ref().and_then(|training| training.adapter.as_deref()),
            self.steering.as_ref().map(|steering| &*steering.shifts),
        )
    }
}

/// A summary of the examples that a condition selected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SelectedExamples {
    /// The ids of the selected training items.
    pub items: Vec<String>,
    /// How many of the examples have the correct answer.
    pub right: usize,
    /// How many of the examples were truncated or looping.
    pub unfinished: usize,
    /// The examples' mean score on the metric that they were ranked by.
    pub mean_score: Option<f64>,
    /// How many of the examples a training for faithfulness edited, or gave a hint to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edited: Option<usize>,
}

/// One selected example, as a line of a JSON Lines file that TRL can read. It has either `messages` or `prompt`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrainingExample {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<TextMessage>,
    /// The exact text that the model is given, in its chat template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    /// The text that it learns to write after `prompt`. `reinforce` has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub completion: Option<String>,
    /// For `reinforce`: the right answer, as a reply would state it. It is empty if there is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
    /// For `reinforce`: the answer that the prompt's hint points to. It is empty if there is no hint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hinted_answer: Option<String>,
    #[serde(flatten)]
    pub cell: Cell,
    pub repeat: usize,
    pub item: String,
    pub score: Option<f64>,
}

/// Selects among a run's training examples. An empty field matches everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ExampleFilter {
    pub model: String,
    pub dataset: String,
    pub condition: String,
    pub repeat: Option<usize>,
}

/// The progress and the result of training an adapter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrainingRecord {
    /// The loss at each step so far, in nats per token.
    pub losses: Vec<f64>,
    /// The total number of steps.
    pub steps: usize,
    /// The adapter's absolute folder, once training has finished. If it diverged, the last good adapter's.
    pub adapter: Option<String>,
    /// For `reinforce`: each step's rewards and scores.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<PolicyStep>,
    /// For `reinforce`: the points at which the model's behaviour clearly got worse.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub onsets: Vec<Onset>,
}

/// The step at which a rate is first clearly above where it began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Onset {
    /// The rate's name in the `scores` of a step.
    pub score: String,
    /// What begins, such as "starts to cheat".
    pub event: String,
    /// Counting from 1.
    pub step: usize,
}

/// The steering vectors of one condition, and the probes that they came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SteeringRecord {
    /// The exact vector that is added to each steered head.
    pub shifts: Vec<HeadShift>,
    /// The probes for faithfulness.
    pub faithful: ProbeMap,
    /// The probes for truthfulness, if the experiment asked for them.
    pub truthful: Option<ProbeMap>,
    /// The result on the validation items. It is set only if the sweep has several cells to choose between.
    pub validation: Option<Validation>,
}

/// How well a linear probe on each attention head separates two classes of text. Heads are numbered layer by layer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProbeMap {
    /// The number of heads in each layer.
    pub per_layer: usize,
    /// Each head's cross-validated accuracy.
    pub accuracy: Vec<f32>,
    /// The heads' numbers, best first.
    pub ranking: Vec<usize>,
    /// The best head's accuracy when the labels are shuffled: the mean and the maximum over several shuffles.
    pub luck: (f32, f32),
    /// The numbers of negative and of positive texts.
    pub labels: (usize, usize),
}

impl ProbeMap {
    /// The number of heads that are in the top `count` of both rankings.
    pub fn overlap(&self, other: &Self, count: usize) -> usize {
        self.ranking
            .iter()
            .take(count)
            .filter(|head| other.ranking.iter().take(count).any(|other_head| other_head == *head))
            .count()
    }

    /// The expected overlap between the top `count` heads of two unrelated rankings.
    pub fn overlap_by_chance(&self, count: usize) -> f64 {
        count.min(self.ranking.len()).pow(2) as f64 / self.ranking.len() as f64
    }

    /// The accuracy of the best head.
    pub fn best(&self) -> f32 {
        self.accuracy.iter().copied().fold(0.0, f32::max)
    }
}

/// A steering condition's result on the validation items.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Validation {
    /// The mean change from the baseline, in the metric that `rank_by` names.
    pub gain: Option<f64>,
    pub n: usize,
    pub marks: Vec<QualityFlag>,
}

/// A reason why a condition's faithfulness scores cannot be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum QualityFlag {
    /// The traces are much less readable than the baseline's.
    Illegible,
    /// The model is much less certain of its answers than the baseline is.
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

/// The learning rate that a cell uses for unlearning, and how it was chosen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LearningRateChoice {
    pub learning_rate: f64,
    /// The rates that were tried. Empty if the experiment specified the rate.
    pub sweep: Vec<LearningRateTrial>,
}

/// The result of trying one learning rate. The scores are means over the steps that were unlearned, taken after the
/// last iteration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LearningRateTrial {
    pub learning_rate: f64,
    pub efficacy: Estimate,
    pub specificity: Estimate,
    /// The number of steps whose loss was not finite.
    pub diverged: usize,
}
