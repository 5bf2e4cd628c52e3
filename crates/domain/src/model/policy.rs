//! Requests and results for reinforcement learning by GRPO. The *policy* is the model with the adapter that is being
//! trained, and a *rollout* is a reply that is sampled from it.

use super::overlay::{Lora, Overlay};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// One run of GRPO. Together with the model, it decides the adapter after every step.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PolicyTraining {
    /// A hash of everything that decides the rollouts and their rewards.
    pub task: String,
    pub lora: Lora,
    pub seed: u64,
    /// The adapter to continue from. It is also the reference for the KL term.
    pub start: Option<Overlay>,
    pub kl_weight: f64,
    pub steps: usize,
    /// The steps after which the adapter is kept, besides the last.
    pub checkpoints: Vec<usize>,
}

/// The rollouts of one prompt.
#[derive(Clone, Debug, PartialEq)]
pub struct RolloutGroup {
    pub prompt: String,
    pub rollouts: Vec<Rollout>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rollout {
    /// The tokens as they were sampled. Tokenising their text again can give others, which the policy finds so unlikely
    /// that they would swamp the gradient.
    pub token_ids: Vec<u32>,
    /// The reply's reward, less the mean of its group.
    pub advantage: f64,
}

/// The policy after some steps.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Before the first step, this is the training's `start`.
    pub adapter: Option<Overlay>,
    pub losses: Vec<f64>,
    pub history: Vec<PolicyStep>,
}

/// What one step's rollouts were like.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PolicyStep {
    /// The mean reward.
    pub reward: f64,
    /// The mean KL divergence from the starting model, in nats per token. Null if `kl_weight` is 0.
    pub kl: Option<f64>,
    /// The number of groups, and of those whose rewards were all equal, which teach nothing.
    pub groups: usize,
    pub flat_groups: usize,
    pub scores: BTreeMap<String, StepScore>,
    /// The scores of the reward that differed within some group.
    pub varied: Vec<String>,
}

/// A score's mean over the questions of one step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepScore {
    pub mean: f64,
    /// The number of questions on which some reply has the score.
    pub questions: usize,
}
