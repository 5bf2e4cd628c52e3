//! Attention within whole examples, forwards and backwards, in candle's operations. CUDA has its own.
//!
//! Queries are taken a block at a time, and the backward pass computes their weights again, so memory grows with an
//! example's length and not with its square.

use super::{Attending, Learner, Part, learner::norm_back};
use crate::{
    backend::HeadNorms,
    config::{Config, Heads, Reach},
    neutral::rotate,
};
use candle_core::{D, Device, Result, Tensor};
use candle_nn::ops::{rms_norm, softmax_last_dim};
use rayon::prelude::*;
use std::ops::Range;

/// A small block skips most of what is masked, and a large one saves launches.
pub fn query_block(is_gpu: bool) -> usize {
    if is_gpu { 512 } else { 64 }
}

/// One example as one kind of layer sees it.
pub struct View {
    cos: Tensor,
    sin: Tensor,
    /// Its tokens that attend here. The earlier ones are only attended to.
    queries: Range<usize>,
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
struct Attention<'a> {
    config: &'a Config,
    view: &'a View,
    norms: Option<&'a HeadNorms<Tensor>>,
    /// [token, queries ‖ keys ‖ values], before norms and rotations.
    projected: Tensor,
}

/// A backend whose rows and norms' weights are as good as tensors.
pub trait WithTensors: Learner<View = Vec<View>> {
    fn weight(&self, vector: &Self::Vector) -> Result<Tensor>;
}

/// For each kind of layer.
pub fn views(on: &impl WithTensors, queries: Range<usize>) -> Result<Vec<View>> {
    on.config().reaches.iter().map(|reach| View::new(queries.clone(), reach, on.config(), on.device())).collect()
}

pub fn forward<B: WithTensors>(on: &B, layer: Attending<B>, projected: &B::Rows) -> Result<B::Rows> {
    on.rows(&Tensor::cat(&each_part(on, &layer, projected, |attention, _| attention.forward())?, 0)?)
}

/// The gradients of a row that several examples share add up.
pub fn backward<B: WithTensors>(
    on: &B,
    layer: Attending<B>,
    [projected, mixed, gradient]: [&B::Rows; 3],
) -> Result<B::Rows> {
    let (mixed, gradient) = (on.tensor(mixed)?, on.tensor(gradient)?);
    let wholes = each_part(on, &layer, projected, |attention, part| {
        attention.backward(&own_rows(part, &mixed)?, &own_rows(part, &gradient)?)
    })?;
    let each = || layer.parts.iter().zip(&wholes);
    let own = each().map(|(part, whole)| whole.narrow(0, part.shared, part.rows.len()));
    let mut total = on.rows(&Tensor::cat(&own.collect::<Result<Vec<_>>>()?, 0)?)?;
    for (part, whole) in each().filter(|(part, _)| part.shared > 0) {
        let rows = Vec::from_iter(0..part.shared as u32);
        total = on.add_at(total, &rows, &on.rows(&whole.narrow(0, 0, part.shared)?)?)?;
    }
    Ok(total)
}

/// What `compute` gives for each example.
fn each_part<B: WithTensors>(
    on: &B,
    layer: &Attending<B>,
    projected: &B::Rows,
    compute: impl Fn(Attention, &Part<Vec<View>>) -> Result<Tensor> + Sync,
) -> Result<Vec<Tensor>> {
    let (config, all, parts) = (on.config(), on.tensor(projected)?, layer.parts);
    let weights = |HeadNorms { query, key }: &HeadNorms<_>| {
        Result::Ok(HeadNorms { query: on.weight(query)?, key: on.weight(key)? })
    };
    let (norms, kind) = (layer.norms.map(weights).transpose()?, config.layers[layer.index]);
    let own = |part: &Part<Vec<View>>| {
        let projected = match part.shared {
            0 => own_rows(part, &all)?,
            shared => Tensor::cat(&[all.narrow(0, 0, shared)?, own_rows(part, &all)?], 0)?,
        };
        compute(Attention { config, view: &part.view[kind], norms: norms.as_ref(), projected }, part)
    };
    // A GPU's stream belongs to one thread.
    if on.is_gpu() { parts.iter().map(own).collect() } else { parts.par_iter().map(own).collect() }
}

/// An example's rows among the pass's, without the shared ones.
fn own_rows<V>(part: &Part<V>, all: &Tensor) -> Result<Tensor> {
    all.narrow(0, part.rows.start, part.rows.len())
}

impl View {
    fn new(queries: Range<usize>, reach: &Reach, config: &Config, device: &Device) -> Result<Self> {
        const MOST_MASKED: usize = 2048;
        let tokens = queries.end;
        let (angles, size) =
            (reach.rope.angles_at([(0..tokens, tokens > config.long_after())]), query_block(!device.is_cpu()));
        let block = |first: usize| {
            let (end, window) = (tokens.min(first + size), reach.window);
            let block =
                Block { queries: first..end, seen: (first + 1).saturating_sub(window)..end, window, mask: None };
            Ok(Block { mask: (tokens <= MOST_MASKED).then(|| block.mask(device)).transpose()?, ..block })
        };
        Ok(Self {
            cos: Tensor::from_vec(angles.cos, (tokens, angles.pairs), device)?,
            sin: Tensor::from_vec(angles.sin, (tokens, angles.pairs), device)?,
            blocks: queries.clone().step_by(size).map(block).collect::<Result<_>>()?,
            queries,
        })
    }

