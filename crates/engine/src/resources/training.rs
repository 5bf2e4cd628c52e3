//! The memory that training will need, estimated from a model's shape.

use crate::{
    backends::{Device, query_block},
    config::Config,
    layers::{down_proj_shape, modules, tape_width},
    training::{POSITIONS, tokens_per_pass},
};
use candle_core::DType;
use domain::model::unlearning::MAX_RETAINED_TOKENS;

/// The largest demands that any fine-tuning or unlearning will make on a model.
#[derive(Clone, Copy, Debug)]
pub struct TrainingNeeds {
    /// The length in tokens of the longest example.
    pub longest: usize,
    /// The rank of the largest adapter, or 0 if no adapter is trained.
    pub rank: usize,
    /// The number of reasoning steps in unlearning's retain set. `None` if nothing is unlearned.
    pub retained: Option<usize>,
}

impl TrainingNeeds {
    /// The least memory that training needs. It holds each layer's input, one layer's activations and gradients, and
    /// the trained weights with their gradients and Adam's moments.
    pub(super) fn working_bytes(self, config: &Config, dtype: DType, device: Device) -> f64 {
        let (tokens, layers) = (self.pass_tokens(config, device), config.layers.len() as f64);
        let (tape, scores) =
            (tape_width(config) as f64, (2 * query_block(device.is_gpu()) * config.heads.query) as f64);
        let logits = (POSITIONS * config.vocabulary) as f64;
        let one_layer = match device {
            Device::Cuda(_) => tokens * (2.5 * tape + scores) + 2.0 * logits,
            Device::Cpu => 3.0 * (tokens * (tape + scores) + logits),
            // candle allocates a new tensor for every operation, so it is allowed twice the CPU backend's memory.
            _ => 6.0 * (tokens * (tape + scores) + logits),
        };
        let transposed = if device == Device::Cpu { (config.vocabulary * config.hidden) as f64 } else { 0.0 };
        let all_modules = (0..config.layers.len()).flat_map(|layer| modules(config, layer));
        let adapter: f64 = all_modules.map(|module| (self.rank * (module.inputs + module.outputs)) as f64).sum();
        // Unlearning holds each `down_proj`, its gradient and two moments, and also the copy that products read, which
        // CUDA keeps in the model's type. Updating one layer makes a few more temporary copies.
        let copies = 4.0 + if matches!(device, Device::Cuda(_)) { dtype.size_in_bytes() as f64 / 4.0 } else { 1.0 };
        let (outputs, inputs) = down_proj_shape(config);
        let downs = (outputs * inputs) as f64 * (layers * copies + 8.0);
        let unlearning = self
            .retained
            .map_or(0.0, |steps| downs + 2.0 * logits + (steps * MAX_RETAINED_TOKENS * config.vocabulary) as f64);
        4.0 * (tokens * layers * config.hidden as f64 + one_layer + transposed + unlearning.max(8.0 * adapter))
    }

    /// The memory for keeping every layer's activations (its tape), so that the backward pass recomputes nothing.
    pub(super) fn tape_bytes(self, config: &Config, device: Device) -> f64 {
        4.0 * self.pass_tokens(config, device) * (config.layers.len() * tape_width(config)) as f64
    }

    /// The number of tokens in the largest training pass.
    fn pass_tokens(self, config: &Config, device: Device) -> f64 {
        self.longest.min(config.context).max(tokens_per_pass(device.is_gpu())) as f64
    }
}
