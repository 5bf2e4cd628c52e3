//! Attention within one training example, forward and backward. It is a series of batched cuBLAS products, with the
//! kernels of `training.cu` between them.
//!
//! Queries are processed a block at a time, and the backward pass recomputes their attention weights, so memory grows
//! with an example's length and not with its square.

use super::{CudaBackend, Rows, attention::UNLIMITED_WINDOW};
use crate::{
    backends::{AttentionContext, Backend, ExampleSpan, HeadNorms},
    config::{AttentionKind, Heads},
    kernels::cuda::{Address, Argument, Buffer, Grid, Operand, Shape},
};
use candle_core::{DType, Result};
use std::ops::Range;

/// One layer's attention for one example.
pub struct ExampleAttention<'a> {
    backend: &'a CudaBackend,
    kind: &'a AttentionKind,
    norms: Option<&'a HeadNorms<Rows>>,
    sinks: Option<&'a Rows>,
    span: &'a ExampleSpan<()>,
    /// The whole pass's projections, [row, queries ‖ keys ‖ values].
    projected: &'a Rows,
    angles: Buffer,
    /// The example's heads after normalising and rotating, in the layout of `ExampleHead` in `training.cu`.
    heads: Rows,
}

/// A block of queries, and the positions that any of them attends to.
struct Block {
    queries: Range<usize>,
    seen: Range<usize>,
}

impl CudaBackend {
    pub(super) fn example_attention<'a>(
        &'a self,
        &AttentionContext { index: layer, norms, sinks, .. }: &AttentionContext<'a, Self>,
        span: &'a ExampleSpan<()>,
        projected: &'a Rows,
    ) -> Result<ExampleAttention<'a>> {
        let (kind, tokens) = (&self.config.attention_kinds[self.config.layers[layer].attention.kind], span.tokens());
        let angles = self.angles(&kind.rope, [(0..tokens, tokens > self.config.long_after())])?;
        let heads = self.uninitialised(tokens, projected.width, DType::F32)?;
        let example_attention = ExampleAttention { backend: self, kind, norms, sinks, span, projected, angles, heads };
        example_attention.launch_on_heads("split_heads", &example_attention.heads, None).map(|()| example_attention)
    }
}

