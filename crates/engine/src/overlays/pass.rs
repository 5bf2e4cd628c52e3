//! Applies overlays (LoRA adapters, steering and unlearned matrices) during one forward pass.

use super::adapter::LowRanks;
use crate::{
    backends::{Backend, LowRank, Product},
    layers::{InferenceHooks, Linear, Proj, Projector},
    scheduler::{Capture, Site, Slot},
};
use candle_core::Result;
use std::collections::{BTreeMap, HashMap};

pub(super) enum LoadedOverlay<B: Backend> {
    Adapter(LowRanks<B>),
    /// For each steered layer, one row that holds the shifts of all its heads.
    Steering(BTreeMap<usize, B::Rows>),
    /// One row to add to the residual stream after a layer. `over` is the tag of an overlay that applies too.
    ResidualShift {
        layer: usize,
        shift: B::Rows,
        over: Option<u32>,
    },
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
    /// The tokens whose activations were requested, each with those of the layers so far.
    pub(super) captured: Vec<(Capture, Vec<f32>)>,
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
    fn project(&self, backend: &B, linear: &Linear<B>, x: &B::Rows) -> Result<B::Rows> {
        self.product(backend, linear, x)?.biased(backend)
    }
}

impl<B: Backend> InferenceHooks<B> for PassOverlays<'_, B> {
    /// Applies the linear layer, and adds each adapter's output for the tokens that are under that adapter.
    fn product<'a>(&self, backend: &B, linear: &'a Linear<B>, x: &B::Rows) -> Result<Product<'a, B>> {
        let y = match self.unlearned_matrix(linear) {
            Some(replaced) => Product::without_bias(self.down(backend, linear, replaced, x)?),
            None => Product { rows: backend.matmul(x, &linear.base.weight)?, bias: linear.base.bias.as_ref() },
        };
        match &self.adapters(linear)[..] {
            [] => Ok(y),
            adapters => backend.add_low_ranks(y, x, self.tokens, adapters).map(Product::without_bias),
        }
    }

    /// Captures the head outputs that were requested, and then adds the steering shifts.
    fn edit_heads(&mut self, backend: &B, layer: usize, heads: B::Rows) -> Result<B::Rows> {
        self.capture(backend, Site::Heads, &heads)?;
        let shifts = self.overlays.iter().filter_map(|(loaded, tokens)| match loaded {
            LoadedOverlay::Steering(shifts) => Some((shifts.get(&layer)?, &tokens[..])),
            _ => None,
        });
        match &Vec::from_iter(shifts)[..] {
            [] => Ok(heads),
            shifts => backend.add_shifts(heads, shifts),
        }
    }

    /// Adds the residual shifts, and then captures the residual streams that were requested.
    fn edit_residual(&mut self, backend: &B, index: usize, mut residual: B::Rows) -> Result<(B::Rows, bool)> {
        let mut is_changed = false;
        for (loaded, tokens) in &self.overlays {
            if let LoadedOverlay::ResidualShift { layer, shift, .. } = loaded
                && *layer == index
            {
                residual = backend.add_at(residual, tokens, &backend.select(shift, &vec![0; tokens.len()])?)?;
                is_changed = true;
            }
        }
        self.capture(backend, Site::Residual, &residual).map(|()| (residual, is_changed))
    }
}

impl<B: Backend> PassOverlays<'_, B> {
    /// The factors of each adapter that changes `linear`, with the tokens under that adapter.
    fn adapters(&self, linear: &Linear<B>) -> Vec<(&LowRank<B>, &[u32])> {
        let adapters = self.overlays.iter().filter_map(|(loaded, tokens)| match loaded {
            LoadedOverlay::Adapter(adapter) => Some((adapter.get(&linear.id)?, &tokens[..])),
            _ => None,
        });
        adapters.collect()
    }

    /// The matrix that replaces the weight of `linear` for some of the pass's tokens, if any does.
    fn unlearned_matrix(&self, linear: &Linear<B>) -> Option<&B::Matrix> {
        let (layer, proj) = linear.id;
        (proj == Proj::Down && !self.unlearned.is_empty()).then(|| &self.downs[layer])
    }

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

    /// Copies to the host the rows of `activations` whose tokens are captured at this site.
    fn capture(&mut self, backend: &B, site: Site, activations: &B::Rows) -> Result<()> {
        let here = Vec::from_iter(self.captured.iter_mut().filter(|(capture, _)| capture.site == site));
        if !here.is_empty() {
            let tokens = Vec::from_iter(here.iter().map(|(capture, _)| capture.token));
            let rows = backend.tensor(&backend.select(activations, &tokens)?)?.to_vec2::<f32>()?;
            here.into_iter().zip(rows).for_each(|((_, values), row)| values.extend(row));
        }
        Ok(())
    }

    /// The captured activations of all layers, by their token's slot.
    pub fn captured(self) -> HashMap<Slot, Vec<f32>> {
        self.captured.into_iter().map(|(capture, values)| (capture.slot, values)).collect()
    }
}
