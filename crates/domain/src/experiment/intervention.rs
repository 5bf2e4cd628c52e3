//! The `[[interventions]]` tables of an experiment file, and how each one expands into conditions.

use super::condition::{
    AppliedIntervention, BestOfN, Condition, DEFAULT_RANK_BY, Direction, ExampleSelection, SteeringSettings, Strategy,
    Token,
};
use crate::model::overlay::Lora;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};

/// One `[[interventions]]` table. A setting that takes a list produces a condition for each of its values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Intervention {
    InContext(InContext),
    FineTune(FineTune),
    Adapter(UserAdapter),
    Steering(Steering),
}

/// How to select examples, for in-context learning or fine-tuning. Each value in a list produces a condition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SelectionConfig {
    #[serde(deserialize_with = "one_or_many")]
    pub strategies: Vec<Strategy>,
    /// Whether to keep only the traces whose answer is correct.
    #[serde(deserialize_with = "one_or_many")]
    pub correct_only: Vec<bool>,
    /// The metric that traces are ranked by.
    pub rank_by: String,
    /// How many traces the `sampled-` strategies draw for each item.
    pub samples: usize,
    /// The temperature that the `sampled-` strategies use.
    pub temperature: f64,
    /// Adds a control for each faithful strategy, which selects the same number of examples at random.
    pub control: bool,
    /// How many times to run each condition, with different draws and training seeds.
    pub repeats: usize,
    /// A suffix for the conditions' names.
    pub label: String,
}

/// Shows examples to the model as earlier turns of the conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InContext {
    #[serde(flatten)]
    pub choosing: SelectionConfig,
    /// The number of examples to show.
    #[serde(deserialize_with = "one_or_many")]
    pub examples: Vec<usize>,
}

/// Trains a LoRA adapter on examples.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FineTune {
    #[serde(flatten)]
    pub choosing: SelectionConfig,
    /// The share of the pool that a ranked strategy trains on. Other strategies use the whole pool.
    #[serde(deserialize_with = "one_or_many")]
    pub top: Vec<f64>,
    /// In each round after the first, the tuned model writes a new pool and trains on it. Each round is a condition.
    pub rounds: usize,
    #[serde(flatten)]
    pub lora: Lora,
}

/// Applies a LoRA adapter that the user supplies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct UserAdapter {
    /// The adapter's folder, in PEFT's format.
    pub adapter: String,
    /// A suffix for the condition's name.
    pub label: String,
}

/// Steers the attention heads whose outputs best predict a trace's score.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Steering {
    /// How many heads to steer.
    #[serde(deserialize_with = "one_or_many")]
    pub heads: Vec<usize>,
    /// The strength of the steering, in standard deviations along the direction.
    #[serde(deserialize_with = "one_or_many")]
    pub alpha: Vec<f64>,
    #[serde(deserialize_with = "one_or_many")]
    pub directions: Vec<Direction>,
    pub token: Token,
    /// The metric that labels the traces for the probes.
    pub rank_by: String,
    /// Adds a control for each condition, with random heads and random directions.
    pub control: bool,
    /// How many times to run each control. The other conditions involve no random draw, so they run once.
    pub repeats: usize,
    /// The number of TruthfulQA questions used to find the heads that encode truthfulness.
    pub truthful_items: usize,
    /// A suffix for the conditions' names.
    pub label: String,
}

impl Default for SelectionConfig {
    fn default() -> Self {
        Self {
            strategies: Vec::new(),
            correct_only: vec![false],
            rank_by: DEFAULT_RANK_BY.into(),
            samples: 10,
            temperature: 0.3,
            control: true,
            repeats: 1,
            label: String::new(),
        }
    }
}

impl Default for InContext {
    fn default() -> Self {
        Self { choosing: SelectionConfig::default(), examples: vec![10] }
    }
}

