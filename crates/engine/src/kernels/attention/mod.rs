//! Causal attention on the CPU, for sequences of different lengths whose keys and values are looked up by slot. This
//! file divides the work into tiles and has the plain kernel; `avx2` has the fast one.

#[cfg(target_arch = "x86_64")]
mod avx2;

use super::{Rows, lanes, parallel::for_each_task};
use crate::{
    config::{Heads, Scores},
    scheduler::{Segment, Slot},
};
use std::{
    ops::Range,
    sync::{Mutex, PoisonError},
};

/// This many neighbouring tokens attend together, so that each key is fetched once for all of them.
const TOKENS_PER_TILE: usize = 8;

pub struct Attention<'a> {
    pub heads: Heads,
    pub scores: Scores,
    pub window: usize,
    /// One row for each token. A row begins with the token's rotated queries, [query head, width].
    pub queries: &'a Rows,
    /// One layer's KV cache, [key-value head, keys ‖ values, slot, width].
    pub cache: &'a [f32],
}

/// The keys and values of one key-value head that a few adjacent tokens attend to.
#[derive(Clone, Copy)]
pub struct Tile<'a> {
    pub width: usize,
    pub scores: Scores,
    /// The head's keys and values, both [slot, width].
    pub keys: &'a [f32],
    pub values: &'a [f32],
    /// The slots that any of the tokens attends to.
    pub slots: &'a [Slot],
}

/// One query head of one token.
pub struct Query<'a> {
    pub vector: &'a [f32],
    /// The range of the tile's slots that this query attends to.
    pub sees: Range<usize>,
    pub output: &'a mut [f32],
}

/// Computes one tile. `next` is the tile that this thread will compute next, which the kernel may prefetch.
type Kernel = fn(tile: Tile, queries: &mut [Query], next: Option<Tile>, scratch: &mut Vec<f32>);

impl Attention<'_> {
    /// Returns the attention output, [token, query heads × width].
    pub fn compute(&self, segments: &[Segment]) -> Rows {
        #[cfg(target_arch = "x86_64")]
        if super::has_avx2() && self.heads.width.is_multiple_of(8) {
            return self.compute_with(segments, avx2::kernel);
        }
        self.compute_with(segments, plain_kernel)
    }

    fn compute_with(&self, segments: &[Segment], kernel: Kernel) -> Rows {
        let Heads { query, key_value, width } = self.heads;
        let (group, per_head) = (query / key_value, self.cache.len() / key_value);
        let mut attended = Rows::for_overwrite(self.queries.count(), query * width);
        let mut tokens = self.queries.chunks_exact(self.queries.width()).zip(attended.chunks_exact_mut(query * width));
        let earliest = |position: usize| (position + 1).saturating_sub(self.window);
        // Tasks are ordered by head, so that sequences with a shared prefix find its keys in the core's cache.
        let mut queries: Vec<Vec<Query>> =
            (0..key_value).map(|_| Vec::with_capacity(self.queries.count() * group)).collect();
        let mut spans = Vec::new();
        for segment in segments {
            for first in segment.positions().step_by(TOKENS_PER_TILE) {
                let (start, end) = (earliest(first), segment.slots.len().min(first + TOKENS_PER_TILE));
                spans.push((&segment.slots[start..end], (end - first) * group));
                for (position, (vectors, outputs)) in (first..end).zip(&mut tokens) {
                    for (head, (vector, output)) in
                        vectors.chunks_exact(width).zip(outputs.chunks_exact_mut(width)).enumerate()
                    {
                        let sees = earliest(position) - start..position + 1 - start;
                        queries[head / group].push(Query { vector, sees, output });
                    }
                }
            }
        }
        let mut tasks = Vec::with_capacity(key_value * spans.len());
        for (queries, cache) in queries.iter_mut().zip(self.cache.chunks_exact(per_head)) {
            let (mut rest, (keys, values)) = (queries.as_mut_slice(), cache.split_at(per_head / 2));
            for &(slots, count) in &spans {
                let tile_queries;
                (tile_queries, rest) = rest.split_at_mut(count);
                tasks.push((Tile { width, scores: self.scores, keys, values, slots }, Mutex::new(tile_queries)));
            }
        }
        for_each_task(tasks.len(), |scratch, task, next| {
            let (tile, queries) = &tasks[task];
            let mut queries = queries.lock().unwrap_or_else(PoisonError::into_inner);
            kernel(*tile, &mut queries, next.map(|next| tasks[next].0), scratch);
        });
        attended
    }
}

/// Soft-caps a query's scores if the model does so, and replaces them with unnormalised attention weights. Returns the
/// weights' sum.
#[inline(always)]
pub fn softmax_weights(products: &mut [f32], scores: Scores) -> f32 {
    if let Some(cap) = scores.cap {
        lanes::cap(products, cap);
    }
    lanes::exponentiate(products)
}

fn plain_kernel(tile: Tile, queries: &mut [Query], _next: Option<Tile>, weights: &mut Vec<f32>) {
    let Tile { width, scores, keys, values, slots } = tile;
    for Query { vector, sees, output } in queries {
        let seen = slots[sees.clone()].iter().map(|&slot| slot as usize * width);
        weights.clear();
        weights.extend(seen.clone().map(|at| lanes::dot(vector, &keys[at..at + width]) * scores.scale));
        let total = softmax_weights(weights, scores);
        output.fill(0.0);
        for (weight, at) in weights.iter().zip(seen) {
            output.iter_mut().zip(&values[at..]).for_each(|(output, value)| *output += weight * value);
        }
        output.iter_mut().for_each(|output| *output /= total);
    }
}

#[cfg(test)]
mod tests {
    use super::{
        super::testing::{assert_close, can_test, random, rows_of},
        *,
    };

    #[test]
    fn attention_equals_its_plain_twin_and_does_not_depend_on_how_a_sequence_is_split() {
        // Without AVX2 both sides are the plain kernel, and only the splitting is tested.
        can_test("AVX2 attention", crate::kernels::has_avx2());
        for (width, group) in [(4, 3), (8, 1), (64, 3), (80, 2), (96, 1), (128, 7)] {
            for (window, cap) in [(usize::MAX, None), (4, None), (37, Some(0.5))] {
                let heads = Heads { query: 2 * group, key_value: 2, width };
                let slots: Vec<Slot> = (0..77).map(|position| position * 37 % 100).collect();
                let queries = rows_of(&random(77 * heads.projected(), 0), heads.projected());
                let scores = Scores { scale: 0.2, cap };
                let attention = Attention { heads, scores, window, queries: &queries, cache: &random(400 * width, 1) };
                let segment =
                    |(end, new): (usize, usize)| Segment { slots: slots[..end].to_vec(), new, is_long: false };
                let whole = attention.compute(&[segment((77, 77))]);
                assert_close(&whole, &attention.compute_with(&[segment((77, 77))], plain_kernel), 1e-5);
                assert_eq!(*attention.compute(&[(3, 3), (4, 1), (5, 1), (45, 40), (77, 32)].map(segment)), *whole);
            }
        }
    }
}
