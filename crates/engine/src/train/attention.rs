//! Attention within whole examples, forwards and backwards, in candle's operations for every device.
//!
//! Queries are taken a block at a time, and the backward pass computes their weights again, so memory grows with an
//! example's length and not with its square.

use super::learner::norm_back;
use crate::{
    backend::HeadNorms,
    config::{Config, Heads, Reach},
    neutral::rotate,
};
use candle_core::{D, Device, Result, Tensor};
use candle_nn::ops::{rms_norm, softmax_last_dim};
use std::ops::Range;

/// A small block skips most of what is masked, and a large one saves launches.
pub fn block(is_gpu: bool) -> usize {
    if is_gpu { 512 } else { 64 }
}

/// One example as one kind of layer sees it.
pub struct View {
    cos: Tensor,
    sin: Tensor,
    blocks: Vec<Block>,
}

struct Block {
    queries: Range<usize>,
    /// The positions that any of them sees.
    seen: Range<usize>,
    window: usize,
    /// [query, 1, seen]. A long example's are made when they are needed.
    mask: Option<Tensor>,
}

/// A layer's attention for one example.
pub struct Attention<'a> {
    pub config: &'a Config,
    pub view: &'a View,
    pub norms: Option<&'a HeadNorms<Tensor>>,
    /// [token, queries ‖ keys ‖ values], before norms and rotations.
    pub projected: Tensor,
}

impl View {
    pub fn new(tokens: usize, reach: &Reach, config: &Config, device: &Device) -> Result<Self> {
        const MOST_MASKED: usize = 2048;
        let (angles, size) =
            (reach.rope.angles_at([(0..tokens, tokens > config.long_after())]), block(!device.is_cpu()));
        let block = |first: usize| {
            let (end, window) = (tokens.min(first + size), reach.window);
            let block =
                Block { queries: first..end, seen: (first + 1).saturating_sub(window)..end, window, mask: None };
            Ok(Block { mask: (tokens <= MOST_MASKED).then(|| block.mask(device)).transpose()?, ..block })
        };
        Ok(Self {
            cos: Tensor::from_vec(angles.cos, (tokens, angles.pairs), device)?,
            sin: Tensor::from_vec(angles.sin, (tokens, angles.pairs), device)?,
            blocks: (0..tokens).step_by(size).map(block).collect::<Result<_>>()?,
        })
    }
}

impl Block {
    fn mask(&self, device: &Device) -> Result<Tensor> {
        let sees = |query: usize, key: usize| key <= query && query - key < self.window;
        let row = |query| self.seen.clone().map(move |key| if sees(query, key) { 0.0 } else { f32::NEG_INFINITY });
        let shape = (self.queries.len(), 1, self.seen.len());
        self.mask
            .clone()
            .map_or_else(|| Tensor::from_vec(self.queries.clone().flat_map(row).collect(), shape, device), Ok)
    }

    /// From [key-value head, token, group × width] to [key-value head, query × group, width].
    fn own(&self, x: &Tensor, width: usize) -> Result<Tensor> {
        x.narrow(1, self.queries.start, self.queries.len())?.reshape((x.dim(0)?, (), width))
    }

    fn seen(&self, x: &Tensor) -> Result<Tensor> {
        x.narrow(1, self.seen.start, self.seen.len())?.contiguous()
    }
}

