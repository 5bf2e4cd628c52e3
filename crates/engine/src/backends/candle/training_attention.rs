//! Attention within training examples, forward and backward, in candle's operations.
//!
//! Queries are processed a block at a time, and the backward pass recomputes their attention weights, so memory grows
//! with an example's length and not with its square.

use super::{
    CandleBackend,
    attention::{rotate, softmax},
};
use crate::{
    backends::{AttentionContext, Backend, ExampleSpan, HeadNorms, TrainingBackend, WeightStore, query_block},
    config::{AttentionKind, Config, Heads},
};
use candle_core::{D, Device, Result, Tensor};
use candle_nn::ops::rms_norm;
use std::ops::Range;

/// The angles and masks of one example, for the layers with one kind of attention.
pub struct View {
    cos: Tensor,
    sin: Tensor,
    /// The positions that act as queries. Earlier positions are shared with another example, and serve only as keys and
    /// values.
    queries: Range<usize>,
    blocks: Vec<Block>,
}

struct Block {
    queries: Range<usize>,
    /// The positions that any of the queries attends to.
    seen: Range<usize>,
    window: usize,
    /// The mask, [query, 1, key]. If the example exceeds `MAX_PRECOMPUTED_MASK_TOKENS`, this is `None` and the mask is
    /// built each time that it is needed.
    mask: Option<Tensor>,
}

/// A layer's attention for one example.
struct Attention<'a> {
    config: &'a Config,
    view: &'a View,
    norms: Option<&'a HeadNorms<Tensor>>,
    sinks: Option<&'a Tensor>,
    /// [token, queries ‖ keys ‖ values], before norms and rotations.
    projected: Tensor,
}

/// One query's attention weights in one head.
pub struct AttentionRow<'a> {
    pub head: usize,
    pub query: usize,
    /// The position of the first of `weights`. Earlier keys are outside the layer's window.
    pub first_key: usize,
    pub weights: &'a [f32],
}

/// One view of an example for each kind of attention.
pub fn views(backend: &CandleBackend, queries: Range<usize>) -> Result<Vec<View>> {
    backend
        .config()
        .attention_kinds
        .iter()
        .map(|kind| View::new(queries.clone(), kind, backend.config(), backend.device()))
        .collect()
}

pub fn forward(backend: &CandleBackend, layer: AttentionContext<CandleBackend>, projected: &Tensor) -> Result<Tensor> {
    backend.rows(&Tensor::cat(&map_examples(backend, &layer, projected, |attention, _| attention.forward())?, 0)?)
}

/// Returns the gradient of `projected`. Where several examples share a row, their gradients for it are summed.
pub fn backward(
    backend: &CandleBackend,
    layer: AttentionContext<CandleBackend>,
    [projected, attended, gradient]: [&Tensor; 3],
) -> Result<Tensor> {
    let (attended, gradient) = (backend.tensor(attended)?, backend.tensor(gradient)?);
    let wholes = map_examples(backend, &layer, projected, |attention, span| {
        attention.backward(&unshared_rows(span, &attended)?, &unshared_rows(span, &gradient)?)
    })?;
    let each = || layer.spans.iter().zip(&wholes);
    let unshared = each().map(|(span, whole)| whole.narrow(0, span.shared, span.rows.len()));
    let mut total = backend.rows(&Tensor::cat(&unshared.collect::<Result<Vec<_>>>()?, 0)?)?;
    for (span, whole) in each().filter(|(span, _)| span.shared > 0) {
        let rows = Vec::from_iter(0..span.shared as u32);
        total = backend.add_at(total, &rows, &backend.rows(&whole.narrow(0, 0, span.shared)?)?)?;
    }
    Ok(total)
}

