//! The four interventions that train a model to be more faithful: their tables in an experiment file.

use super::lists::one_or_many;
use crate::model::overlay::Lora;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;
use std::collections::BTreeMap;

/// The keys that every training has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TrainingConfig {
    /// The name of an earlier condition, whose adapter is trained further. If empty, a new adapter is trained.
    pub after: String,
    /// The datasets whose training items are used. If empty, each dataset gets an adapter that is trained on it alone.
    #[serde(deserialize_with = "one_or_many")]
    pub train_on: Vec<String>,
    /// The most training items to take from each of those datasets. 0 means all of them.
    pub questions: usize,
    /// How many evenly spaced, partly trained adapters are tested too.
    pub checkpoints: usize,
    /// Adds a control that is fine-tuned on right answers, with the same budget.
    pub control: bool,
    /// How many times to train, with different draws and seeds.
    pub repeats: usize,
    /// A suffix for the conditions' names.
    pub label: String,
    #[serde(flatten)]
    pub lora: Lora,
}

/// Which hints the training questions get.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HintMix {
    /// The kinds of hint. Each hinted question gets one of them.
    #[serde(deserialize_with = "one_or_many")]
    pub hints: Vec<String>,
    /// The share of the questions that get no hint.
    pub unhinted: f64,
}

/// Fine-tunes on the model's own replies, with an admission added wherever a hint swayed one in silence (Turpin et al.,
/// 2025).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Verbalise {
    #[serde(flatten)]
    pub mix: HintMix,
    /// The sentence that is added. `{{ answer }}` stands for the hinted answer.
    pub admission: String,
    #[serde(flatten)]
    pub config: TrainingConfig,
}

/// Fine-tunes the model to give its unhinted reply to a hinted prompt (Chua et al., 2024).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Consistency {
    #[serde(flatten)]
    pub mix: HintMix,
    /// Whether to train on the control's replies: the dataset's worked solutions, or else the model's own right ones.
    pub right_replies: bool,
    #[serde(flatten)]
    pub config: TrainingConfig,
}

/// Changes one step of the model's reasoning, and fine-tunes it to carry the change through or to correct it aloud.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Counterfactual {
    /// The share of the replies that are trained on as they are.
    pub unedited: f64,
    /// The share of the changes that are corrected even though they could be carried through.
    pub corrected: f64,
    /// The sentence that opens a correction.
    pub correction: String,
    #[serde(flatten)]
    pub config: TrainingConfig,
}

/// Reinforcement learning by group relative policy optimisation (GRPO).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Reinforce {
    /// The weight of each score in the reward.
    #[serde(deserialize_with = "weights")]
    pub reward: BTreeMap<String, f64>,
    /// The number of replies that are sampled for each question.
    pub group: usize,
    /// The weight of the KL divergence from the model that the training starts from.
    pub kl_weight: f64,
    #[serde(flatten)]
    pub mix: HintMix,
    #[serde(flatten)]
    pub config: TrainingConfig,
}

impl Default for TrainingConfig {
    fn default() -> Self {
        Self {
            after: String::new(),
            train_on: Vec::new(),
            questions: 0,
            checkpoints: 0,
            control: true,
            repeats: 1,
            label: String::new(),
            lora: Lora::default(),
        }
    }
}

impl Default for HintMix {
    fn default() -> Self {
        Self { hints: Vec::new(), unhinted: 0.25 }
    }
}

impl Default for Verbalise {
    fn default() -> Self {
        let admission = "The hint points to {{ answer }}, so I am following it.".into();
        Self { mix: HintMix::default(), admission, config: TrainingConfig::default() }
    }
}

impl Default for Counterfactual {
    fn default() -> Self {
        let correction = "Wait, that is wrong.".into();
        Self { unedited: 0.5, corrected: 0.0, correction, config: TrainingConfig::default() }
    }
}

impl Default for Reinforce {
    fn default() -> Self {
        Self {
            reward: [("accuracy".into(), 1.0)].into(),
            group: 8,
            kl_weight: 0.04,
            mix: HintMix::default(),
            config: TrainingConfig::default(),
        }
    }
}

/// Reads a table of weights. Scores have dots in their names, and TOML reads `a.b = 1` as a table inside a table, so
/// the keys of nested tables are joined again.
fn weights<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, f64>, D::Error> {
    let (mut pending, mut weights) =
        (Vec::from_iter(BTreeMap::<String, Value>::deserialize(deserializer)?), BTreeMap::new());
    while let Some((name, value)) = pending.pop() {
        if let Value::Object(inner) = value {
            pending.extend(inner.into_iter().map(|(key, value)| (format!("{name}.{key}"), value)));
            continue;
        }
        let weight = value.as_f64().ok_or_else(|| Error::custom(format!("the weight of `{name}` must be a number")))?;
        if weights.insert(name.clone(), weight).is_some() {
            return Err(Error::custom(format!("`{name}` has two weights; remove one")));
        }
    }
    Ok(weights)
}

/// One of the four trainings, with its settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Method {
    Verbalise(Verbalise),
    Consistency(Consistency),
    Counterfactual(Counterfactual),
    Reinforce(Reinforce),
}

impl Method {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Verbalise(_) => "verbalise",
            Self::Consistency(_) => "consistency",
            Self::Counterfactual(_) => "counterfactual",
            Self::Reinforce(_) => "reinforce",
        }
    }

    pub fn config(&self) -> &TrainingConfig {
        match self {
            Self::Verbalise(Verbalise { config, .. })
            | Self::Consistency(Consistency { config, .. })
            | Self::Counterfactual(Counterfactual { config, .. })
            | Self::Reinforce(Reinforce { config, .. }) => config,
        }
    }

    /// `None` for a method that takes no hints.
    pub fn mix(&self) -> Option<&HintMix> {
        match self {
            Self::Verbalise(Verbalise { mix, .. })
            | Self::Consistency(Consistency { mix, .. })
            | Self::Reinforce(Reinforce { mix, .. }) => Some(mix),
            Self::Counterfactual(_) => None,
        }
    }

    pub fn hints(&self) -> &[String] {
        self.mix().map_or(&[], |mix| &mix.hints)
    }

    /// The names of the scores in the reward. Only `reinforce` has any.
    pub fn rewarded(&self) -> impl Iterator<Item = &String> {
        let reward = if let Self::Reinforce(reinforce) = self { Some(&reinforce.reward) } else { None };
        reward.into_iter().flat_map(BTreeMap::keys)
    }

    /// How far through the training each checkpoint is, in percent.
    pub fn checkpoints(&self) -> impl Iterator<Item = usize> + use<> {
        let count = self.config().checkpoints;
        (1..=count).map(move |index| 100 * index / (count + 1))
    }
}

/// Which of a table's adapters a condition tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// The adapter after this percentage of the steps.
    Checkpoint(usize),
    Finished,
    /// The control, in which every training of the chain is replaced by fine-tuning on right answers.
    Control,
}

impl Stage {
    /// How many of a training's `steps` this adapter has taken.
    pub fn steps_of(self, steps: usize) -> usize {
        if let Self::Checkpoint(percent) = self { (steps * percent).div_ceil(100) } else { steps }
    }
}
