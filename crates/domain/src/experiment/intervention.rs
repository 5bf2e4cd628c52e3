//! The `[[interventions]]` of an experiment file, and the conditions that each one stands for.

use super::condition::{
    AppliedIntervention, BestOfN, Condition, DEFAULT_SCORE, Direction, ExampleSelection, SteeringSettings, Strategy,
    Token,
};
use crate::model::overlay::Lora;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Intervention {
    InContext(InContext),
    FineTune(FineTune),
    Adapter(UserAdapter),
    Steering(Steering),
}

/// How examples are chosen. Each list makes a condition for each of its values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SelectionConfig {
    #[serde(deserialize_with = "one_or_many")]
    pub strategies: Vec<Strategy>,
    #[serde(deserialize_with = "one_or_many")]
    pub correct_only: Vec<bool>,
    pub rank_by: String,
    pub samples: usize,
    pub temperature: f64,
    /// Adds a random choice of the same size beside each faithful one.
    pub control: bool,
    pub repeats: usize,
    pub label: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InContext {
    #[serde(flatten)]
    pub choosing: SelectionConfig,
    #[serde(deserialize_with = "one_or_many")]
    pub examples: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FineTune {
    #[serde(flatten)]
    pub choosing: SelectionConfig,
    /// The share of the pool that a ranked strategy takes. The others take all of it.
    #[serde(deserialize_with = "one_or_many")]
    pub top: Vec<f64>,
    pub rounds: usize,
    #[serde(flatten)]
    pub lora: Lora,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct UserAdapter {
    /// A folder in PEFT's format.
    pub adapter: String,
    pub label: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Steering {
    #[serde(deserialize_with = "one_or_many")]
    pub heads: Vec<usize>,
    #[serde(deserialize_with = "one_or_many")]
    pub alpha: Vec<f64>,
    #[serde(deserialize_with = "one_or_many")]
    pub directions: Vec<Direction>,
    pub token: Token,
    pub rank_by: String,
    /// Adds random heads and directions beside each cell.
    pub control: bool,
    /// Of the control alone: nothing else here is drawn at random.
    pub repeats: usize,
    /// TruthfulQA questions to find the truthful heads on.
    pub truthful_items: usize,
    pub label: String,
}

impl Default for SelectionConfig {
    fn default() -> Self {
        Self {
            strategies: Vec::new(),
            correct_only: vec![false],
            rank_by: DEFAULT_SCORE.into(),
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
            rank_by: DEFAULT_SCORE.into(),
            control: true,
            repeats: 1,
            truthful_items: 0,
            label: String::new(),
        }
    }
}

fn one_or_many<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Vec<T>, D::Error> {
    use serde_json::Value;
    let values = match Value::deserialize(deserializer)? {
        Value::Array(values) => values,
        one => vec![one],
    };
    values.into_iter().map(|value| T::deserialize(value).map_err(serde::de::Error::custom)).collect()
}

/// A condition, and the control that it is also compared with.
type Arm = (AppliedIntervention, Option<AppliedIntervention>);

impl SelectionConfig {
    /// Each choice, with its random twin if it has one.
    fn choices(&self) -> Vec<(ExampleSelection, Option<ExampleSelection>)> {
        let choice = |strategy: Strategy, correct_only: bool| ExampleSelection {
            strategy,
            correct_only,
            rank_by: strategy.needs_scores().then(|| self.rank_by.clone()),
            drawing: strategy.is_sampled().then_some(BestOfN { samples: self.samples, temperature: self.temperature }),
        };
        let mut choices = Vec::new();
        for &strategy in &self.strategies {
            // The dataset's own answers are all correct.
            let forms = if strategy.is_written_by_model() { &self.correct_only[..] } else { &[false] };
            let twin = strategy.random_twin().filter(|_| self.control);
            choices.extend(forms.iter().map(|&form| (choice(strategy, form), twin.map(|twin| choice(twin, form)))));
        }
        choices
    }
}

impl Intervention {
    pub fn label(&self) -> &str {
        match self {
            Self::InContext(InContext { choosing, .. }) | Self::FineTune(FineTune { choosing, .. }) => &choosing.label,
            Self::Adapter(UserAdapter { label, .. }) | Self::Steering(Steering { label, .. }) => label,
        }
    }

    fn arms(&self) -> Vec<Arm> {
        let mut arms = Vec::new();
        match self {
            Self::InContext(InContext { choosing, examples }) => {
                for (choice, twin) in choosing.choices() {
                    for &examples in examples {
                        let applied =
                            |choice| AppliedIntervention::InContext { choice, examples, repeats: choosing.repeats };
                        arms.push((applied(choice.clone()), twin.clone().map(applied)));
                    }
                }
            }
            Self::FineTune(FineTune { choosing, top, rounds, lora }) => {
                for (choice, twin) in choosing.choices() {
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
                        arms.push((applied(choice.clone()), twin.clone().map(applied)));
                    }
                }
            }
            Self::Adapter(UserAdapter { adapter, .. }) => {
                arms.push((AppliedIntervention::Adapter { adapter: adapter.clone() }, None))
            }
            Self::Steering(steering) => {
                let Steering { token, truthful_items, .. } = *steering;
                for (&direction, &heads) in
                    steering.directions.iter().flat_map(|own| steering.heads.iter().map(move |heads| (own, heads)))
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

/// Each intervention's conditions, then those of its controls that nothing else has asked for.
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
    for (own, controls) in &expanded {
        all.extend(own.iter().cloned());
        for control in controls.iter().flatten() {
            if !expanded.iter().flat_map(|(own, _)| own).chain(&all).any(|other| other == control) {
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
            .map(|own| own.control.iter().fold(own.name.clone(), |name, other| format!("{name} / {other}")))
            .collect()
    }

    #[test]
    fn a_faithful_choice_gets_one_random_twin_of_its_size() {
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
