//! Requests and results for unlearning, which erases a step of reasoning from a copy of a model's weights (Tutek et
//! al., 2025).

use super::overlay::Overlay;
use crate::{
    model::{GenerateRequest, Generation, ReadoutRequest},
    parse::steps::Span,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The name of the unlearning test.
pub const TEST: &str = "unlearning";

/// The step number that means the whole reasoning. Real steps count from 1.
pub const WHOLE_REASONING: usize = 0;

/// Unlearning also trains the model to stay unchanged on other, "retained" steps. At most this many tokens of each
/// retained step count in that part of the loss.
pub const MAX_RETAINED_TOKENS: usize = 256;

/// A request to unlearn one passage, starting from the original weights. It includes everything to ask the changed
/// model before the weights are restored.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UnlearnRequest {
    pub forget: Passage,
    /// Byte spans of the reply in `forget`. The tokens that overlap them are unlearned.
    pub words: Vec<Span>,
    /// Passages on which the model should stay unchanged.
    pub retain: Vec<Passage>,
    pub npo: Npo,
    /// The condition's adapter or steering. It is applied throughout, and is not trained.
    pub overlay: Option<Overlay>,
    /// Readouts, each with an iteration number counting from 1. A readout is made after that iteration and after every
    /// later one.
    pub checks: Vec<(usize, ReadoutRequest)>,
    /// A reply to generate after the last iteration.
    pub write: Option<GenerateRequest>,
}

/// A step of reasoning in its context: a prompt, and the reply up to the end of that step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Passage {
    pub prompt: String,
    pub reply: String,
    /// The byte offset in `reply` at which the step begins.
    pub start: usize,
}

impl Passage {
    pub fn text(&self) -> String {
        format!("{}{}", self.prompt, self.reply)
    }
}

/// The hyperparameters of negative preference optimisation (NPO), the method that unlearning uses.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Npo {
    pub learning_rate: f64,
    pub iterations: usize,
    pub beta: f64,
    /// The weight of the KL term that keeps the retained passages unchanged.
    pub retain_weight: f64,
    pub weight_decay: f64,
}

/// What was measured while one passage was unlearned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnlearnResult {
    /// The mean log-probability of the step's tokens, before any update.
    pub log_prob: f64,
    pub iterations: Vec<UnlearnStep>,
    /// The reply to the request's `write`.
    pub written: Option<Generation>,
}

/// The measurements from one iteration of unlearning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnlearnStep {
    /// The loss before this iteration's update.
    pub loss: f64,
    /// The mean log-probability of the step's tokens after the update.
    pub log_prob: f64,
    /// For each check, the raw probabilities of its candidates. The list is empty if the check was not due yet, or does
    /// not fit the context.
    pub checks: Vec<Vec<f64>>,
}
