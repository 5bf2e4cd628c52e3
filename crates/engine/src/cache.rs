//! What each slot of the prefix tree stands for: a token's keys and values in every layer, and its final state.
//!
//! Rows reach it through lists of slots, so a whole ragged pass is one attention call per layer.

use crate::{
    config::{Config, Heads},
    kernels::{self, Attention},
    scheduler::Batch,
    tree::Slot,
};
use candle_core::{Device, Result, Tensor};

pub struct Cache {
    heads: Heads,
    hidden: usize,
    capacity: usize,
    layers: Vec<Layer>,
    /// [slot, hidden], after the last norm. With it, any computed position can be projected to logits later.
    states: Vec<f32>,
}

/// Each [key-value head, slot, head width].
struct Layer {
    keys: Vec<f32>,
    values: Vec<f32>,
}

/// The (sine, cosine) of each new token's rotary angles: [token, head width / 2].
pub struct Rotation(Vec<(f32, f32)>);

impl Rotation {
    /// In f32 whatever the weights' type, and rounded at the same points as transformers.
    pub fn new(config: &Config, batch: &Batch) -> Self {
        let width = config.heads.width;
        let frequencies: Vec<f32> =
            (0..width / 2).map(|pair| 1.0 / config.rope_theta.powf((2 * pair) as f32 / width as f32)).collect();
        let angles = batch
            .places()
            .flat_map(|(position, _)| frequencies.iter().map(move |frequency| position as f32 * frequency));
        Self(angles.map(f32::sin_cos).collect())
    }
}

impl Cache {
    pub fn bytes_per_token(config: &Config) -> usize {
        size_of::<f32>() * (2 * config.layers * config.heads.key_value * config.heads.width + config.hidden)
    }

    /// The memory is zero pages until a slot is first used.
    pub fn new(config: &Config, capacity: usize) -> Self {
        let size = config.heads.key_value * capacity * config.heads.width;
        let layers = (0..config.layers).map(|_| Layer { keys: vec![0.0; size], values: vec![0.0; size] }).collect();
        Self {
            heads: config.heads,
            hidden: config.hidden,
            capacity,
            layers,
            states: vec![0.0; capacity * config.hidden],
        }
    }

    /// Stores the pass's keys and values, then attends.
    /// `projected` is [token, queries ‖ keys ‖ values]; the result is [token, query heads × head width].
    pub fn attend(&mut self, layer: usize, projected: &Tensor, batch: &Batch, rotation: &Rotation) -> Result<Tensor> {
        let Heads { query, key_value, width } = self.heads;
        let Layer { keys, values } = &mut self.layers[layer];
        let mut queries = vec![0.0; batch.tokens.len() * query * width];
        kernels::with_values(projected, |projected| {
            let rows = projected.chunks_exact((query + 2 * key_value) * width).zip(rotation.0.chunks_exact(width / 2));
            for (((row, angles), (_, slot)), rotated) in
                rows.zip(batch.places()).zip(queries.chunks_exact_mut(query * width))
            {
                let head = |index: usize| &row[index * width..][..width];
                for (index, target) in rotated.chunks_exact_mut(width).enumerate() {
                    rotate(head(index), angles, target);
                }
                for index in 0..key_value {
                    let at = (index * self.capacity + slot as usize) * width;
                    rotate(head(query + index), angles, &mut keys[at..at + width]);
                    values[at..at + width].copy_from_slice(head(query + key_value + index));
                }
            }
        })?;
        let mixed = Attention { heads: self.heads, queries: &queries, keys, values }.compute(&batch.runs);
        Tensor::from_vec(mixed, (batch.tokens.len(), query * width), &Device::Cpu)
    }

    pub fn store_states(&mut self, states: &Tensor, batch: &Batch) -> Result<()> {
        kernels::with_values(states, |states| {
            for (state, (_, slot)) in states.chunks_exact(self.hidden).zip(batch.places()) {
                self.states[slot as usize * self.hidden..][..self.hidden].copy_from_slice(state);
            }
        })
    }

    /// [slots, hidden]
    pub fn states(&self, slots: &[Slot]) -> Result<Tensor> {
        let rows: Vec<&[f32]> =
            slots.iter().map(|&slot| &self.states[slot as usize * self.hidden..][..self.hidden]).collect();
        Tensor::from_vec(rows.concat(), (slots.len(), self.hidden), &Device::Cpu)
    }
}

/// Turns each pair (i, i + width / 2) by its angle.
fn rotate(head: &[f32], angles: &[(f32, f32)], target: &mut [f32]) {
    let (firsts, seconds) = head.split_at(angles.len());
    let (new_firsts, new_seconds) = target.split_at_mut(angles.len());
    for ((((first, second), (sin, cos)), new_first), new_second) in
        firsts.iter().zip(seconds).zip(angles).zip(new_firsts).zip(new_seconds)
    {
        (*new_first, *new_second) = (first * cos - second * sin, second * cos + first * sin);
    }
}
