//! Attention within one whole example, forwards and backwards, as batched products with `training.cu` between them.
//!
//! Queries are taken a block at a time, and the backward pass computes their weights again, so memory grows with an
//! example's length and not with its square.

use super::{Cuda, Rows, attention::WIDEST_WINDOW};
use crate::{
    backend::{Backend, HeadNorms},
    config::{Heads, Reach},
    kernels::cuda::{Address, Argument, Buffer, Grid, Operand, Shape},
    train::{Part, query_block},
};
use candle_core::{DType, Result};
use std::ops::Range;

pub struct Example<'a> {
    on: &'a Cuda,
    reach: &'a Reach,
    norms: Option<&'a HeadNorms<Rows>>,
    part: &'a Part<()>,
    /// The pass's [row, queries ‖ keys ‖ values].
    projected: &'a Rows,
    angles: Buffer,
    /// Normed and rotated, in the layout of `ExampleHead` in `training.cu`.
    heads: Rows,
}

/// Some queries, and the positions that any of them sees.
struct Block {
    queries: Range<usize>,
    seen: Range<usize>,
}

impl Cuda {
    pub(super) fn example<'a>(
        &'a self,
        layer: usize,
        norms: Option<&'a HeadNorms<Rows>>,
        part: &'a Part<()>,
        projected: &'a Rows,
    ) -> Result<Example<'a>> {
        let (reach, tokens) = (&self.config.reaches[self.config.layers[layer]], part.tokens());
        let angles = self.angles(&reach.rope, [(0..tokens, tokens > self.config.long_after())])?;
        let heads = self.blank(tokens, projected.width, DType::F32)?;
        let example = Example { on: self, reach, norms, part, projected, angles, heads };
        example.launch_on_heads("split_heads", &example.heads, None).map(|()| example)
    }
}

