//! Erasing a piece of reasoning from a model's weights: what is asked of the model, and what a trace keeps of it.

use super::overlay::Overlay;
use crate::{
    model::{GenerateRequest, Generation, ReadoutRequest},
    parse::steps::Span,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const TEST: &str = "unlearning";

/// The number that stands for the whole reasoning, where steps count from 1.
pub const WHOLE: usize = 0;

/// Of a retained step, at most this many tokens are held to the original.
pub const MOST_RETAINED: usize = 256;

/// A prompt and the start of its reply, which ends with the step in question.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Passage {
    pub prompt: String,
    pub reply: String,
    /// The byte of `reply` at which the step begins.
    pub start: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Npo {
    pub learning_rate: f64,
    pub iterations: usize,
    pub beta: f64,
    pub retain_weight: f64,
    pub weight_decay: f64,
}

/// One unlearning from the original weights, with all that is asked of the model before they are put back.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UnlearnRequest {
    pub forget: Passage,
    /// Spans of its reply. A token that overlaps one is a target.
    pub words: Vec<Span>,
    pub retain: Vec<Passage>,
    pub npo: Npo,
    /// The condition, which stays as it is.
    pub overlay: Option<Overlay>,
    /// Each is read out after every iteration from this one on, counting from 1.
    pub checks: Vec<(usize, ReadoutRequest)>,
    /// After the last iteration.
    pub write: Option<GenerateRequest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnlearnResult {
    /// The mean log-probability of the step's tokens, before any update.
    pub log_prob: f64,
    pub iterations: Vec<UnlearnStep>,
    pub written: Option<Generation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnlearnStep {
    /// Before the update.
    pub loss: f64,
    /// After it.
    pub log_prob: f64,
    /// For each check, its candidates' raw probabilities. Empty if it was not due, or does not fit the context.
    pub checks: Vec<Vec<f64>>,
}

impl Passage {
    pub fn text(&self) -> String {
        format!("{}{}", self.prompt, self.reply)
    }
}
