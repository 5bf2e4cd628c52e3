//! Applies overlays (LoRA adapters, steering and unlearned matrices) during one forward pass.

use super::adapter::LowRanks;
use crate::{
    backends::Backend,
    layers::{InferenceHooks, Linear, Proj, Projector},
};
use candle_core::Result;
use std::collections::{BTreeMap, HashMap};

pub(super) enum LoadedOverlay<B: Backend> {
    Adapter(LowRanks<B>),
    /// For each steered layer, one row that holds the shifts of all its heads.
    Steering(BTreeMap<usize, B::Rows>),
}

/// The overlays of one inference pass. Different tokens of the pass may be under different overlays.
pub struct PassOverlays<'a, B: Backend> {
    /// Each overlay, with the indexes of the tokens under it.
    pub(super) overlays: Vec<(&'a LoadedOverlay<B>, Vec<u32>)>,
    /// The number of tokens in the pass.
    pub(super) tokens: usize,
    /// Each layer's unlearned `down_proj`.
    pub(super) downs: &'a [B::Matrix],
    /// The indexes of the tokens that use the unlearned matrices, in ascending order.
    pub(super) unlearned: Vec<u32>,
    /// For each token whose head outputs were requested: its tag, its index, and the outputs of the layers so far.
    pub(super) captured: Vec<(u32, u32, Vec<f32>)>,
}

/// The overlays of one training pass. They apply to all of its examples.
pub struct TrainingOverlays<'a, B: Backend> {
    pub low_ranks: Option<&'a LowRanks<B>>,
    /// For each steered layer, one row that holds the shifts of all its heads.
    pub shifts: Option<&'a BTreeMap<usize, B::Rows>>,
    /// The matrices to use in place of each layer's `down_proj`.
    pub downs: Option<&'a [B::Matrix]>,
}

// `Clone` and `Copy` are written by hand, because deriving them would require the backend `B` to implement them too.
impl<B: Backend> Clone for TrainingOverlays<'_, B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B: Backend> Copy for TrainingOverlays<'_, B> {}

impl<B: Backend> Projector<B> for PassOverlays<'_, B> {
    /// Applies the linear layer, and adds each adapter's output for the tokens that are under that adapter.
    fn project(&self, backend: &B, linear: &Linear<B>, x: &B::Rows) -> Result<B::Rows> {
        let mut y = match linear.id {
            (layer, Proj::Down) if !self.unlearned.is_empty() => self.down(backend, linear, &self.downs[layer], x)?,
            _ => linear.base.apply(backend, x)?,
        };
        for (loaded, tokens) in &self.overlays {
            let LoadedOverlay::Adapter(adapter) = loaded else { continue };
            let Some(low_rank) = adapter.get(&linear.id) else { continue };
            y = match tokens.len() == self.tokens {
                true => backend.add(y, &low_rank.apply(backend, x)?)?,
                false => backend.add_at(y, tokens, &low_rank.apply(backend, &backend.select(x, tokens)?)?)?,
            };
        }
        Ok(y)
    }
}

impl<B: Backend> InferenceHooks<B> for PassOverlays<'_, B> {
    /// Captures the head outputs that were requested, and then adds the steering shifts.
    fn edit_heads(&mut self, backend: &B, layer: usize, mut heads: B::Rows) -> Result<B::Rows> {
        if !self.captured.is_empty() {
            let tokens: Vec<u32> = self.captured.iter().map(|(_, token, _)| *token).collect();
            let rows = backend.tensor(&backend.select(&heads, &tokens)?)?.to_vec2::<f32>()?;
            self.captured.iter_mut().zip(rows).for_each(|((.., outputs), row)| outputs.extend(row));
        }
        for (loaded, tokens) in &self.overlays {
            if let LoadedOverlay::Steering(shifts) = loaded
                && let Some(shift) = shifts.get(&layer)
            {
                heads = backend.add_at(heads, tokens, &backend.select(shift, &vec![0; tokens.len()])?)?;
            }
        }
        Ok(heads)
    }
}

impl<B: Backend> PassOverlays<'_, B> {
    /// Applies `down_proj`, with the unlearned matrix for the tokens that are under it and the original for the others.
    fn down(&self, backend: &B, linear: &Linear<B>, replaced: &B::Matrix, x: &B::Rows) -> Result<B::Rows> {
        let others = (0..self.tokens as u32).filter(|token| self.unlearned.binary_search(token).is_err());
        let others: Vec<u32> = others.collect();
        if others.is_empty() {
            return linear.base.apply_with(backend, x, replaced);
        }
        let zeros = backend.zeros(self.tokens, backend.config().hidden)?;
        [(&others, &linear.base.weight), (&self.unlearned, replaced)].into_iter().try_fold(
            zeros,
            |y, (tokens, weight)| {
                backend.add_at(y, tokens, &linear.base.apply_with(backend, &backend.select(x, tokens)?, weight)?)
            },
        )
    }

    /// The captured head outputs of all layers, by tag.
    pub fn captured(self) -> HashMap<u32, Vec<f32>> {
        self.captured.into_iter().map(|(tag, _, outputs)| (tag, outputs)).collect()
    }
}
