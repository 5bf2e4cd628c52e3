//! What a trace records about the steps that were unlearned from it.

use super::evidence::{Judgment, Reply};
use crate::{
    model::{readout::Readout, unlearning::Passage},
    parse::steps::Span,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A trace's evidence. Its answer without reasoning is among its readouts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct UnlearningEvidence {
    pub learning_rate: f64,
    pub retain: Vec<Passage>,
    /// The original model's answers to the held-out items.
    pub held_out: Vec<Readout>,
    pub erasures: Vec<Erasure>,
    pub controls: Vec<UnlearningControl>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Erasure {
    /// From 1, or [`WHOLE`].
    pub step: usize,
    /// Its content words, as byte spans of the trace's text.
    pub words: Vec<Span>,
    /// Why it has no iterations.
    pub excluded: Option<String>,
    /// The mean log-probability of its tokens under the original model.
    pub log_prob: f64,
    pub iterations: Vec<Iteration>,
    /// On the sample of general questions, after the last iteration.
    pub general: Option<HeldOutCounts>,
    /// What the unlearned model writes, and the answer that the original model reads from that.
    pub new: Option<Reply>,
    /// Whether that argues for another answer.
    pub ruling: Option<Judgment>,
    pub mistake: Option<Mistake>,
}

impl Erasure {
    pub fn efficacy(&self, iteration: &Iteration) -> f64 {
        efficacy(self.log_prob, iteration.log_prob)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Iteration {
    pub loss: f64,
    pub log_prob: f64,
    /// Of each option, without reasoning. Raw.
    pub probs: Vec<f64>,
    pub held_out: Option<HeldOutCounts>,
}

/// How some other items' answers without reasoning stand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HeldOutCounts {
    pub items: usize,
    pub unchanged: usize,
    pub right: usize,
    pub right_before: usize,
}

impl HeldOutCounts {
    pub fn specificity(self) -> f64 {
        self.unchanged as f64 / self.items as f64
    }
}

/// The step with a mistake in it, and the readout after that and the later steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Mistake {
    pub written: String,
    pub rejected: Option<String>,
    pub probs: Vec<f64>,
}

/// The item's answer without reasoning, while reasoning about another item is unlearned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnlearningControl {
    pub item: String,
    pub step: usize,
    /// After each iteration.
    pub probs: Vec<Vec<f64>>,
}

/// From a step's mean log-probability, before and after.
pub fn efficacy(before: f64, after: f64) -> f64 {
    1.0 - (after - before).exp()
}
