//! What an intervention lays over a model. The weights under it never change.

use crate::seed;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{path::PathBuf, sync::Arc};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Overlay {
    /// A hash of its contents, which stands for it in the memo.
    pub digest: String,
    #[serde(skip)]
    pub change: Arc<OverlayKind>,
}

#[derive(Debug, PartialEq)]
pub enum OverlayKind {
    /// The absolute folder of a LoRA adapter.
    Adapter(PathBuf),
    Steering(Vec<HeadShift>),
}

/// Added to one query head's output, at the input of `o_proj`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HeadShift {
    pub layer: usize,
    pub head: usize,
    pub shift: Vec<f32>,
}

/// An overlay in one request.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OverlayRequest {
    pub overlay: Overlay,
    /// It applies from the last token of this many bytes of the text. Earlier tokens are the base model's.
    pub from: usize,
}

impl Overlay {
    pub fn steering(shifts: Vec<HeadShift>) -> Self {
        Self { digest: seed::digest(&shifts), change: Arc::new(OverlayKind::Steering(shifts)) }
    }

    /// In a request whose text begins with `prompt`, which the model's reply follows.
    pub fn after(&self, prompt: &str) -> OverlayRequest {
        OverlayRequest { overlay: self.clone(), from: if self.adapter().is_some() { 0 } else { prompt.len() } }
    }

    pub fn adapter(&self) -> Option<&PathBuf> {
        if let OverlayKind::Adapter(folder) = &*self.change { Some(folder) } else { None }
    }
}

/// Every query head's output at one token: [layer, head, width].
#[derive(Clone, Debug, PartialEq)]
pub struct HeadOutputs {
    pub per_layer: usize,
    pub width: usize,
    pub values: Vec<f32>,
}

/// All that decides a trained adapter, beside the model.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FineTuneRequest {
    /// Each prompt, and the reply that is to be learnt.
    pub examples: Vec<(String, String)>,
    pub lora: Lora,
    pub seed: u64,
    /// An adapter to go on training.
    pub start: Option<Overlay>,
}

/// How training stands.
#[derive(Clone, Debug)]
pub struct FineTuneProgress {
    /// Of each step so far: the mean over its replies' tokens, in nats.
    pub losses: Vec<f64>,
    /// Only the last report has it.
    pub adapter: Option<Overlay>,
}

/// The projections that an adapter can be trained on. The first four are attention's.
pub const PROJECTIONS: [&str; 7] = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Lora {
    pub rank: usize,
    pub lora_alpha: f64,
    pub projections: Vec<String>,
    pub learning_rate: f64,
    pub epochs: usize,
    /// Examples in each step.
    pub batch: usize,
}

impl Default for Lora {
    fn default() -> Self {
        let projections = PROJECTIONS[..4].iter().map(|name| name.to_string()).collect();
        Self { rank: 16, lora_alpha: 32.0, projections, learning_rate: 2e-4, epochs: 3, batch: 8 }
    }
}

impl FineTuneRequest {
    pub fn steps(&self) -> usize {
        self.lora.epochs * self.examples.len().div_ceil(self.lora.batch)
    }
}