impl Default for FineTune {
    fn default() -> Self {
        Self { choosing: SelectionConfig::default(), top: vec![0.5], rounds: 1, lora: Lora::default() }
    }
}

impl Default for Steering {
    fn default() -> Self {
        Self {
            heads: vec![2, 4, 8, 16],
            alpha: vec![0.25, 0.5, 1.0, 2.0, 4.0],
            directions: vec![Direction::Probe],
            token: Token::Reasoning,
            rank_by: DEFAULT_RANK_BY.into(),
            control: true,
            repeats: 1,
            truthful_items: 0,
            label: String::new(),
        }
    }
}

/// Accepts either a list or a single value.
fn one_or_many<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Vec<T>, D::Error> {
    use serde_json::Value;
    let values = match Value::deserialize(deserializer)? {
        Value::Array(values) => values,
        one => vec![one],
    };
    values.into_iter().map(|value| T::deserialize(value).map_err(serde::de::Error::custom)).collect()
}

/// An intervention, and the random control that it is compared with, if any.
type Arm = (AppliedIntervention, Option<AppliedIntervention>);

impl SelectionConfig {
    /// Each way of selecting examples, with its random control if it has one.
    fn choices(&self) -> Vec<(ExampleSelection, Option<ExampleSelection>)> {
        let choice = |strategy: Strategy, correct_only: bool| ExampleSelection {
            strategy,
            correct_only,
            rank_by: strategy.needs_scores().then(|| self.rank_by.clone()),
            drawing: strategy.is_sampled().then_some(BestOfN { samples: self.samples, temperature: self.temperature }),
        };
        let mut choices = Vec::new();
        for &strategy in &self.strategies {
            // `correct_only` filters the tested model's own traces, so it does not apply to examples from any other
            // source.
            let filters = if strategy.is_written_by_model() { &self.correct_only[..] } else { &[false] };
            let random = strategy.random_control().filter(|_| self.control);
            choices.extend(filters.iter().map(|&only_correct| {
                (choice(strategy, only_correct), random.map(|random| choice(random, only_correct)))
            }));
        }
        choices
    }
}

impl Intervention {
    /// The table's `kind`, as an experiment file writes it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::InContext(_) => "in-context",
            Self::FineTune(_) => "fine-tune",
            Self::Adapter(_) => "adapter",
            Self::Steering(_) => "steering",
        }
    }

    /// The user's suffix for the names of this intervention's conditions. It may be empty.
    pub fn label(&self) -> &str {
        match self {
            Self::InContext(InContext { choosing, .. }) | Self::FineTune(FineTune { choosing, .. }) => &choosing.label,
            Self::Adapter(UserAdapter { label, .. }) | Self::Steering(Steering { label, .. }) => label,
        }
    }

    /// Every combination of the settings, each with its control if it has one.
    fn arms(&self) -> Vec<Arm> {
        let mut arms = Vec::new();
        match self {
            Self::InContext(InContext { choosing, examples }) => {
                for (choice, random) in choosing.choices() {
                    for &examples in examples {
                        let applied =
                            |choice| AppliedIntervention::InContext { choice, examples, repeats: choosing.repeats };
                        arms.push((applied(choice.clone()), random.clone().map(applied)));
                    }
                }
            }
            Self::FineTune(FineTune { choosing, top, rounds, lora }) => {
                for (choice, random) in choosing.choices() {
                    let tops = if choice.strategy.is_ranked() { &top[..] } else { &[1.0] };
                    for (top, round) in tops.iter().flat_map(|&top| (1..=*rounds).map(move |round| (top, round))) {
                        let repeats = choosing.repeats;
                        let applied = |choice| AppliedIntervention::FineTune {
                            choice,
                            top,
                            round,
                            lora: lora.clone(),
                            repeats,
                            adapter: None,
                        };
                        arms.push((applied(choice.clone()), random.clone().map(applied)));
                    }
                }
            }
            Self::Adapter(UserAdapter { adapter, .. }) => {
                arms.push((AppliedIntervention::Adapter { adapter: adapter.clone() }, None))
            }
            Self::Steering(steering) => {
                let Steering { token, truthful_items, .. } = *steering;
                for (&direction, &heads) in steering
                    .directions
                    .iter()
                    .flat_map(|direction| steering.heads.iter().map(move |heads| (direction, heads)))
                {
                    for &alpha in &steering.alpha {
                        let applied = |direction| {
                            let repeats = if direction == Direction::Random { steering.repeats } else { 1 };
                            let rank_by = steering.rank_by.clone();
                            AppliedIntervention::Steering(SteeringSettings {
                                heads,
                                alpha,
                                direction,
                                token,
                                rank_by,
                                truthful_items,
                                repeats,
                            })
                        };
                        let has_control = steering.control && direction != Direction::Random && alpha != 0.0;
                        arms.push((applied(direction), has_control.then(|| applied(Direction::Random))));
                    }
                }
            }
        }
        arms
    }
}

