//! The memory that training will need, from a model's shape.

use super::{attention, backward, layout};
use crate::{Device, Lessons, config::Config, decoder::modules};
use domain::unlearning::MOST_RETAINED;

fn pass_tokens(config: &Config, device: Device, lessons: Lessons) -> f64 {
    lessons.longest.min(config.context).max(layout::tokens_per_pass(device.is_gpu())) as f64
}

/// The least that training needs: each layer's input, one layer's activations and gradients, and the trained
/// weights with their gradients and moments.
pub fn working_bytes(config: &Config, device: Device, lessons: Lessons) -> f64 {
    let (tokens, layers) = (pass_tokens(config, device, lessons), config.layers.len() as f64);
    // Each of candle's operations makes a new tensor.
    let copies = if device == Device::Cpu { 3.0 } else { 6.0 };
    let layer =
        tokens * (backward::tape_width(config) + 2 * attention::block(device.is_gpu()) * config.heads.query) as f64;
    let logits = (layout::POSITIONS * config.vocabulary) as f64;
    let transposed = if device == Device::Cpu { (config.vocabulary * config.hidden) as f64 } else { 0.0 };
    let adapter: usize = modules(config).iter().map(|module| lessons.rank * (module.inputs + module.outputs)).sum();
    // The CPU holds the matrices once more, packed. A layer's update makes a few more of its own.
    let downs =
        (config.hidden * config.intermediate) as f64 * (layers * if device == Device::Cpu { 5.0 } else { 4.0 } + 8.0);
    let unlearning =
        lessons.retained.map_or(0.0, |steps| downs + 2.0 * logits + (steps * MOST_RETAINED * config.vocabulary) as f64);
    4.0 * (tokens * layers * config.hidden as f64
        + copies * (layer + logits)
        + transposed
        + unlearning.max(8.0 * layers * adapter as f64))
}

/// What it takes to compute nothing twice.
pub fn tape_bytes(config: &Config, device: Device, lessons: Lessons) -> f64 {
    4.0 * pass_tokens(config, device, lessons) * (config.layers.len() * backward::tape_width(config)) as f64
}
