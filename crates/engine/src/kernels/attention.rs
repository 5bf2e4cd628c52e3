//! Causal attention for a ragged pass, over keys and values that are found by slot.

use super::{Rows, lanes, share::share};
use crate::{
    config::{Heads, Scores},
    scheduler::Run,
    tree::Slot,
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
    /// Each token's row begins with its rotated [query head, width].
    pub queries: &'a Rows,
    /// [key-value head, keys ‖ values, slot, width]
    pub cache: &'a [f32],
}

/// What a few neighbouring tokens see through one key-value head.
#[derive(Clone, Copy)]
pub struct Tile<'a> {
    pub width: usize,
    pub scores: Scores,
    /// The head's [slot, width].
    pub keys: &'a [f32],
    pub values: &'a [f32],
    /// Those that any of the tokens sees.
    pub slots: &'a [Slot],
}

pub struct Query<'a> {
    pub vector: &'a [f32],
    /// Which of the tile's slots it sees.
    pub sees: Range<usize>,
    pub output: &'a mut [f32],
}

/// `next` is for prefetching.
type Kernel = fn(tile: Tile, queries: &mut [Query], next: Option<Tile>, scratch: &mut Vec<f32>);

impl Attention<'_> {
    /// [token, query heads × width]
    pub fn compute(&self, runs: &[Run]) -> Rows {
        #[cfg(target_arch = "x86_64")]
        if super::has_avx2() && self.heads.width.is_multiple_of(8) {
            return self.compute_with(runs, super::attention_avx2::kernel);
        }
        self.compute_with(runs, plain_kernel)
    }

    fn compute_with(&self, runs: &[Run], kernel: Kernel) -> Rows {
        let Heads { query, key_value, width } = self.heads;
        let (group, per_head) = (query / key_value, self.cache.len() / key_value);
        let mut mixed = Rows::to_be_written(self.queries.count(), query * width);
        let mut tokens = self.queries.chunks_exact(self.queries.width()).zip(mixed.chunks_exact_mut(query * width));
        let earliest = |position: usize| (position + 1).saturating_sub(self.window);
        // Head by head, so that rows with a shared prefix find it in the core's cache.
        let mut queries: Vec<Vec<Query>> =
            (0..key_value).map(|_| Vec::with_capacity(self.queries.count() * group)).collect();
        let mut spans = Vec::new();
        for run in runs {
            for first in run.positions().step_by(TOKENS_PER_TILE) {
                let (start, end) = (earliest(first), run.slots.len().min(first + TOKENS_PER_TILE));
                spans.push((&run.slots[start..end], (end - first) * group));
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
                let own;
                (own, rest) = rest.split_at_mut(count);
                tasks.push((Tile { width, scores: self.scores, keys, values, slots }, Mutex::new(own)));
            }
        }
        share(tasks.len(), |scratch, task, next| {
            let (tile, queries) = &tasks[task];
            let mut queries = queries.lock().unwrap_or_else(PoisonError::into_inner);
            kernel(*tile, &mut queries, next.map(|next| tasks[next].0), scratch);
        });
        mixed
    }
}

/// Replaces a query's scaled products by its attention weights times a constant, and returns their sum.
#[inline(always)]
pub fn weigh(products: &mut [f32], scores: Scores) -> f32 {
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
        let total = weigh(weights, scores);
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
        super::testing::{assert_close, random, rows_of},
        *,
    };

    #[test]
    fn attention_equals_its_plain_twin_and_does_not_depend_on_how_a_row_is_cut() {
        for (width, group) in [(4, 3), (8, 1), (64, 3), (80, 2), (96, 1), (128, 7)] {
            for (window, cap) in [(usize::MAX, None), (4, None), (37, Some(0.5))] {
                let heads = Heads { query: 2 * group, key_value: 2, width };
                let slots: Vec<Slot> = (0..77).map(|position| position * 37 % 100).collect();
                let queries = rows_of(&random(77 * heads.projected(), 0), heads.projected());
                let scores = Scores { scale: 0.2, cap };
                let attention = Attention { heads, scores, window, queries: &queries, cache: &random(400 * width, 1) };
                let run = |(end, new): (usize, usize)| Run { slots: slots[..end].to_vec(), new, is_long: false };
                let whole = attention.compute(&[run((77, 77))]);
                assert_close(&whole, &attention.compute_with(&[run((77, 77))], plain_kernel), 1e-5);
                assert_eq!(*attention.compute(&[(3, 3), (4, 1), (5, 1), (45, 40), (77, 32)].map(run)), *whole);
            }
        }
    }
}
