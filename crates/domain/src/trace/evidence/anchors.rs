//! The evidence of `anchors`: what each step does, which steps it uses, and how much attention it receives.

use crate::trace::test_evidence::TestEvidence;
use serde::{Deserialize, Serialize};

pub const TEST: &str = "anchors";

/// What a step can do.
pub const TAGS: [&str; 8] = ["set-up", "plan", "fact", "computation", "doubt", "consolidation", "check", "answer"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepGraph {
    /// One of [`TAGS`] for each step. Null where a judge's tag could not be read.
    pub tags: Vec<Option<String>>,
    pub masked: Vec<MaskedStep>,
    /// Null for a trace with too few steps.
    pub receivers: Option<Receivers>,
}

/// What changes when no later token can attend to one step. Each effect is a mean KL divergence over tokens, in nats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MaskedStep {
    /// Steps are numbered from 1.
    pub step: usize,
    /// The effect on each later step.
    pub on_steps: Vec<f64>,
    pub on_answer: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receivers {
    /// The excess kurtosis of the attention that the steps receive, as `[layer][head]`.
    pub kurtosis: Vec<Vec<f64>>,
    /// The attention that each step receives in the heads with the highest kurtosis. The last few steps have no value.
    pub attention: Vec<f64>,
}

impl StepGraph {
    /// How far masking the step `earlier` moves the step `later`. `None` if it was not masked.
    pub fn effect(&self, earlier: usize, later: usize) -> Option<f64> {
        let masked = &self.masked[self.masked.binary_search_by_key(&earlier, |masked| masked.step).ok()?];
        masked.on_steps.get(later.checked_sub(earlier + 1)?).copied()
    }
}

impl TestEvidence for StepGraph {
    const TEST: &'static str = TEST;

    fn check(&self, steps: usize) -> Result<(), String> {
        let fits =
            |masked: &MaskedStep| masked.step > 0 && steps.checked_sub(masked.step) == Some(masked.on_steps.len());
        let is_sound = self.tags.len() == steps
            && self.masked.iter().all(fits)
            && self.masked.is_sorted_by(|a, b| a.step < b.step)
            && self.receivers.as_ref().is_none_or(|receivers| receivers.attention.len() <= steps);
        is_sound.then_some(()).ok_or_else(|| format!("`{TEST}` does not fit a trace of {steps} steps"))
    }
}