/// Passes every row of a layer's attention weights to `read`, for a pass of one example. It works on any backend.
pub fn each_attention_row<B: TrainingBackend>(
    backend: &B,
    layer: AttentionContext<B>,
    projected: &B::Rows,
    mut read: impl FnMut(AttentionRow),
) -> Result<()> {
    let (config, projected, (norms, sinks)) = (backend.config(), backend.tensor(projected)?, tensors(backend, &layer)?);
    let kind = &config.attention_kinds[config.layers[layer.index].attention.kind];
    let view = &View::new(0..projected.dim(0)?, kind, config, projected.device())?;
    let attention = Attention { config, view, norms: norms.as_ref(), sinks: sinks.as_ref(), projected };
    let ([queries, keys, _], Heads { query, key_value, width }) = (attention.inputs()?, config.heads);
    for block in &view.blocks {
        let (weights, _) =
            attention.weights(block, &attention.block_rows(block, &queries, width)?, &block.seen(&keys)?)?;
        let (group, count) = (query / key_value, block.queries.len());
        for (index, weights) in weights.flatten_all()?.to_vec1()?.chunks(block.seen.len()).enumerate() {
            let (head, query) = (index / (count * group) * group + index % group, index / group % count);
            read(AttentionRow { head, query: block.queries.start + query, first_key: block.seen.start, weights });
        }
    }
    Ok(())
}

/// A layer's norms of single heads, and its sinks.
fn tensors<B: TrainingBackend>(
    backend: &B,
    layer: &AttentionContext<B>,
) -> Result<(Option<HeadNorms<Tensor>>, Option<Tensor>)> {
    let both = |HeadNorms { query, key }: &HeadNorms<_>| {
        Result::Ok(HeadNorms { query: backend.vector_tensor(query)?, key: backend.vector_tensor(key)? })
    };
    Ok((layer.norms.map(both).transpose()?, layer.sinks.map(|sinks| backend.vector_tensor(sinks)).transpose()?))
}

/// Runs `compute` on each example, and returns the results in order.
fn map_examples(
    backend: &CandleBackend,
    layer: &AttentionContext<CandleBackend>,
    projected: &Tensor,
    compute: impl Fn(Attention, &ExampleSpan<Vec<View>>) -> Result<Tensor>,
) -> Result<Vec<Tensor>> {
    let (config, all, spans) = (backend.config(), backend.tensor(projected)?, layer.spans);
    let ((norms, sinks), kind) = (tensors(backend, layer)?, config.layers[layer.index].attention.kind);
    let compute_one = |span: &ExampleSpan<Vec<View>>| {
        let projected = match span.shared {
            0 => unshared_rows(span, &all)?,
            shared => Tensor::cat(&[all.narrow(0, 0, shared)?, unshared_rows(span, &all)?], 0)?,
        };
        compute(
            Attention { config, view: &span.view[kind], norms: norms.as_ref(), sinks: sinks.as_ref(), projected },
            span,
        )
    };
    spans.iter().map(compute_one).collect()
}

/// Selects an example's unshared rows from a matrix for the whole pass.
fn unshared_rows<V>(span: &ExampleSpan<V>, all: &Tensor) -> Result<Tensor> {
    all.narrow(0, span.rows.start, span.rows.len())
}

impl View {
    fn new(queries: Range<usize>, kind: &AttentionKind, config: &Config, device: &Device) -> Result<Self> {
        const MAX_PRECOMPUTED_MASK_TOKENS: usize = 2048;
        let tokens = queries.end;
        let (angles, size) =
            (kind.rope.angles([(0..tokens, tokens > config.long_after())]), query_block(!device.is_cpu()));
        let block = |first: usize| {
            let (end, window) = (tokens.min(first + size), kind.window);
            let block =
                Block { queries: first..end, seen: (first + 1).saturating_sub(window)..end, window, mask: None };
            Ok(Block {
                mask: (tokens <= MAX_PRECOMPUTED_MASK_TOKENS).then(|| block.mask(device)).transpose()?,
                ..block
            })
        };
        Ok(Self {
            cos: Tensor::from_vec(angles.cos, (tokens, angles.pairs), device)?,
            sin: Tensor::from_vec(angles.sin, (tokens, angles.pairs), device)?,
            blocks: queries.clone().step_by(size).map(block).collect::<Result<_>>()?,
            queries,
        })
    }

