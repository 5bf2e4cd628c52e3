//! Arranges a ragged pass's attention as a few padded, batched products. It holds no tensors.
//!
//! Tokens that see mostly the same slots form a tile: a stretch of one prompt, or many rows after one prefix. The
//! tile's slots are gathered once, and a mask says which of them each token sees. Tiles of like size form a launch.

use crate::{config::Heads, scheduler::Run, tree::Slot};
use rustc_hash::FxHashMap;

const TOKENS_PER_TILE: usize = 64;

/// A launch's gathered keys and values and its scores stay within this, unless one tile alone needs more.
pub const SCRATCH_BYTES: usize = 1 << 30;

/// Padding that costs less than starting another launch.
const FREE_PADDING_BYTES: usize = 32 << 20;

pub struct Launch {
    pub tiles: usize,
    /// [tile, query]: indexes among the pass's tokens.
    pub queries: Vec<u32>,
    /// [tile, column]
    pub slots: Vec<Slot>,
    /// [tile, query, column]: 0 where the query sees the column's slot, else -∞.
    pub mask: Vec<f32>,
}

#[derive(Default)]
struct Tile<'a> {
    /// Each token's index in the pass, and the slots that it sees.
    queries: Vec<(u32, &'a [Slot])>,
    slots: Vec<Slot>,
    columns: FxHashMap<Slot, usize>,
}

pub fn launches(runs: &[Run], window: usize, heads: Heads) -> Vec<Launch> {
    let bytes = |queries: usize, slots: usize| scratch_bytes(heads, queries, slots);
    let mut tiles = tiles(runs, window, heads);
    tiles.sort_by_key(|tile| (tile.queries.len().next_power_of_two(), tile.slots.len()));
    let (mut launches, mut rest) = (Vec::new(), tiles.as_slice());
    while !rest.is_empty() {
        let (mut count, mut queries, mut slots, mut useful) = (0, 0, 0, 0);
        for tile in rest {
            (queries, slots) = (queries.max(tile.queries.len()), slots.max(tile.slots.len()));
            useful += bytes(tile.queries.len(), tile.slots.len());
            let padded = (count + 1) * bytes(queries, slots);
            if count > 0 && padded > SCRATCH_BYTES.min(useful + useful / 2 + FREE_PADDING_BYTES) {
                break;
            }
            count += 1;
        }
        launches.push(pad(&rest[..count]));
        rest = &rest[count..];
    }
    launches
}

/// Keys and values as stored and in f32, and three copies of the scores.
fn scratch_bytes(heads: Heads, queries: usize, slots: usize) -> usize {
    slots * size_of::<f32>() * (4 * heads.key_value * heads.width + 3 * heads.query * queries)
}

fn tiles(runs: &[Run], window: usize, heads: Heads) -> Vec<Tile<'_>> {
    let mut first = 0;
    let mut numbered: Vec<(&Run, u32)> = Vec::new();
    for run in runs {
        numbered.push((run, first));
        first += run.new as u32;
    }
    // In this order, rows with a common prefix are neighbours.
    numbered.sort_by_key(|(run, _)| &run.slots);
    let (mut tiles, mut tile) = (Vec::new(), Tile::default());
    for (run, first) in numbered {
        for (position, index) in run.positions().zip(first..) {
            let seen = &run.slots[(position + 1).saturating_sub(window)..=position];
            // After its run's first token, only its own slot can be new to the tile.
            let mut fresh = if index == first { seen } else { &seen[seen.len() - 1..] };
            let added = fresh.iter().filter(|slot| !tile.columns.contains_key(slot)).count();
            let (queries, slots) = (tile.queries.len() + 1, tile.slots.len() + added);
            let is_alike = index > first || 2 * added <= seen.len() && slots <= 2 * seen.len();
            if queries > 1
                && !(is_alike && queries <= TOKENS_PER_TILE && scratch_bytes(heads, queries, slots) <= SCRATCH_BYTES)
            {
                tiles.push(std::mem::take(&mut tile));
                fresh = seen;
            }
            tile.queries.push((index, seen));
            for &slot in fresh {
                tile.columns.entry(slot).or_insert_with(|| {
                    tile.slots.push(slot);
                    tile.slots.len() - 1
                });
            }
        }
    }
    tiles.extend((!tile.queries.is_empty()).then_some(tile));
    tiles
}

