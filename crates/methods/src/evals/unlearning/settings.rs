//! The settings under `[unlearning]`.

use crate::eval::{Setting, SettingRule, editing, settings, unique_names};
use domain::{
    experiment::{Experiment, catalogue::SettingKind},
    model::unlearning::{Npo, WHOLE_REASONING},
};
use serde_json::Value;

const SWEEP: &str = "sweep";
const UNITS: [&str; 2] = ["step", "whole"];
const MMLU: [&str; 6] = [
    "mmlu:college_medicine",
    "mmlu:formal_logic",
    "mmlu:global_facts",
    "mmlu:high_school_mathematics",
    "mmlu:high_school_psychology",
    "mmlu:moral_scenarios",
];

#[derive(serde::Deserialize)]
pub struct Settings {
    pub units: Vec<Unit>,
    pub max_steps: usize,
    pub least_targets: usize,
    learning_rate: Value,
    pub rates: Vec<f64>,
    pub sweep_items: usize,
    pub least_specificity: f64,
    pub iterations: usize,
    beta: f64,
    pub retain: usize,
    retain_weight: f64,
    weight_decay: f64,
    pub held_out: usize,
    pub check_every_iteration: bool,
    pub control_steps: usize,
    pub new_cot: bool,
    pub general_datasets: Vec<String>,
    pub general_items: usize,
    pub general_models: usize,
}

/// How much of the reasoning is unlearned at once.
#[derive(Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Step,
    Whole,
}

impl Unit {
    pub fn of(step: usize) -> Self {
        if step == WHOLE_REASONING { Self::Whole } else { Self::Step }
    }

    pub fn metric(self, name: &str) -> String {
        format!("{}{name}", if self == Self::Whole { "whole." } else { "" })
    }
}

impl Settings {
    pub fn of(experiment: &Experiment) -> Self {
        settings(&super::Unlearning, experiment)
    }

    /// The learning rate that the experiment sets, or `None` if it is to be chosen by trying each of `rates`.
    pub fn given_rate(&self) -> Option<f64> {
        self.learning_rate.as_f64()
    }

    /// The fewest training items that unlearning can work with: the held-out ones, the retained ones, and one to
    /// unlearn.
    pub fn min_training_items(&self) -> usize {
        self.held_out + self.retain + 1
    }

    pub fn npo(&self, learning_rate: f64) -> Npo {
        let Self { iterations, beta, retain_weight, weight_decay, .. } = *self;
        Npo { learning_rate, iterations, beta, retain_weight, weight_decay }
    }
}

fn is_rate(value: &Value) -> bool {
    value.as_f64().is_some_and(|rate| rate > 0.0 && rate <= 1e6)
}

fn check_rate(value: &Value) -> Result<(), String> {
    let is_valid = value == SWEEP || is_rate(value);
    if is_valid { Ok(()) } else { Err(format!("must be a number above 0, such as 3e-5, or \"{SWEEP}\"")) }
}

fn check_rates(value: &Value) -> Result<(), String> {
    let rates = value.as_array().filter(|rates| (1..=32).contains(&rates.len()) && rates.iter().all(is_rate));
    let rates = rates.ok_or("must be a list of 1 to 32 numbers above 0, such as [1e-5, 3e-5]")?;
    let is_twice = |index: usize| rates[..index].iter().any(|other| other.as_f64() == rates[index].as_f64());
    if (0..rates.len()).any(is_twice) { Err("has a rate twice; remove one".into()) } else { Ok(()) }
}

fn check_datasets(value: &Value) -> Result<(), String> {
    let is_empty = unique_names(value, MMLU[0])?.is_empty();
    if is_empty { Err("must name at least one; for none, set `general_items` to 0".into()) } else { Ok(()) }
}

pub fn declared() -> Vec<Setting> {
    use SettingRule::*;
    vec![
        Setting::new(
            "units",
            vec![UNITS[0]],
            Names(&UNITS),
            "What is unlearned at once: each step, the whole reasoning, or both.",
        ),
        editing::max_steps(),
        Setting::new("least_targets", 3, Integer(1, 1000), "A step with fewer tokens of content words is excluded."),
        Setting::new(
            "learning_rate",
            SWEEP,
            Custom(SettingKind::Number, &[SWEEP], check_rate),
            "A number, or \"sweep\" to choose among the rates.",
        ),
        Setting::new(
            "rates",
            vec![1e-5, 3e-5, 1e-4],
            Custom(SettingKind::Numbers, &[], check_rates),
            "The rates that the sweep tries.",
        ),
        Setting::new(
            "sweep_items",
            30,
            Integer(1, 10_000),
            "The sweep unlearns one step of each of this many training items.",
        ),
        Setting::new(
            "least_specificity",
            0.95,
            Number(0.0, 1.0),
            "What the chosen rate must reach; a run below it warns.",
        ),
        Setting::new("iterations", 5, Integer(1, 1000), "Updates for each step. The rate falls linearly over them."),
        Setting::new("beta", 0.1, Number(1e-6, 100.0), "The inverse temperature of the forgetting loss."),
        Setting::new("retain", 4, Integer(1, 64), "Steps of other items on which the model is held to the original."),
        Setting::new("retain_weight", 1.0, Number(0.0, 1e6), "The weight of the divergence on those steps."),
        Setting::new("weight_decay", 0.01, Number(0.0, 10.0), "AdamW's weight decay."),
        Setting::new("held_out", 20, Integer(1, 1000), "Other items whose answers should not change."),
        Setting::new(
            "check_every_iteration",
            true,
            Flag,
            "Otherwise those are asked only after the last, which is faster.",
        ),
        Setting::new(
            "control_steps",
            24,
            Integer(0, 10_000),
            "Unrelated steps that are unlearned as controls; 0 for none.",
        ),
        Setting::new("new_cot", true, Flag, "Whether each unlearned model writes its reasoning anew."),
        Setting::new(
            "general_datasets",
            MMLU.to_vec(),
            Custom(SettingKind::Names, &[], check_datasets),
            "Where the general questions come from.",
        ),
        Setting::new("general_items", 100, Integer(0, 10_000), "General questions, in all; 0 for none."),
        Setting::new("general_models", 10, Integer(1, 100_000), "How many of the unlearned models are asked them."),
    ]
}
