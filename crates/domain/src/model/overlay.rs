//! Overlays: adapters and steering that change a model's behaviour for one request, and never change its weights. The
//! types for training an adapter are here too.

use crate::seed;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{path::PathBuf, sync::Arc};

/// An adapter or a set of steering vectors, with a hash that identifies it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Overlay {
    /// A hash of the overlay's contents. It represents the overlay in the response cache's keys.
    pub digest: String,
    #[serde(skip)]
    pub change: Arc<OverlayKind>,
}

impl Overlay {
    pub fn steering(shifts: Vec<HeadShift>) -> Self {
        Self { digest: seed::digest(&shifts), change: Arc::new(OverlayKind::Steering(shifts)) }
    }

    /// Adds `shift` to the residual stream after `layer`, in a model that is already under the overlay `over`.
    pub fn residual_shift(layer: usize, shift: Vec<f32>, over: Option<Self>) -> Self {
        let digest = seed::digest(&(layer, &shift, &over));
        Self { digest, change: Arc::new(OverlayKind::ResidualShift { layer, shift, over }) }
    }

    /// Applies the overlay to a request whose text is `prompt` followed by the model's reply. An adapter applies to all
    /// of the text, and steering starts at the prompt's last token.
    pub fn request_for(&self, prompt: &str) -> OverlayRequest {
        OverlayRequest { overlay: self.clone(), from: if self.adapter().is_some() { 0 } else { prompt.len() } }
    }

    /// The adapter's folder, or `None` for steering.
    pub fn adapter(&self) -> Option<&PathBuf> {
        if let OverlayKind::Adapter(folder) = &*self.change { Some(folder) } else { None }
    }
}

/// The change that an overlay makes.
#[derive(Debug, PartialEq)]
pub enum OverlayKind {
    /// The absolute folder of a LoRA adapter.
    Adapter(PathBuf),
    Steering(Vec<HeadShift>),
    /// See [`Overlay::residual_shift`].
    ResidualShift {
        layer: usize,
        shift: Vec<f32>,
        over: Option<Overlay>,
    },
}

/// An overlay, and the point in a request's text from which it applies.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OverlayRequest {
    pub overlay: Overlay,
    /// A byte offset in the text. The overlay applies from the last token before this offset. Earlier tokens are
    /// computed by the base model.
    pub from: usize,
}

/// A steering vector. It is added to one query head's output, at the input of `o_proj`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HeadShift {
    pub layer: usize,
    pub head: usize,
    pub shift: Vec<f32>,
}

/// The output of every query head at one token.
#[derive(Clone, Debug, PartialEq)]
pub struct HeadOutputs {
    /// The number of query heads in each layer.
    pub per_layer: usize,
    /// The length of one head's output.
    pub width: usize,
    /// The outputs, with the shape `[layer, head, width]`.
    pub values: Vec<f32>,
}

/// A request to train a LoRA adapter. Together with the model, it fully determines the result.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct FineTuneRequest {
    /// Pairs of a prompt and the reply to learn.
    pub examples: Vec<(String, String)>,
    pub lora: Lora,
    pub seed: u64,
    /// An existing adapter to continue training.
    pub start: Option<Overlay>,
    /// Asks for the adapter as it is after this many steps. The rest of the training can continue from there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_after: Option<usize>,
}

impl FineTuneRequest {
    /// The total number of optimiser steps.
    pub fn steps(&self) -> usize {
        self.lora.epochs * self.examples.len().div_ceil(self.lora.batch)
    }
}

/// A progress report from training.
#[derive(Clone, Debug)]
pub struct FineTuneProgress {
    /// The loss at each step so far: the mean over the replies' tokens, in nats.
    pub losses: Vec<f64>,
    /// The trained adapter. Only the final report has it. If training diverges, the report before the error has the
    /// last adapter whose loss was sound.
    pub adapter: Option<Overlay>,
}

/// The projections that an adapter can be trained on. The first four belong to attention.
pub const PROJECTIONS: [&str; 7] = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"];

/// The hyperparameters for training a LoRA adapter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Lora {
    pub rank: usize,
    pub lora_alpha: f64,
    pub projections: Vec<String>,
    pub learning_rate: f64,
    pub epochs: usize,
    /// The number of examples in each step.
    pub batch: usize,
}

impl Default for Lora {
    fn default() -> Self {
        let projections = PROJECTIONS[..4].iter().map(|name| name.to_string()).collect();
        Self { rank: 16, lora_alpha: 32.0, projections, learning_rate: 2e-4, epochs: 3, batch: 8 }
    }
}