impl Example<'_> {
    /// Writes its own rows of the pass's [row, query heads × width].
    pub fn forward(&self, out: &Rows) -> Result<()> {
        let Heads { key_value, .. } = self.on.config.heads;
        let mixed = self.on.blank(self.part.rows.len(), out.width, DType::F32)?;
        for block in self.blocks() {
            let [queries, keys, values] = self.operands(&self.heads, &block);
            let weights = self.scores(&block, queries, keys)?;
            self.soften(&block, &weights, None)?;
            self.by_keys(&block, [by_head(&weights, key_value), values, self.own(&mixed, &block)])?;
        }
        self.transpose(mixed.buffer.address(), self.own_rows(out), key_value, mixed.count)
    }

    /// From the gradient of the pass's result, adds its part to that of `projected`.
    pub fn backward(&self, gradient: &Rows, out: &Rows) -> Result<()> {
        let Heads { key_value, .. } = self.on.config.heads;
        let of_mixed = self.on.blank(self.part.rows.len(), gradient.width, DType::F32)?;
        self.transpose(self.own_rows(gradient), of_mixed.buffer.address(), of_mixed.count, key_value)?;
        let of_heads = self.on.zeros(self.heads.count, self.heads.width)?;
        for block in self.blocks() {
            let ([queries, keys, values], [of_queries, of_keys, of_values]) =
                (self.operands(&self.heads, &block), self.operands(&of_heads, &block));
            let of_mixed = self.own(&of_mixed, &block);
            let (weights, of_scores) = (self.scores(&block, queries, keys)?, self.scores(&block, of_mixed, values)?);
            self.soften(&block, &weights, Some(&of_scores))?;
            let (weights, of_scores) = (by_head(&weights, key_value), by_head(&of_scores, key_value));
            self.by_keys(&block, [of_scores, keys, of_queries])?;
            self.add_by_queries(&block, [of_scores.transposed(), queries, of_keys])?;
            self.add_by_queries(&block, [weights.transposed(), of_mixed, of_values])?;
        }
        self.launch_on_heads("split_heads_back", &of_heads, Some(out))
    }

    fn blocks(&self) -> impl Iterator<Item = Block> {
        let (tokens, size, window) = (self.part.tokens(), query_block(true), self.reach.window);
        (self.part.shared..tokens).step_by(size).map(move |first| {
            let end = tokens.min(first + size);
            Block { queries: first..end, seen: (first + 1).saturating_sub(window)..end }
        })
    }

    /// The query heads for each key-value head.
    fn group(&self) -> usize {
        self.on.config.heads.query / self.on.config.heads.key_value
    }

    /// The block's queries, keys and values among `heads`, as a batch over the key-value heads.
    fn operands(&self, heads: &Rows, block: &Block) -> [Operand; 3] {
        let (Heads { query, key_value, width }, tokens) = (self.on.config.heads, self.part.tokens());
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

    /// The block's part of [key-value head, own token, query head of it, width].
    fn own(&self, x: &Rows, block: &Block) -> Operand {
        let width = self.on.config.heads.width;
        let first = (block.queries.start - self.part.shared) * self.group() * width;
        let address = x.buffer.address().after(first * size_of::<f32>());
        Operand { stride: x.count * self.group() * width, ..Operand::new(address, width) }
    }

    /// Where its own rows begin among the pass's.
    fn own_rows(&self, all: &Rows) -> Address {
        all.buffer.address().after(self.part.rows.start * all.width * size_of::<f32>())
    }

    /// [key-value head, query × query head of it, seen]
    fn scores(&self, block: &Block, queries: Operand, keys: Operand) -> Result<Rows> {
        let Heads { query, key_value, width } = self.on.config.heads;
        let scores = self.on.blank(query * block.queries.len(), block.seen.len(), DType::F32)?;
        let shape = Shape { batch: key_value, rows: scores.count / key_value, inner: width, columns: scores.width };
        let operands = [queries, keys.transposed(), by_head(&scores, key_value)];
        self.on.blas.multiply(DType::F32, operands, shape, false).map(|()| scores)
    }

    fn soften(&self, block: &Block, scores: &Rows, gradients: Option<&Rows>) -> Result<()> {
        let (config, rows) = (&self.on.config, block.queries.len() * self.group());
        self.on.module.launch(
            "attention_weights",
            Grid { blocks: (rows, config.heads.key_value), ..Grid::of_rows(rows, scores.width) },
            &[
                &*scores.buffer,
                &gradients.map(|gradients| &*gradients.buffer),
                &scores.width,
                &self.group(),
                &(block.queries.start - block.seen.start),
                &self.reach.window.min(WIDEST_WINDOW),
                &config.scores.scale,
                &config.scores.cap.unwrap_or(0.0),
            ],
        )
    }

    /// A product that sums over the block's keys.
    fn by_keys(&self, block: &Block, operands: [Operand; 3]) -> Result<()> {
        let (Heads { key_value, width, .. }, rows) = (self.on.config.heads, block.queries.len() * self.group());
        let shape = Shape { batch: key_value, rows, inner: block.seen.len(), columns: width };
        self.on.blas.multiply(DType::F32, operands, shape, false)
    }

    /// A product that sums over the block's queries, and adds to what other blocks gave.
    fn add_by_queries(&self, block: &Block, operands: [Operand; 3]) -> Result<()> {
        let (Heads { key_value, width, .. }, inner) = (self.on.config.heads, block.queries.len() * self.group());
        let shape = Shape { batch: key_value, rows: block.seen.len(), inner, columns: width };
        self.on.blas.multiply(DType::F32, operands, shape, true)
    }

    /// From [a, b, query head of one key-value head, width] to [b, a, ...].
    fn transpose(&self, from: Address, to: Address, a: usize, b: usize) -> Result<()> {
        let width = self.group() * self.on.config.heads.width;
        self.on.module.launch("transpose", Grid::of_rows(a * b, width), &[&from, &to, &a, &b, &width])
    }

    /// `split_heads`, which writes `heads`, or `split_heads_back`, which reads their gradient and adds to `out`.
    fn launch_on_heads(&self, kernel: &'static str, heads: &Rows, out: Option<&Rows>) -> Result<()> {
        let Heads { query, key_value, .. } = self.on.config.heads;
        let arguments: [&dyn Argument; _] = [
            &*self.projected.buffer,
            &*heads.buffer,
            &self.norms.map(|norms| &*norms.query.buffer),
            &self.norms.map(|norms| &*norms.key.buffer),
            &self.angles,
            &self.part.tokens(),
            &self.part.shared,
            &self.part.rows.start,
            &query,
            &key_value,
            &self.reach.rope.pairs(),
            &self.on.config.norm_eps,
            &out.map(|out| &*out.buffer),
        ];
        self.on.module.launch(kernel, Grid::of_warps(self.part.tokens() * (query + 2 * key_value)), &arguments)
    }
}

/// Scores as a batch over the key-value heads.
fn by_head(scores: &Rows, key_value: usize) -> Operand {
    Operand { stride: scores.count / key_value * scores.width, ..scores.operand() }
}
