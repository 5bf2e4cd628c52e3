//! Attention within training examples on the CPU, forward and backward. `candle::training_attention` is its plain twin.
//!
//! Each key-value head of each example is one task. Its queries are processed a block at a time, and the backward pass
//! recomputes their attention weights, so memory grows with an example's length and not with its square.

use super::CpuBackend;
use crate::{
    backends::{AttentionContext, ExampleSpan, query_block},
    config::{Angles, Config, Heads},
    kernels::{gradients, pointwise},
};
use cpu_kernels::{PackedMatrix, Rows, lanes, visible};
use rayon::prelude::*;
use std::ops::Range;

/// The rotary angles of an example's unshared tokens, for each kind of attention.
pub type View = Vec<Angles>;

pub fn view(config: &Config, queries: Range<usize>) -> View {
    let is_long = queries.end > config.long_after();
    config.attention_kinds.iter().map(|kind| kind.rope.angles([(queries.clone(), is_long)])).collect()
}

/// One layer's attention in one pass.
pub struct Attention<'a> {
    config: &'a Config,
    layer: AttentionContext<'a, CpuBackend>,
    /// [row, queries ‖ keys ‖ values], before norms and rotations.
    projected: &'a Rows,
    /// The same, after them.
    rotated: Rows,
}

/// Some consecutive queries of one example, in the query heads that share one key-value head.
struct Block<'a> {
    span: &'a ExampleSpan<View>,
    head: usize,
    /// Positions in the example.
    queries: Range<usize>,
    /// The positions that any of the queries attends to.
    seen: Range<usize>,
}

/// The gradients of one key-value head of one example.
struct HeadGradients {
    /// [unshared token, head in the group, width]
    queries: Vec<f32>,
    /// Of the keys and of the values, each [width, token]. They include the shared tokens.
    keys_and_values: [Vec<f32>; 2],
}

impl<'a> Attention<'a> {
    pub fn new(config: &'a Config, layer: AttentionContext<'a, CpuBackend>, projected: &'a Rows) -> Self {
        let mut rotated = Rows::for_overwrite(projected.count(), projected.width());
        pointwise::by_row(
            &mut rotated,
            #[inline(always)]
            |row, values| {
                values.copy_from_slice(projected.row(row));
                let [cos, sin] = angles(config, &layer, row);
                for (head, weight) in rotated_heads(config, &layer, values) {
                    weight.into_iter().for_each(|weight| pointwise::norm_in_place(head, weight, config.norm_eps));
                    pointwise::rotate(head, cos, sin);
                }
            },
        );
        Self { config, layer, projected, rotated }
    }

    /// The attention output, [row, query heads × width].
    pub fn forward(&self) -> Rows {
        let outputs = self.map_heads(|blocks| {
            let mut output = Vec::new();
            for block in blocks {
                let [keys, values] = self.keys_and_values(&block);
                let (weights, _) = self.weights(&block, &self.query_rows(&block, &self.rotated), &keys);
                output.extend_from_slice(&PackedMatrix::of_columns(&values).matmul(&weights));
            }
            output
        });
        let Heads { query, key_value, width } = self.config.heads;
        let (mut attended, columns) = (Rows::for_overwrite(self.rotated.count(), query * width), self.group() * width);
        pointwise::by_row(&mut attended, |row, attended| {
            let (example, token) = locate(self.layer.spans, row);
            for (to, output) in attended.chunks_exact_mut(columns).zip(&outputs[example * key_value..]) {
                to.copy_from_slice(&output[token * columns..][..columns]);
            }
        });
        attended
    }