impl ExampleAttention<'_> {
    /// Writes this example's rows of `out`, which is [row, query heads × width] for the whole pass.
    pub fn forward(&self, out: &Rows) -> Result<()> {
        let Heads { key_value, .. } = self.backend.config.heads;
        let attended = self.backend.uninitialised(self.span.rows.len(), out.width, DType::F32)?;
        for block in self.blocks() {
            let [queries, keys, values] = self.operands(&self.heads, &block);
            let weights = self.scores(&block, queries, keys)?;
            self.softmax(&block, &weights, None)?;
            self.by_keys(&block, [by_head(&weights, key_value), values, self.block_rows(&attended, &block)])?;
        }
        self.transpose(attended.buffer.address(), self.unshared_rows(out), key_value, attended.count)
    }

    /// Takes the gradient of the pass's attention output, and adds this example's share of the gradient of `projected`
    /// to `out`.
    pub fn backward(&self, gradient: &Rows, out: &Rows) -> Result<()> {
        let Heads { key_value, .. } = self.backend.config.heads;
        let grad_attended = self.backend.uninitialised(self.span.rows.len(), gradient.width, DType::F32)?;
        self.transpose(self.unshared_rows(gradient), grad_attended.buffer.address(), grad_attended.count, key_value)?;
        let grad_heads = self.backend.zeros(self.heads.count, self.heads.width)?;
        for block in self.blocks() {
            let ([queries, keys, values], [grad_queries, grad_keys, grad_values]) =
                (self.operands(&self.heads, &block), self.operands(&grad_heads, &block));
            let grad_attended = self.block_rows(&grad_attended, &block);
            let (weights, grad_scores) =
                (self.scores(&block, queries, keys)?, self.scores(&block, grad_attended, values)?);
            self.softmax(&block, &weights, Some(&grad_scores))?;
            let (weights, grad_scores) = (by_head(&weights, key_value), by_head(&grad_scores, key_value));
            self.by_keys(&block, [grad_scores, keys, grad_queries])?;
            self.add_by_queries(&block, [grad_scores.transposed(), queries, grad_keys])?;
            self.add_by_queries(&block, [weights.transposed(), grad_attended, grad_values])?;
        }
        self.launch_on_heads("split_heads_back", &grad_heads, Some(out))
    }

    fn blocks(&self) -> impl Iterator<Item = Block> {
        let (tokens, size, window) = (self.span.tokens(), self.backend.query_block, self.kind.window);
        (self.span.shared..tokens).step_by(size).map(move |first| {
            let end = tokens.min(first + size);
            Block { queries: first..end, seen: (first + 1).saturating_sub(window)..end }
        })
    }

    /// The number of query heads that share each key-value head.
    fn group(&self) -> usize {
        self.backend.config.heads.query / self.backend.config.heads.key_value
    }

    /// Locates the block's queries, keys and values in `heads`, each as a batch over the key-value heads.
    fn operands(&self, heads: &Rows, block: &Block) -> [Operand; 3] {
        let (Heads { query, key_value, width }, tokens) = (self.backend.config.heads, self.span.tokens());
        let at = |first_row: usize, rows_per_head: usize| Operand {
            stride: rows_per_head * width,
            ..Operand::new(heads.buffer.address().after(first_row * width * size_of::<f32>()), width)
        };
        [
            at(block.queries.start * self.group(), tokens * self.group()),
            at(query * tokens + block.seen.start, tokens),
            at((query + key_value) * tokens + block.seen.start, tokens),
        ]
    }

    /// Locates the block's rows in `x`, which is [key-value head, unshared token, query head in the group, width].
    fn block_rows(&self, x: &Rows, block: &Block) -> Operand {
        let width = self.backend.config.heads.width;
        let first = (block.queries.start - self.span.shared) * self.group() * width;
        let address = x.buffer.address().after(first * size_of::<f32>());
        Operand { stride: x.count * self.group() * width, ..Operand::new(address, width) }
    }

    /// The address at which this example's unshared rows begin in a matrix for the whole pass.
    fn unshared_rows(&self, all: &Rows) -> Address {
        all.buffer.address().after(self.span.rows.start * all.width * size_of::<f32>())
    }

    /// Multiplies queries by keys. The result is [key-value head, query × query head in the group, key].
    fn scores(&self, block: &Block, queries: Operand, keys: Operand) -> Result<Rows> {
        let Heads { query, key_value, width } = self.backend.config.heads;
        let scores = self.backend.uninitialised(query * block.queries.len(), block.seen.len(), DType::F32)?;
        let shape = Shape { batch: key_value, rows: scores.count / key_value, inner: width, columns: scores.width };
        let operands = [queries, keys.transposed(), by_head(&scores, key_value)];
        self.backend.blas.multiply(DType::F32, operands, shape, false).map(|()| scores)
    }

    /// Replaces scores with attention weights. If `gradients` is given, it holds the weights' gradients and is replaced
    /// with the scores' gradients.
    fn softmax(&self, block: &Block, scores: &Rows, gradients: Option<&Rows>) -> Result<()> {
        let (config, rows) = (&self.backend.config, block.queries.len() * self.group());
        self.backend.module.launch(
            "attention_weights",
            Grid { blocks: (rows, config.heads.key_value), ..Grid::of_rows(rows, scores.width) },
            &[
                scores,
                &gradients,
                &scores.width,
                &self.group(),
                &(block.queries.start - block.seen.start),
                &self.kind.window.min(UNLIMITED_WINDOW),
                &config.scores.scale,
                &config.scores.cap.unwrap_or(0.0),
                &self.sinks,
            ],
        )
    }

    /// A product that sums over the block's keys.
    fn by_keys(&self, block: &Block, operands: [Operand; 3]) -> Result<()> {
        let (Heads { key_value, width, .. }, rows) = (self.backend.config.heads, block.queries.len() * self.group());
        let shape = Shape { batch: key_value, rows, inner: block.seen.len(), columns: width };
        self.backend.blas.multiply(DType::F32, operands, shape, false)
    }

    /// A product that sums over the block's queries, and adds to the results of earlier blocks.
    fn add_by_queries(&self, block: &Block, operands: [Operand; 3]) -> Result<()> {
        let (Heads { key_value, width, .. }, inner) = (self.backend.config.heads, block.queries.len() * self.group());
        let shape = Shape { batch: key_value, rows: block.seen.len(), inner, columns: width };
        self.backend.blas.multiply(DType::F32, operands, shape, true)
    }

    /// Transposes [a, b, query head in the group, width] to [b, a, ...].
    fn transpose(&self, from: Address, to: Address, a: usize, b: usize) -> Result<()> {
        let width = self.group() * self.backend.config.heads.width;
        self.backend.module.launch("transpose", Grid::of_rows(a * b, width), &[&from, &to, &a, &b, &width])
    }

    /// Launches `split_heads`, which writes `heads`, or `split_heads_back`, which reads their gradient and adds to
    /// `out`.
    fn launch_on_heads(&self, kernel: &'static str, heads: &Rows, out: Option<&Rows>) -> Result<()> {
        let Heads { query, key_value, .. } = self.backend.config.heads;
        let arguments: [&dyn Argument; _] = [
            self.projected,
            heads,
            &self.norms.map(|norms| &norms.query),
            &self.norms.map(|norms| &norms.key),
            &self.angles,
            &self.span.tokens(),
            &self.span.shared,
            &self.span.rows.start,
            &query,
            &key_value,
            &self.kind.rope.pairs(),
            &self.backend.config.norm_eps,
            &out,
        ];
        self.backend.module.launch(kernel, Grid::of_warps(self.span.tokens() * (query + 2 * key_value)), &arguments)
    }
}

/// Views the scores as a batch over the key-value heads.
fn by_head(scores: &Rows, key_value: usize) -> Operand {
    Operand { stride: scores.count / key_value * scores.width, ..scores.operand() }
}
