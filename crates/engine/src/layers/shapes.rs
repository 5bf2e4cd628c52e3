//! The sizes of a model's layers, from its configuration alone. Each function combines the sizes that attention and the
//! MLP report.

use super::linear::Module;
use crate::config::{Config, LayerConfig, NormPlacement};

/// The matrices of one layer that a LoRA adapter can target, in the order of their linear layers and outputs.
pub fn modules(config: &Config, layer: usize) -> Vec<Module> {
    let LayerConfig { attention, mlp, .. } = config.layers[layer];
    [attention.modules(config), mlp.modules(config)].concat()
}

/// The number of weights in each matrix that the backend stores, for all the layers.
pub fn matrix_sizes(config: &Config) -> impl Iterator<Item = f64> {
    config
        .layers
        .iter()
        .flat_map(|layer| layer.attention.matrix_sizes(config).into_iter().chain(layer.mlp.matrix_sizes(config)))
}

/// The number of weights that one token is multiplied by, in all the layers together.
pub fn active_weights(config: &Config) -> f64 {
    config.layers.iter().map(|layer| layer.attention.active_weights(config) + layer.mlp.active_weights(config)).sum()
}

/// The number of floats of activations that inference needs for each token, in the layer that needs the most.
pub fn activation_width(config: &Config) -> usize {
    largest(config, |layer| {
        layer.attention.activation_width(config) + layer.mlp.activation_width(config) + 4 * config.hidden
    })
}

/// The number of floats for each token in a layer's tape (the activations saved for the backward pass), in the layer
/// that saves the most.
pub fn tape_width(config: &Config) -> usize {
    largest(config, |layer| {
        let hidden_vectors = match layer.norms {
            NormPlacement::Before => 1,
            NormPlacement::After | NormPlacement::BeforeAndAfter => 3,
        };
        layer.attention.tape_width(config) + layer.mlp.tape_width(config) + hidden_vectors * config.hidden
    })
}

/// The (outputs, inputs) of the matrix that unlearning trains in each layer.
pub fn down_proj_shape(config: &Config) -> (usize, usize) {
    (config.hidden, config.intermediate)
}

/// The number of weights in all the experts of all the layers.
pub fn expert_weights(config: &Config) -> f64 {
    let experts = config.layers.iter().filter_map(|layer| layer.mlp.experts());
    experts.map(|experts| 3.0 * config.hidden as f64 * (experts.count * experts.intermediate) as f64).sum()
}

fn largest(config: &Config, size: impl Fn(&LayerConfig) -> usize) -> usize {
    config.layers.iter().map(size).max().unwrap_or(0)
}