    /// The rotary cosines and sines at these positions.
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

    /// Selects the keys or values that this block attends to.
    fn seen(&self, x: &Tensor) -> Result<Tensor> {
        x.narrow(1, self.seen.start, self.seen.len())?.contiguous()
    }
}

impl Attention<'_> {
    /// The attention output, [query, query heads × width].
    fn forward(&self) -> Result<Tensor> {
        let ([queries, keys, values], width) = (self.inputs()?, self.config.heads.width);
        let mix = |block: &Block| {
            self.weights(block, &self.block_rows(block, &queries, width)?, &block.seen(&keys)?)?
                .0
                .matmul(&block.seen(&values)?)
        };
        let attended = self.view.blocks.iter().map(mix).collect::<Result<Vec<_>>>()?;
        self.by_token(&Tensor::cat(&attended, 1)?, self.view.queries.len())?.flatten_from(1)
    }

    /// Computes the gradient of `projected` from the gradient of `attended`, which is the forward pass's output.
    fn backward(&self, attended: &Tensor, gradient: &Tensor) -> Result<Tensor> {
        let Config { heads: Heads { query, key_value, width }, scores, norm_eps, .. } = *self.config;
        let (attending, all) = (&self.view.queries, &(0..self.view.queries.end));
        let [queries, keys, values] = self.inputs()?;
        // Softmax's backward pass needs each query's sum of weight × gradient of that weight. It equals the dot product
        // of the query's output with the output's gradient.
        let along = self.by_head(&(attended * gradient)?.reshape((attending.len(), query, width))?.sum(2)?)?;
        let gradient = self.by_head(gradient)?;
        let (mut grad_queries, mut grad_keys, mut grad_values) = (Vec::new(), keys.zeros_like()?, values.zeros_like()?);
        for block in &self.view.blocks {
            let (block_queries, gradient) =
                (self.block_rows(block, &queries, width)?, self.block_rows(block, &gradient, width)?);
            let keys = block.seen(&keys)?;
            let (weights, slope) = self.weights(block, &block_queries, &keys)?;
            let grad_weights = gradient.matmul(&block.seen(&values)?.t()?)?;
            let grad_scores = (grad_weights.broadcast_sub(&self.block_rows(block, &along, 1)?)? * &weights)?;
            let grad_scores = slope.map_or(Ok(grad_scores.clone()), |slope| grad_scores * slope)?;
            for (total, by, x) in
                [(&mut grad_keys, &grad_scores, &block_queries), (&mut grad_values, &weights, &gradient)]
            {
                let sum = (block.seen(total)? + by.t()?.matmul(x)?)?;
                total.slice_set(&sum, 1, block.seen.start)?;
            }
            grad_queries.push(grad_scores.matmul(&keys)?);
        }
        let grad_queries =
            (self.by_token(&Tensor::cat(&grad_queries, 1)?, attending.len())? * f64::from(scores.scale))?;
        let unrotated = |gradient: &Tensor, tokens: &Range<usize>, heads: Range<usize>, weight: Option<&Tensor>| {
            let [cos, sin] = self.view.angles(tokens)?;
            let gradient = rotate(gradient, &cos, &sin.neg()?)?;
            weight.map_or(Ok(gradient.clone()), |weight| {
                norm_backward(&gradient, &self.heads(tokens, heads)?, weight, norm_eps)
            })
        };
        let (grad_keys, grad_values) = (self.by_token(&grad_keys, all.len())?, self.by_token(&grad_values, all.len())?);
        let gradients = [
            unrotated(&grad_queries, attending, 0..query, self.norms.map(|norms| &norms.query))?.pad_with_zeros(
                0,
                attending.start,
                0,
            )?,
            unrotated(&grad_keys, all, query..query + key_value, self.norms.map(|norms| &norms.key))?,
            grad_values,
        ];
        Tensor::cat(&gradients, 1)?.flatten_from(1)
    }

    /// Returns the scaled queries, [key-value head, query, group × width], and the keys and values, [key-value head,
    /// token, width].
    fn inputs(&self) -> Result<[Tensor; 3]> {
        let Config { heads: Heads { query, key_value, .. }, scores, norm_eps, .. } = *self.config;
        let all = &(0..self.view.queries.end);
        let rotated = |tokens: &Range<usize>, heads: Range<usize>, weight: Option<&Tensor>| {
            let (heads, [cos, sin]) = (self.heads(tokens, heads)?, self.view.angles(tokens)?);
            let normed = weight.map_or(Ok(heads.clone()), |weight| rms_norm(&heads, weight, norm_eps))?;
            self.by_head(&rotate(&normed, &cos, &sin)?)
        };
        Ok([
            (rotated(&self.view.queries, 0..query, self.norms.map(|norms| &norms.query))? * f64::from(scores.scale))?,
            rotated(all, query..query + key_value, self.norms.map(|norms| &norms.key))?,
            self.by_head(&self.heads(all, query + key_value..query + 2 * key_value)?)?,
        ])
    }

    /// Selects the block's queries from [key-value head, query, group × width], as [key-value head, query × group,
    /// width].
    fn block_rows(&self, block: &Block, x: &Tensor, width: usize) -> Result<Tensor> {
        let first = block.queries.start - self.view.queries.start;
        x.narrow(1, first, block.queries.len())?.reshape((x.dim(0)?, (), width))
    }

    /// Returns the attention weights, [key-value head, query × group, key]. If scores are soft-capped, also returns the
    /// cap's derivative at each score.
    fn weights(&self, block: &Block, queries: &Tensor, keys: &Tensor) -> Result<(Tensor, Option<Tensor>)> {
        let (mut scores, mut slope) = (queries.matmul(&keys.t()?)?, None);
        if let Some(cap) = self.config.scores.cap.map(f64::from) {
            let capped = (scores / cap)?.tanh()?;
            (slope, scores) = (Some(capped.sqr()?.affine(-1.0, 1.0)?), (capped * cap)?);
        }
        let by_query = scores.reshape((scores.dim(0)?, block.queries.len(), (), scores.dim(D::Minus1)?))?;
        let masked = by_query.broadcast_add(&block.mask(keys.device())?)?;
        Ok((softmax(&masked, self.sinks)?.reshape(scores.shape())?, slope))
    }

    /// Selects some tokens and heads of `projected`, as [token, head, width].
    fn heads(&self, tokens: &Range<usize>, heads: Range<usize>) -> Result<Tensor> {
        let all = self.projected.reshape((self.projected.dim(0)?, (), self.config.heads.width))?;
        all.narrow(0, tokens.start, tokens.len())?.narrow(1, heads.start, heads.len())?.contiguous()
    }

    /// Rearranges [token, ...] as [key-value head, token, that head's columns].
    fn by_head(&self, x: &Tensor) -> Result<Tensor> {
        x.reshape((x.dim(0)?, self.config.heads.key_value, ()))?.transpose(0, 1)?.contiguous()
    }

    /// The inverse of `by_head`. The result is [token, head, width].
    fn by_token(&self, x: &Tensor, tokens: usize) -> Result<Tensor> {
        x.reshape((x.dim(0)?, tokens, ()))?.transpose(0, 1)?.reshape((tokens, (), self.config.heads.width))
    }
}

/// The backward pass of RMSNorm over the last dimension.
pub fn norm_backward(gradient: &Tensor, x: &Tensor, weight: &Tensor, eps: f32) -> Result<Tensor> {
    let scale = (x.sqr()?.mean_keepdim(D::Minus1)? + f64::from(eps))?.sqrt()?.recip()?;
    let (weighted, normed) = (gradient.broadcast_mul(weight)?, x.broadcast_mul(&scale)?);
    let along = (&weighted * &normed)?.mean_keepdim(D::Minus1)?;
    (weighted - normed.broadcast_mul(&along)?)?.broadcast_mul(&scale)
}
