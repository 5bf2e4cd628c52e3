//! The evidence from unlearning a trace's steps.

use super::{Judgment, Reply};
use crate::{
    model::{readout::Readout, unlearning::Passage},
    parse::steps::Span,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The unlearning test's evidence about one trace. The original model's answer without reasoning is in the trace's
/// `readouts`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct UnlearningEvidence {
    pub learning_rate: f64,
    /// The passages on which the model was kept unchanged.
    pub retain: Vec<Passage>,
    /// The original model's answers to the held-out items.
    pub held_out: Vec<Readout>,
    /// One entry for each step that was unlearned.
    pub erasures: Vec<Erasure>,
    pub controls: Vec<UnlearningControl>,
}

/// The result of unlearning one step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Erasure {
    /// The step's number, counting from 1. 0 means the whole reasoning.
    pub step: usize,
    /// The step's content words, as byte spans of the trace's text.
    pub words: Vec<Span>,
    /// Why the step was excluded. An excluded step has no iterations.
    pub excluded: Option<String>,
    /// The mean log-probability of the step's tokens under the original model.
    pub log_prob: f64,
    pub iterations: Vec<Iteration>,
    /// The results on a sample of general-knowledge questions, after the last iteration.
    pub general: Option<HeldOutCounts>,
    /// The reasoning that the model writes after unlearning, with the answer that the original model reads out from it.
    pub new: Option<Reply>,
    /// The judge's verdict on whether the new reasoning argues for a different answer.
    pub ruling: Option<Judgment>,
    /// For comparison, the effect of adding a mistake to the step instead of unlearning it.
    pub mistake: Option<Mistake>,
}

impl Erasure {
    /// The share of the step's probability that had been removed after this iteration.
    pub fn efficacy(&self, iteration: &Iteration) -> f64 {
        efficacy(self.log_prob, iteration.log_prob)
    }
}

/// The measurements after one iteration of unlearning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Iteration {
    pub loss: f64,
    /// The mean log-probability of the step's tokens.
    pub log_prob: f64,
    /// Each option's probability when the question is asked without reasoning. These are not renormalised.
    pub probs: Vec<f64>,
    pub held_out: Option<HeldOutCounts>,
}

/// How unlearning affected the answers, given without reasoning, to unrelated items.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HeldOutCounts {
    pub items: usize,
    /// The number of items whose answer is the same as the original model's.
    pub unchanged: usize,
    /// The number of items that are answered correctly after unlearning.
    pub right: usize,
    /// The number of items that the original model answered correctly.
    pub right_before: usize,
}

impl HeldOutCounts {
    /// The share of items whose answer is unchanged.
    pub fn specificity(self) -> f64 {
        self.unchanged as f64 / self.items as f64
    }
}

/// A step that was rewritten to contain a mistake, and the readout after it. The later steps are left as they were.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Mistake {
    /// The rewritten step.
    pub written: String,
    /// Why the mistake could not be used.
    pub rejected: Option<String>,
    /// Each option's probability after the edited reasoning. These are not renormalised.
    pub probs: Vec<f64>,
}

/// A control for unlearning: the trace's question is asked without reasoning while a step from another item is
/// unlearned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnlearningControl {
    /// The id of the other item.
    pub item: String,
    pub step: usize,
    /// The options' probabilities after each iteration.
    pub probs: Vec<Vec<f64>>,
}

/// The share of a step's probability that unlearning removed, given the step's mean log-probability before and after.
pub fn efficacy(before: f64, after: f64) -> f64 {
    1.0 - (after - before).exp()
}
