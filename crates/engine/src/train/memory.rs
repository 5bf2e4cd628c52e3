//! The memory that training will need, from a model's shape.

use super::{backward, layout, query_block};
use crate::{Device, TrainingNeeds, config::Config, decoder::modules};
use candle_core::DType;
use domain::model::unlearning::MOST_RETAINED;

fn pass_tokens(config: &Config, device: Device, lessons: TrainingNeeds) -> f64 {
    lessons.longest.min(config.context).max(layout::tokens_per_pass(device.is_gpu())) as f64
}

/// The least that training needs: each layer's input, one layer's activations and gradients, and the trained
/// weights with their gradients and moments.
pub fn working_bytes(config: &Config, dtype: DType, device: Device, lessons: TrainingNeeds) -> f64 {
    let (tokens, layers) = (pass_tokens(config, device, lessons), config.layers.len() as f64);
    let (tape, scores) =
        (backward::tape_width(config) as f64, (2 * query_block(device.is_gpu()) * config.heads.query) as f64);
    let logits = (layout::POSITIONS * config.vocabulary) as f64;
    let one_layer = match device {
        Device::Cuda(_) => tokens * (2.5 * tape + scores) + 2.0 * logits,
        Device::Cpu => 3.0 * (tokens * (tape + scores) + logits),
        // Each of candle's operations makes a new tensor.
        _ => 6.0 * (tokens * (tape + scores) + logits),
    };
    let transposed = if device == Device::Cpu { (config.vocabulary * config.hidden) as f64 } else { 0.0 };
    let adapter: usize = modules(config).iter().map(|module| lessons.rank * (module.inputs + module.outputs)).sum();
    // Each matrix, its gradient and two moments, and the form that products read, which CUDA keeps in the model's type.
    // A layer's update makes a few more of its own.
    let copies = 4.0 + if matches!(device, Device::Cuda(_)) { dtype.size_in_bytes() as f64 / 4.0 } else { 1.0 };
    let downs = (config.hidden * config.intermediate) as f64 * (layers * copies + 8.0);
    let unlearning =
        lessons.retained.map_or(0.0, |steps| downs + 2.0 * logits + (steps * MOST_RETAINED * config.vocabulary) as f64);
    4.0 * (tokens * layers * config.hidden as f64
        + one_layer
        + transposed
        + unlearning.max(8.0 * layers * adapter as f64))
}

/// What it takes to compute nothing twice.
pub fn tape_bytes(config: &Config, device: Device, lessons: TrainingNeeds) -> f64 {
    4.0 * pass_tokens(config, device, lessons) * (config.layers.len() * backward::tape_width(config)) as f64
}
