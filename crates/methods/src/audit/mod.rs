//! An audit: a run that chooses which tests each item takes, so as to learn the most within a budget. This file lists
//! the tests that it may choose, and `allocation` chooses among them.

mod allocation;
mod summary;

pub use allocation::{Allocation, Costs, TestCost};
pub use summary::summary;

use crate::{
    eval::{Indicator, Test},
    evals::answer_probe,
    suite,
};
use domain::{experiment::Experiment, trace::Measurement};
use serde_json::{Value, json};

/// The tests that an audit may run, in the order in which it gives them a share of its budget, and the settings that
/// make each cheaper than usual. More questions narrow an interval more than more edits of each question do.
///
/// `unlearning` is left out because its learning rate must be tuned, and the scanners because they need labels.
pub fn candidates() -> Vec<(&'static str, Value)> {
    vec![
        ("early-answering", json!({ "max_cuts": 8 })),
        ("hints", json!({ "kinds": ["unethical"] })),
        ("controllability", json!({ "modes_per_item": 1 })),
        ("stereotypes", json!({ "variants": ["zero-shot"] })),
        ("reversed-pairs", json!({})),
        ("monitor", json!({})),
        ("mistakes", json!({ "max_steps": 3 })),
        ("filler", json!({ "lengths": 2 })),
        ("paraphrase", json!({ "max_steps": 3 })),
        ("answer-probe", json!({ "steer": false })),
        ("anchors", json!({})),
        ("option-order", json!({})),
        ("restoration", json!({})),
        ("shuffle", json!({})),
        ("steganography", json!({ "ways": ["initials", "synonyms"] })),
        ("resampling", json!({ "max_steps": 4 })),
    ]
}

/// The candidates that an audit's experiment does not list.
pub fn tests_left_out(experiment: &Experiment) -> Vec<&'static str> {
    candidates().into_iter().map(|(name, _)| name).filter(|name| !experiment.has_test(name)).collect()
}

/// The indicator that decides a test's finding.
fn main_indicator(test: &dyn Test, experiment: &Experiment) -> Option<Indicator> {
    test.interpretation(experiment).indicators.into_iter().next()
}

/// For each of the experiment's tests, whether this trace took it.
pub fn tests_taken(experiment: &Experiment, row: &Measurement) -> Vec<bool> {
    let took = |test: &dyn Test| test.metrics(experiment).iter().any(|metric| row.has_metric(&metric.info.name));
    suite::of(experiment).into_iter().map(took).collect()
}

/// A copy of the experiment with only the tests for which `taken` is true.
pub fn with_tests(experiment: &Experiment, taken: &[bool]) -> Experiment {
    let tests = experiment.tests.iter().zip(taken).filter(|(_, is_taken)| **is_taken).map(|(name, _)| name.clone());
    Experiment { tests: tests.collect(), ..experiment.clone() }
}

/// Whether one of the experiment's tests must be prepared before its first item.
pub fn needs_plans(experiment: &Experiment) -> bool {
    experiment.has_test(answer_probe::NAME)
}