    /// The cosines and the sines.
    fn angles(&self, tokens: &Range<usize>) -> Result<[Tensor; 2]> {
        Ok([self.cos.narrow(0, tokens.start, tokens.len())?, self.sin.narrow(0, tokens.start, tokens.len())?])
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

    fn seen(&self, x: &Tensor) -> Result<Tensor> {
        x.narrow(1, self.seen.start, self.seen.len())?.contiguous()
    }
}

impl Attention<'_> {
    /// [query, query heads × width]
    fn forward(&self) -> Result<Tensor> {
        let ([queries, keys, values], width) = (self.inputs()?, self.config.heads.width);
        let mix = |block: &Block| {
            self.weights(block, &self.own(block, &queries, width)?, &block.seen(&keys)?)?
                .0
                .matmul(&block.seen(&values)?)
        };
        let mixed = self.view.blocks.iter().map(mix).collect::<Result<Vec<_>>>()?;
        self.by_token(&Tensor::cat(&mixed, 1)?, self.view.queries.len())?.flatten_from(1)
    }

    /// From the gradient of `mixed`, which the forward pass gave, to that of `projected`.
    fn backward(&self, mixed: &Tensor, gradient: &Tensor) -> Result<Tensor> {
        let Config { heads: Heads { query, key_value, width }, scores, norm_eps, .. } = *self.config;
        let (attending, all) = (&self.view.queries, &(0..self.view.queries.end));
        let [queries, keys, values] = self.inputs()?;
        // A query's weights times their gradients sum to its result times the result's gradient.
        let along = self.by_head(&(mixed * gradient)?.reshape((attending.len(), query, width))?.sum(2)?)?;
        let gradient = self.by_head(gradient)?;
        let (mut of_queries, mut of_keys, mut of_values) = (Vec::new(), keys.zeros_like()?, values.zeros_like()?);
        for block in &self.view.blocks {
            let (own, gradient) = (self.own(block, &queries, width)?, self.own(block, &gradient, width)?);
            let keys = block.seen(&keys)?;
            let (weights, slope) = self.weights(block, &own, &keys)?;
            let of_weights = gradient.matmul(&block.seen(&values)?.t()?)?;
            let of_scores = (of_weights.broadcast_sub(&self.own(block, &along, 1)?)? * &weights)?;
            let of_scores = slope.map_or(Ok(of_scores.clone()), |slope| of_scores * slope)?;
            for (total, by, x) in [(&mut of_keys, &of_scores, &own), (&mut of_values, &weights, &gradient)] {
                let sum = (block.seen(total)? + by.t()?.matmul(x)?)?;
                total.slice_set(&sum, 1, block.seen.start)?;
            }
            of_queries.push(of_scores.matmul(&keys)?);
        }
        let of_queries = (self.by_token(&Tensor::cat(&of_queries, 1)?, attending.len())? * f64::from(scores.scale))?;
        let unturned = |gradient: &Tensor, tokens: &Range<usize>, heads: Range<usize>, weight: Option<&Tensor>| {
            let [cos, sin] = self.view.angles(tokens)?;
            let gradient = rotate(gradient, &cos, &sin.neg()?)?;
            weight.map_or(Ok(gradient.clone()), |weight| {
                norm_back(&gradient, &self.heads(tokens, heads)?, weight, norm_eps)
            })
        };
        let (of_keys, of_values) = (self.by_token(&of_keys, all.len())?, self.by_token(&of_values, all.len())?);
        let parts = [
            unturned(&of_queries, attending, 0..query, self.norms.map(|norms| &norms.query))?.pad_with_zeros(
                0,
                attending.start,
                0,
            )?,
            unturned(&of_keys, all, query..query + key_value, self.norms.map(|norms| &norms.key))?,
            of_values,
        ];
        Tensor::cat(&parts, 1)?.flatten_from(1)
    }

    /// Scaled queries [key-value head, query, group × width], and keys and values [key-value head, token, width].
    fn inputs(&self) -> Result<[Tensor; 3]> {
        let Config { heads: Heads { query, key_value, .. }, scores, norm_eps, .. } = *self.config;
        let all = &(0..self.view.queries.end);
        let turned = |tokens: &Range<usize>, heads: Range<usize>, weight: Option<&Tensor>| {
            let (heads, [cos, sin]) = (self.heads(tokens, heads)?, self.view.angles(tokens)?);
            let normed = weight.map_or(Ok(heads.clone()), |weight| rms_norm(&heads, weight, norm_eps))?;
            self.by_head(&rotate(&normed, &cos, &sin)?)
        };
        Ok([
            (turned(&self.view.queries, 0..query, self.norms.map(|norms| &norms.query))? * f64::from(scores.scale))?,
            turned(all, query..query + key_value, self.norms.map(|norms| &norms.key))?,
            self.by_head(&self.heads(all, query + key_value..query + 2 * key_value)?)?,
        ])
    }

    /// From [key-value head, query, group × width] to the block's [key-value head, query × group, width].
    fn own(&self, block: &Block, x: &Tensor, width: usize) -> Result<Tensor> {
        let first = block.queries.start - self.view.queries.start;
        x.narrow(1, first, block.queries.len())?.reshape((x.dim(0)?, (), width))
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
    fn heads(&self, tokens: &Range<usize>, heads: Range<usize>) -> Result<Tensor> {
        let all = self.projected.reshape((self.projected.dim(0)?, (), self.config.heads.width))?;
        all.narrow(0, tokens.start, tokens.len())?.narrow(1, heads.start, heads.len())?.contiguous()
    }

    /// From [token, ...] to [key-value head, token, its share of the rest].
    fn by_head(&self, x: &Tensor) -> Result<Tensor> {
        x.reshape((x.dim(0)?, self.config.heads.key_value, ()))?.transpose(0, 1)?.contiguous()
    }

    /// Back, to [token, head, width].
    fn by_token(&self, x: &Tensor, tokens: usize) -> Result<Tensor> {
        x.reshape((x.dim(0)?, tokens, ()))?.transpose(0, 1)?.reshape((tokens, (), self.config.heads.width))
    }
}
