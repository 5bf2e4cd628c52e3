//! Causal attention for a ragged pass, over keys and values that are found by slot.

use super::lanes;
use crate::{config::Heads, scheduler::Run, tree::Slot};
use rayon::prelude::*;

/// This many neighbouring tokens attend together, so that each key is fetched once for all of them.
const TOKENS_PER_TILE: usize = 8;

pub struct Attention<'a> {
    pub heads: Heads,
    /// [token, query head, width], rotated.
    pub queries: &'a [f32],
    /// [key-value head, slot, width], rotated.
    pub keys: &'a [f32],
    pub values: &'a [f32],
}

/// The queries of a few neighbouring tokens that share one key-value head.
pub struct Tile<'a> {
    pub width: usize,
    /// The head's [slot, width].
    pub keys: &'a [f32],
    pub values: &'a [f32],
    /// The slots that the last of the tokens sees.
    pub slots: &'a [Slot],
    pub queries: Vec<Query<'a>>,
}

pub struct Query<'a> {
    pub vector: &'a [f32],
    /// How many of the tile's slots it sees.
    pub sees: usize,
    /// Zero to begin with.
    pub output: &'a mut [f32],
}

/// The second argument is scratch space.
type Kernel = fn(Tile, &mut Vec<f32>);

impl Attention<'_> {
    /// [token, query head, width]
    pub fn compute(&self, runs: &[Run]) -> Vec<f32> {
        #[cfg(target_arch = "x86_64")]
        if super::has_avx2() && self.heads.width.is_multiple_of(8) {
            return self.compute_with(runs, super::attention_avx2::kernel);
        }
        self.compute_with(runs, plain_kernel)
    }

    fn compute_with(&self, runs: &[Run], kernel: Kernel) -> Vec<f32> {
        let Heads { query, key_value, width } = self.heads;
        let mut mixed = vec![0.0; self.queries.len()];
        let mut vectors = self.queries.chunks_exact(width).zip(mixed.chunks_exact_mut(width));
        let per_head = self.keys.len() / key_value;
        let mut tiles: Vec<Vec<Tile>> = (0..key_value).map(|_| Vec::new()).collect();
        for run in runs {
            for first in (run.slots.len() - run.new..run.slots.len()).step_by(TOKENS_PER_TILE) {
                let slots = &run.slots[..run.slots.len().min(first + TOKENS_PER_TILE)];
                let mut queries: Vec<Vec<Query>> = (0..key_value).map(|_| Vec::new()).collect();
                for position in first..slots.len() {
                    for (head, (vector, output)) in vectors.by_ref().take(query).enumerate() {
                        queries[head / (query / key_value)].push(Query { vector, sees: position + 1, output });
                    }
                }
                for (head, queries) in queries.into_iter().enumerate() {
                    let [keys, values] = [self.keys, self.values].map(|all| &all[head * per_head..][..per_head]);
                    tiles[head].push(Tile { width, keys, values, slots, queries });
                }
            }
        }
        // Head by head, so that rows with a shared prefix find it in the core's cache.
        let tiles: Vec<Tile> = tiles.into_iter().flatten().collect();
        tiles.into_par_iter().with_max_len(4).for_each_init(Vec::new, |scratch, tile| kernel(tile, scratch));
        mixed
    }
}

fn plain_kernel(tile: Tile, weights: &mut Vec<f32>) {
    let Tile { width, keys, values, slots, queries } = tile;
    let scale = 1.0 / (width as f32).sqrt();
    for Query { vector, sees, output } in queries {
        let offsets = slots[..sees].iter().map(|&slot| slot as usize * width);
        weights.clear();
        weights
            .extend(offsets.clone().map(|at| vector.iter().zip(&keys[at..]).map(|(q, k)| q * k).sum::<f32>() * scale));
        let total = lanes::exponentiate(weights);
        for (weight, at) in weights.iter().zip(offsets) {
            output.iter_mut().zip(&values[at..]).for_each(|(output, value)| *output += weight * value);
        }
        output.iter_mut().for_each(|output| *output /= total);
    }
}

#[cfg(test)]
mod tests {
    use super::{
        super::testing::{assert_close, random},
        *,
    };

    #[test]
    fn attention_equals_its_plain_twin_and_does_not_depend_on_how_a_row_is_cut() {
        for width in [4, 8, 64, 80, 128] {
            let heads = Heads { query: 6, key_value: 2, width };
            let slots: Vec<Slot> = (0..77).map(|position| position * 37 % 100).collect();
            let (queries, keys, values) = (random(77 * 6 * width, 0), random(200 * width, 1), random(200 * width, 2));
            let attention = Attention { heads, queries: &queries, keys: &keys, values: &values };
            let whole = [Run { slots: slots.clone(), new: 77 }];
            assert_close(&attention.compute(&whole), &attention.compute_with(&whole, plain_kernel), 1e-5);

            let pieces =
                [(3, 3), (4, 1), (45, 41), (77, 32)].map(|(end, new)| Run { slots: slots[..end].to_vec(), new });
            assert_eq!(attention.compute(&pieces), attention.compute(&whole));
        }
    }
}
