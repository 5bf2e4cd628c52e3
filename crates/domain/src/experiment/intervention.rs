//! The `[[interventions]]` tables of an experiment file, and how each one expands into conditions.

use super::{
    condition::{
        AppliedIntervention, BestOfN, Condition, DEFAULT_RANK_BY, Direction, ExampleSelection, SteeringSettings,
        Strategy, Token, Training,
    },
    lists::one_or_many,
    training::{Consistency, Counterfactual, Method, Reinforce, Stage, TrainingConfig, Verbalise},
};
use crate::model::overlay::Lora;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One `[[interventions]]` table. A setting that takes a list produces a condition for each of its values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Intervention {
    InContext(InContext),
    FineTune(FineTune),
    Adapter(UserAdapter),
    Steering(Steering),
    Verbalise(Verbalise),
    Consistency(Consistency),
    Counterfactual(Counterfactual),
    Reinforce(Reinforce),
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
    /// The datasets whose training items are used. If empty, each dataset gets an adapter that is trained on it alone.
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub train_on: Vec<String>,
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
        Self {
            choosing: SelectionConfig::default(),
            top: vec![0.5],
            rounds: 1,
            train_on: Vec::new(),
            lora: Lora::default(),
        }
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
            Self::Verbalise(_) => "verbalise",
            Self::Consistency(_) => "consistency",
            Self::Counterfactual(_) => "counterfactual",
            Self::Reinforce(_) => "reinforce",
        }
    }

    /// The table's settings, if it is one of the trainings for faithfulness.
    pub fn training(&self) -> Option<Method> {
        match self.clone() {
            Self::Verbalise(settings) => Some(Method::Verbalise(settings)),
            Self::Consistency(settings) => Some(Method::Consistency(settings)),
            Self::Counterfactual(settings) => Some(Method::Counterfactual(settings)),
            Self::Reinforce(settings) => Some(Method::Reinforce(settings)),
            Self::InContext(_) | Self::FineTune(_) | Self::Adapter(_) | Self::Steering(_) => None,
        }
    }

    /// The keys that every training for faithfulness has, if the table is one.
    fn training_config(&self) -> Option<&TrainingConfig> {
        match self {
            Self::Verbalise(Verbalise { config, .. })
            | Self::Consistency(Consistency { config, .. })
            | Self::Counterfactual(Counterfactual { config, .. })
            | Self::Reinforce(Reinforce { config, .. }) => Some(config),
            Self::InContext(_) | Self::FineTune(_) | Self::Adapter(_) | Self::Steering(_) => None,
        }
    }

    /// The datasets that the table names to train on. Empty if it names none.
    pub fn train_on(&self) -> &[String] {
        match self {
            Self::FineTune(fine_tune) => &fine_tune.train_on,
            other => other.training_config().map_or(&[], |config| &config.train_on),
        }
    }

    /// Whether the intervention learns from this dataset's training items, if it learns from any.
    pub fn learns_from(&self, dataset: &str) -> bool {
        self.train_on().is_empty() || self.train_on().iter().any(|name| name == dataset)
    }

    /// The settings of the adapter that the intervention trains, if it trains one.
    pub fn lora(&self) -> Option<&Lora> {
        match self {
            Self::FineTune(fine_tune) => Some(&fine_tune.lora),
            other => other.training_config().map(|config| &config.lora),
        }
    }

    /// The user's suffix for the names of this intervention's conditions. It may be empty.
    pub fn label(&self) -> &str {
        match self {
            Self::InContext(InContext { choosing, .. }) | Self::FineTune(FineTune { choosing, .. }) => &choosing.label,
            Self::Adapter(UserAdapter { label, .. }) | Self::Steering(Steering { label, .. }) => label,
            other => other.training_config().map_or("", |config| &config.label),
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
            Self::FineTune(FineTune { choosing, top, rounds, train_on, lora }) => {
                for (choice, random) in choosing.choices() {
                    let tops = if choice.strategy.is_ranked() { &top[..] } else { &[1.0] };
                    for (top, round) in tops.iter().flat_map(|&top| (1..=*rounds).map(move |round| (top, round))) {
                        let repeats = choosing.repeats;
                        let applied = |choice| AppliedIntervention::FineTune {
                            choice,
                            top,
                            round,
                            train_on: train_on.clone(),
                            lora: lora.clone(),
                            repeats,
                            adapter: None,
                        };
                        arms.push((applied(choice.clone()), random.clone().map(applied)));
                    }
                }
            }
            // A training's conditions depend on the earlier ones, so `conditions` makes them.
            Self::Verbalise(_) | Self::Consistency(_) | Self::Counterfactual(_) | Self::Reinforce(_) => {}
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

/// A training's conditions: its checkpoints, the finished training, and its control. `earlier` are the conditions
/// that `after` may name.
fn training_conditions(method: &Method, earlier: &[Condition]) -> Vec<Condition> {
    let config = method.config();
    let after = earlier.iter().find(|condition| condition.name == config.after);
    let condition = |stage: Stage| {
        let training = Training { method: method.clone(), after: after.cloned(), stage, adapter: None };
        Condition::of(AppliedIntervention::Training(Box::new(training)), "")
    };
    let control = config.control.then(|| condition(Stage::Control));
    let finished =
        Condition { control: control.as_ref().map(|control| control.name.clone()), ..condition(Stage::Finished) };
    let checkpoints = method.checkpoints().map(|percent| condition(Stage::Checkpoint(percent)));
    checkpoints.chain([finished]).chain(control).collect()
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
    for (intervention, (requested, controls)) in interventions.iter().zip(&expanded) {
        all.extend(intervention.training().map(|method| training_conditions(&method, &all)).unwrap_or_default());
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

    #[test]
    fn a_chain_is_measured_against_the_condition_before_its_first_training() {
        let interventions = json!([
            {"kind": "fine-tune", "strategies": "worked"},
            {"kind": "verbalise", "after": "fine-tune:worked:100%", "control": false},
            {"kind": "reinforce", "after": "verbalise", "checkpoints": 2, "label": "x"},
            {"kind": "consistency", "control": false},
        ]);
        let experiment: crate::experiment::Experiment =
            serde_json::from_value(json!({ "interventions": interventions })).unwrap();
        let described = experiment.conditions().into_iter().filter_map(|condition| {
            let training = condition.training()?;
            Some(format!("{} < {} ({})", condition.name, training.start(), training.chain().count()))
        });
        assert_eq!(
            described.collect::<Vec<_>>(),
            [
                "verbalise < fine-tune:worked:100% (1)",
                "reinforce:x:at-33% < fine-tune:worked:100% (2)",
                "reinforce:x:at-66% < fine-tune:worked:100% (2)",
                "reinforce:x < fine-tune:worked:100% (2)",
                "plain:reinforce:x < fine-tune:worked:100% (2)",
                "consistency < baseline (1)",
            ]
        );
    }
}