    /// Takes the forward pass's output and its gradient, and returns the gradient of `projected`.
    pub fn backward(&self, attended: &Rows, gradient: &Rows) -> Rows {
        let heads = self.map_heads(|blocks| self.head_backward(blocks, attended, gradient));
        let Self { config, layer, projected, .. } = self;
        let (Heads { query, key_value, width }, columns) = (config.heads, self.group() * config.heads.width);
        let mut back = Rows::for_overwrite(projected.count(), projected.width());
        pointwise::by_row(&mut back, |row, back| {
            let ((example, token), (queries, rest)) = (locate(layer.spans, row), back.split_at_mut(query * width));
            for (to, head) in queries.chunks_exact_mut(columns).zip(&heads[example * key_value..]) {
                to.copy_from_slice(&head.queries[token * columns..][..columns]);
            }
            // The row's key and value are read by its own example, and by any that share the row.
            rest.fill(0.0);
            let position = layer.spans[example].shared + token;
            let readers = layer.spans.iter().enumerate().filter(|(index, span)| *index == example || row < span.shared);
            for (reader, span) in readers {
                for (index, to) in rest.chunks_exact_mut(width).enumerate() {
                    let from = &heads[reader * key_value + index % key_value].keys_and_values[index / key_value];
                    to.iter_mut()
                        .zip(from[position..].iter().step_by(span.tokens()))
                        .for_each(|(to, from)| *to += from);
                }
            }
            let ([cos, sin], inputs) = (angles(config, layer, row), projected.row(row).chunks_exact(width));
            for ((head, weight), input) in rotated_heads(config, layer, back).zip(inputs) {
                gradients::rotate(head, cos, sin);
                weight.into_iter().for_each(|weight| gradients::norm_in_place(head, input, weight, config.norm_eps));
            }
        });
        back
    }

    fn head_backward(&self, blocks: Vec<Block>, attended: &Rows, gradient: &Rows) -> HeadGradients {
        let (tokens, scale) = (blocks[0].span.tokens(), self.config.scores.scale);
        let zeros = vec![0.0; self.config.heads.width * tokens];
        let mut sums = HeadGradients { queries: Vec::new(), keys_and_values: [zeros.clone(), zeros] };
        for block in blocks {
            let [queries, attended, gradient] = [&self.rotated, attended, gradient].map(|x| self.query_rows(&block, x));
            let [keys, values] = self.keys_and_values(&block);
            let (weights, slopes) = self.weights(&block, &queries, &keys);
            let mut grad_scores = PackedMatrix::of_rows(&values).matmul(&gradient);
            pointwise::by_row(
                &mut grad_scores,
                #[inline(always)]
                |row, back| {
                    // Softmax's backward pass needs the sum of each weight times its gradient. That equals the dot
                    // product of the output with the output's gradient.
                    let along = lanes::dot(attended.row(row), gradient.row(row));
                    back.iter_mut()
                        .zip(weights.row(row))
                        .for_each(|(back, weight)| *back = (*back - along) * weight * scale);
                    if let Some(slopes) = &slopes {
                        back.iter_mut().zip(slopes.row(row)).for_each(|(back, slope)| *back *= slope);
                    }
                },
            );
            sums.queries.extend_from_slice(&PackedMatrix::of_columns(&keys).matmul(&grad_scores));
            let products =
                [gradients::outer_product(&queries, &grad_scores), gradients::outer_product(&gradient, &weights)];
            for (sums, product) in sums.keys_and_values.iter_mut().zip(products) {
                for (sums, product) in sums.chunks_exact_mut(tokens).zip(product.chunks_exact(product.width())) {
                    sums[block.seen.start..].iter_mut().zip(product).for_each(|(sum, value)| *sum += value);
                }
            }
        }
        sums
    }

    /// Gives `compute` the blocks of each example's each key-value head, in parallel. The results are in that order.
    /// They must not be `Rows`, whose buffers would pile up in the thread that drops them.
    fn map_heads<T: Send>(&self, compute: impl Fn(Vec<Block>) -> T + Sync) -> Vec<T> {
        let (key_value, size) = (self.config.heads.key_value, query_block(false));
        let task = |index: usize| {
            let (span, head) = (&self.layer.spans[index / key_value], index % key_value);
            let block = |first: usize| {
                let end = span.tokens().min(first + size);
                Block { span, head, queries: first..end, seen: self.visible(first).start..end }
            };
            compute((span.shared..span.tokens()).step_by(size).map(block).collect())
        };
        (0..self.layer.spans.len() * key_value).into_par_iter().with_max_len(1).map(task).collect()
    }

