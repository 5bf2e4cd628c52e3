//! The batches that the benchmark times, and the least work that they need.

use crate::{config::Config, layers::active_weights};

/// The number of warm-up decoding steps, and the number of timed ones.
pub const STEPS: (usize, usize) = (4, 32);

/// A batch of `rows` sequences that decode together, each about `length` tokens long.
#[derive(Clone, Copy)]
pub struct Workload {
    pub rows: usize,
    pub length: usize,
    /// The number of sequences in each group that shares a prefix, and the length of that prefix.
    pub sharing: (usize, usize),
}

/// Short traces, long traces, and resampling: 32 continuations of each of six traces.
pub const WORKLOADS: [Workload; 3] = [
    Workload { rows: 192, length: 512, sharing: (1, 0) },
    Workload { rows: 48, length: 8000, sharing: (1, 0) },
    Workload { rows: 192, length: 2100, sharing: (32, 2000) },
];

/// The cache slots that the largest of these workloads needs.
pub fn slots_for(workloads: &[Workload]) -> usize {
    let each = |&Workload { rows, length, sharing: (group_size, prefix) }: &Workload| {
        rows.div_ceil(group_size) * prefix + rows * (length - prefix + STEPS.0 + STEPS.1)
    };
    workloads.iter().map(each).max().unwrap_or(1)
}

/// The number of weights in one layer. The benchmark's layers are all alike.
pub fn layer_weights(config: &Config) -> f64 {
    active_weights(config) / config.layers.len() as f64
}

/// The number of floats in one token's keys and values, in one layer.
pub fn values_per_key(config: &Config) -> f64 {
    (2 * config.heads.key_value * config.heads.width) as f64
}

impl Workload {
    /// The number of cached tokens in the whole batch, with each shared prefix counted once.
    fn distinct_keys(self) -> usize {
        let (group_size, prefix) = self.sharing;
        self.rows.div_ceil(group_size) * prefix + self.rows * (self.length - prefix)
    }

    /// The bytes that one decoding step must read: the weights, and each key and value once.
    pub fn min_bytes(self, config: &Config) -> f64 {
        let layer = layer_weights(config) + self.distinct_keys() as f64 * values_per_key(config);
        2.0 * (config.layers.len() as f64 * layer + (config.vocabulary * config.hidden) as f64)
    }

    /// The prompt length at which the sequences reach `length` halfway through the timed steps.
    pub fn prompt_length(self) -> usize {
        self.length - STEPS.0 - STEPS.1 / 2
    }
}

/// The floating-point operations for one token that attends to `seen` keys, not counting its logits.
pub fn flops_per_token(config: &Config, seen: f64) -> f64 {
    let attention = 2.0 * seen * (config.heads.query * config.heads.width) as f64;
    2.0 * config.layers.len() as f64 * (layer_weights(config) + attention)
}