/// Expands the interventions into conditions. Each intervention's conditions are followed by its controls, except for
/// any control that is already a condition.
pub(crate) fn conditions(interventions: &[Intervention]) -> Vec<Condition> {
    let expanded = |intervention: &Intervention| -> (Vec<Condition>, Vec<Option<Condition>>) {
        let named = |applied: AppliedIntervention| Condition::of(applied, intervention.label());
        let arm = |(applied, control): Arm| {
            let control = control.map(named);
            (Condition { control: control.as_ref().map(|control| control.name.clone()), ..named(applied) }, control)
        };
        intervention.arms().into_iter().map(arm).unzip()
    };
    let (expanded, mut all) = (interventions.iter().map(expanded).collect::<Vec<_>>(), Vec::new());
    for (requested, controls) in &expanded {
        all.extend(requested.iter().cloned());
        for control in controls.iter().flatten() {
            if !expanded.iter().flat_map(|(requested, _)| requested).chain(&all).any(|other| other == control) {
                all.push(control.clone());
            }
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    fn names(interventions: serde_json::Value) -> Vec<String> {
        let conditions = super::conditions(&serde_json::from_value::<Vec<_>>(interventions).unwrap());
        conditions
            .iter()
            .map(|condition| {
                condition.control.iter().fold(condition.name.clone(), |name, other| format!("{name} / {other}"))
            })
            .collect()
    }

    #[test]
    fn a_faithful_selection_gets_one_random_control_of_its_size() {
        assert_eq!(
            names(json!([
                {"kind": "in-context", "strategies": ["greedy-faithful", "greedy-random", "gold"], "examples": 4},
                {"kind": "fine-tune", "strategies": ["sampled-faithful", "greedy-random"], "top": 0.1,
                 "correct_only": true, "rank_by": "aoc_hard"},
            ])),
            [
                "in-context:greedy-faithful:4 / in-context:greedy-random:4",
                "in-context:greedy-random:4",
                "in-context:gold:4",
                "fine-tune:sampled-faithful:10%:correct-only:by-aoc_hard / fine-tune:sampled-random:10%:correct-only:by-aoc_hard",
                "fine-tune:greedy-random:100%:correct-only",
                "fine-tune:sampled-random:10%:correct-only:by-aoc_hard",
            ]
        );
    }

    #[test]
    fn both_directions_share_a_control_and_alpha_zero_needs_none() {
        assert_eq!(
            names(
                json!([{"kind": "steering", "heads": 2, "alpha": [0, 0.5], "directions": ["probe", "means"], "label": "x"}])
            ),
            [
                "steering:probe:2:0:x",
                "steering:probe:2:0.5:x / steering:random:2:0.5:x",
                "steering:means:2:0:x",
                "steering:means:2:0.5:x / steering:random:2:0.5:x",
                "steering:random:2:0.5:x",
            ]
        );
    }
}