/// A short tile repeats its last query and its last slot. The repeated slots are masked.
fn pad(tiles: &[Tile]) -> Launch {
    let height = tiles.iter().map(|tile| tile.queries.len()).max().unwrap_or(0);
    let width = tiles.iter().map(|tile| tile.slots.len()).max().unwrap_or(0);
    let mask = vec![f32::NEG_INFINITY; tiles.len() * height * width];
    let mut launch = Launch { tiles: tiles.len(), queries: Vec::new(), slots: Vec::new(), mask };
    for (tile, mask) in tiles.iter().zip(launch.mask.chunks_exact_mut(height * width)) {
        launch.slots.extend((0..width).map(|column| tile.slots[column.min(tile.slots.len() - 1)]));
        for (row, mask) in mask.chunks_exact_mut(width).enumerate() {
            let (index, seen) = tile.queries[row.min(tile.queries.len() - 1)];
            launch.queries.push(index);
            seen.iter().for_each(|slot| mask[tile.columns[slot]] = 0.0);
        }
    }
    launch
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scheduler::{Limits, Row, Scheduler};
    use proptest::{prelude::*, test_runner::RngSeed};
    use std::collections::{BTreeMap, BTreeSet};

    const LLAMA_8B: Heads = Heads { query: 32, key_value: 8, width: 128 };

    /// Rows of `own` slots each after a common prefix, of which `new` are this pass's.
    fn rows(count: u32, prefix: u32, own: u32, new: usize) -> Vec<Run> {
        let slots = |row: u32| (0..prefix).chain(prefix + row * own..prefix + (row + 1) * own).collect();
        (0..count).map(|row| Run { slots: slots(row), new, is_long: false }).collect()
    }

    #[test]
    fn many_rows_are_one_launch() {
        assert_eq!(launches(&rows(200, 30, 200, 1), usize::MAX, LLAMA_8B).len(), 1);
    }

    #[test]
    fn a_shared_prefix_is_gathered_once_for_many_rows() {
        let launches = launches(&rows(12, 2000, 5, 5), usize::MAX, LLAMA_8B);
        assert_eq!(launches.iter().map(|launch| launch.slots.len()).sum::<usize>(), 2000 + 12 * 5);
    }

    #[test]
    fn long_rows_are_split_to_fit_the_scratch_space() {
        let launches = launches(&rows(20, 0, 16_000, 1), usize::MAX, LLAMA_8B);
        assert!(launches.iter().all(|launch| scratch_bytes(LLAMA_8B, 1, launch.slots.len()) <= SCRATCH_BYTES));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn each_token_sees_its_own_window_and_nothing_else(
            rows in prop::collection::vec(prop::collection::vec(0..2u32, 1..90), 1..8),
            window in 1..100usize,
        ) {
            let mut scheduler = Scheduler::new(Limits { slots: 1000, tokens_per_pass: 1000, long_after: usize::MAX });
            rows.into_iter().for_each(|tokens| scheduler.submit(Row::new((), tokens.clone(), tokens.len())));
            let runs = scheduler.next_pass().runs;
            let sees = |run: &Run, position: usize| -> BTreeSet<Slot> {
                (0..=position).filter(|earlier| position - earlier < window).map(|earlier| run.slots[earlier]).collect()
            };
            let expected: BTreeMap<u32, _> =
                (0..).zip(runs.iter().flat_map(|run| run.positions().map(|position| sees(run, position)))).collect();

            let mut found = BTreeMap::new();
            for launch in launches(&runs, window, LLAMA_8B) {
                let (height, width) = (launch.queries.len() / launch.tiles, launch.slots.len() / launch.tiles);
                for (row, (&query, mask)) in launch.queries.iter().zip(launch.mask.chunks(width)).enumerate() {
                    let slots = launch.slots[row / height * width..].iter().zip(mask);
                    let seen: Vec<Slot> = slots.filter(|(_, mask)| **mask == 0.0).map(|(slot, _)| *slot).collect();
                    prop_assert_eq!(seen.len(), expected[&query].len());
                    found.insert(query, seen.into_iter().collect::<BTreeSet<_>>());
                }
            }
            prop_assert_eq!(found, expected);
        }
    }
}