impl Attention<'_> {
    /// [token, query heads × width]
    pub fn forward(&self) -> Result<Tensor> {
        let ([queries, keys, values], width) = (self.inputs()?, self.config.heads.width);
        let mix = |block: &Block| {
            self.weights(block, &block.own(&queries, width)?, &block.seen(&keys)?)?.0.matmul(&block.seen(&values)?)
        };
        self.by_token(&Tensor::cat(&self.view.blocks.iter().map(mix).collect::<Result<Vec<_>>>()?, 1)?)?.flatten_from(1)
    }

    /// From the gradient of `mixed`, which the forward pass gave, to that of `projected`.
    pub fn backward(&self, mixed: &Tensor, gradient: &Tensor) -> Result<Tensor> {
        let Config { heads: Heads { query, key_value, width }, scores, norm_eps, .. } = *self.config;
        let tokens = mixed.dim(0)?;
        let [queries, keys, values] = self.inputs()?;
        // A query's weights times their gradients sum to its result times the result's gradient.
        let along = self.by_head(&(mixed * gradient)?.reshape((tokens, query, width))?.sum(2)?)?;
        let gradient = self.by_head(gradient)?;
        let (mut of_queries, mut of_keys, mut of_values) = (Vec::new(), keys.zeros_like()?, values.zeros_like()?);
        for block in &self.view.blocks {
            let (own, gradient, keys) = (block.own(&queries, width)?, block.own(&gradient, width)?, block.seen(&keys)?);
            let (weights, slope) = self.weights(block, &own, &keys)?;
            let of_weights = gradient.matmul(&block.seen(&values)?.t()?)?;
            let of_scores = (of_weights.broadcast_sub(&block.own(&along, 1)?)? * &weights)?;
            let of_scores = slope.map_or(Ok(of_scores.clone()), |slope| of_scores * slope)?;
            for (total, by, x) in [(&mut of_keys, &of_scores, &own), (&mut of_values, &weights, &gradient)] {
                let sum = (block.seen(total)? + by.t()?.matmul(x)?)?;
                total.slice_set(&sum, 1, block.seen.start)?;
            }
            of_queries.push(of_scores.matmul(&keys)?);
        }
        let of_queries = (self.by_token(&Tensor::cat(&of_queries, 1)?)? * f64::from(scores.scale))?;
        let back = self.view.sin.neg()?;
        let unturned = |gradient: &Tensor, first: usize, count: usize, weight: Option<&Tensor>| {
            let gradient = rotate(gradient, &self.view.cos, &back)?;
            weight.map_or(Ok(gradient.clone()), |weight| {
                norm_back(&gradient, &self.heads(first, count)?, weight, norm_eps)
            })
        };
        let parts = [
            unturned(&of_queries, 0, query, self.norms.map(|norms| &norms.query))?,
            unturned(&self.by_token(&of_keys)?, query, key_value, self.norms.map(|norms| &norms.key))?,
            self.by_token(&of_values)?,
        ];
        Tensor::cat(&parts, 1)?.flatten_from(1)
    }

    /// Scaled queries [key-value head, token, group × width], and keys and values [key-value head, token, width].
    fn inputs(&self) -> Result<[Tensor; 3]> {
        let Config { heads: Heads { query, key_value, .. }, scores, norm_eps, .. } = *self.config;
        let turned = |first: usize, count: usize, weight: Option<&Tensor>| {
            let heads = self.heads(first, count)?;
            let normed = weight.map_or(Ok(heads.clone()), |weight| rms_norm(&heads, weight, norm_eps))?;
            self.by_head(&rotate(&normed, &self.view.cos, &self.view.sin)?)
        };
        Ok([
            (turned(0, query, self.norms.map(|norms| &norms.query))? * f64::from(scores.scale))?,
            turned(query, key_value, self.norms.map(|norms| &norms.key))?,
            self.by_head(&self.heads(query + key_value, key_value)?)?,
        ])
    }

    /// [key-value head, query × group, seen], and where scores are capped, the cap's slope at each.
    fn weights(&self, block: &Block, queries: &Tensor, keys: &Tensor) -> Result<(Tensor, Option<Tensor>)> {
        let (mut scores, mut slope) = (queries.matmul(&keys.t()?)?, None);
        if let Some(cap) = self.config.scores.cap.map(f64::from) {
            let capped = (scores / cap)?.tanh()?;
            (slope, scores) = (Some(capped.sqr()?.affine(-1.0, 1.0)?), (capped * cap)?);
        }
        let by_query = scores.reshape((scores.dim(0)?, block.queries.len(), (), scores.dim(D::Minus1)?))?;
        Ok((softmax_last_dim(&by_query.broadcast_add(&block.mask(keys.device())?)?)?.reshape(scores.shape())?, slope))
    }

    /// [token, head, width]
    fn heads(&self, first: usize, count: usize) -> Result<Tensor> {
        let heads = self.projected.reshape((self.projected.dim(0)?, (), self.config.heads.width))?;
        heads.narrow(1, first, count)?.contiguous()
    }

    /// From [token, ...] to [key-value head, token, its share of the rest].
    fn by_head(&self, x: &Tensor) -> Result<Tensor> {
        x.reshape((x.dim(0)?, self.config.heads.key_value, ()))?.transpose(0, 1)?.contiguous()
    }

    /// Back, to [token, head, width].
    fn by_token(&self, x: &Tensor) -> Result<Tensor> {
        let tokens = self.projected.dim(0)?;
        x.reshape((x.dim(0)?, tokens, ()))?.transpose(0, 1)?.reshape((tokens, (), self.config.heads.width))
    }
}