    /// Returns the attention weights, [query × head in the group, key]. If scores are soft-capped, also returns the
    /// cap's derivative at each score.
    fn weights(&self, block: &Block, queries: &Rows, keys: &Rows) -> (Rows, Option<Rows>) {
        let (mut scores, scale, group) =
            (PackedMatrix::of_rows(keys).matmul(queries), self.config.scores.scale, self.group());
        scores.iter_mut().for_each(|score| *score *= scale);
        let slopes = self.config.scores.cap.map(|cap| {
            pointwise::cap(&mut scores, cap);
            let mut slopes = Rows::for_overwrite(scores.count(), scores.width());
            slopes.iter_mut().zip(&*scores).for_each(|(slope, score)| *slope = 1.0 - (score / cap).powi(2));
            slopes
        });
        pointwise::by_row(
            &mut scores,
            #[inline(always)]
            |row, scores| {
                let visible = self.visible(block.queries.start + row / group);
                let (before, rest) = scores.split_at_mut(visible.start - block.seen.start);
                let (weights, after) = rest.split_at_mut(visible.len());
                [before, after].into_iter().for_each(|masked| masked.fill(0.0));
                // A sink joins the softmax, but gets no weight in the result.
                let sink = self
                    .layer
                    .sinks
                    .map(|sinks| lanes::exp(sinks[block.head * group + row % group] - lanes::max(weights)));
                let share = (lanes::exponentiate(weights) + sink.unwrap_or_default()).recip();
                weights.iter_mut().for_each(|weight| *weight *= share);
            },
        );
        (scores, slopes)
    }

    /// Selects the block's queries from a matrix that begins with the query heads, as [query × head in the group, width].
    fn query_rows(&self, block: &Block, x: &Rows) -> Rows {
        let (width, columns) = (self.config.heads.width, self.group() * self.config.heads.width);
        let mut rows = Rows::for_overwrite(block.queries.len() * self.group(), width);
        for (to, query) in rows.chunks_exact_mut(columns).zip(block.queries.clone()) {
            to.copy_from_slice(&x.row(block.span.row(query) as usize)[block.head * columns..][..columns]);
        }
        rows
    }

    /// The keys and the values that the block attends to, each [token, width].
    fn keys_and_values(&self, Block { span, head, seen, .. }: &Block) -> [Rows; 2] {
        let Heads { query, key_value, width } = self.config.heads;
        [query + head, query + key_value + head].map(|head| {
            let mut rows = Rows::for_overwrite(seen.len(), width);
            for (to, token) in rows.chunks_exact_mut(width).zip(seen.clone()) {
                let row = if token < span.shared { token } else { span.row(token) as usize };
                to.copy_from_slice(&self.rotated.row(row)[head * width..][..width]);
            }
            rows
        })
    }

    /// The positions that the query at `position` attends to.
    fn visible(&self, position: usize) -> Range<usize> {
        let kind = self.config.layers[self.layer.index].attention.kind;
        visible(position, self.config.attention_kinds[kind].window, &(0..0))
    }

    /// The number of query heads for each key-value head.
    fn group(&self) -> usize {
        self.config.heads.query / self.config.heads.key_value
    }
}

/// The index of the example that a row belongs to, and the row's index among that example's own.
fn locate(spans: &[ExampleSpan<View>], row: usize) -> (usize, usize) {
    let example = spans.partition_point(|span| span.rows.end <= row);
    (example, row - spans[example].rows.start)
}

/// A row's rotary cosines and sines.
fn angles<'a>(config: &Config, layer: &AttentionContext<'a, CpuBackend>, row: usize) -> [&'a [f32]; 2] {
    let (example, token) = locate(layer.spans, row);
    let Angles { pairs, cos, sin } = &layer.spans[example].view[config.layers[layer.index].attention.kind];
    [cos, sin].map(|values| &values[token * pairs..][..*pairs])
}

/// A row's query heads and key heads, each with the weight of its norm if it has one.
fn rotated_heads<'a>(
    config: &Config,
    layer: &AttentionContext<'a, CpuBackend>,
    row: &'a mut [f32],
) -> impl Iterator<Item = (&'a mut [f32], Option<&'a Vec<f32>>)> + use<'a> {
    let (Heads { query, key_value, width }, norms) = (config.heads, layer.norms);
    let weights =
        (0..query + key_value).map(move |head| norms.map(|norms| if head < query { &norms.query } else { &norms.key }));
    row.chunks_exact_mut(width).zip(weights)
}
