//! Arranges a pass's attention as a few padded, batched matrix products. It holds no tensors.
//!
//! Tokens that attend to mostly the same slots form a tile, such as part of one prompt, or many sequences after one
//! prefix. A tile's slots are gathered once, and a mask says which of them each token attends to. Tiles of similar size
//! form a launch, which is one batched product.

use crate::{
    config::Heads,
    scheduler::{Segment, Slot},
};
use rustc_hash::FxHashMap;

const TOKENS_PER_TILE: usize = 64;

/// The limit on a launch's gathered keys, values and scores. Only a launch of a single tile may exceed it.
pub const SCRATCH_BYTES: usize = 1 << 30;

/// This much padding costs less than starting another launch.
const FREE_PADDING_BYTES: usize = 32 << 20;

pub struct Launch {
    pub tiles: usize,
    /// [tile, query]: indexes among the pass's tokens.
    pub queries: Vec<u32>,
    /// [tile, column]: the cache slots to gather.
    pub slots: Vec<Slot>,
    /// [tile, query, column]: 0 where the query attends to the column's slot, and -∞ elsewhere.
    pub mask: Vec<f32>,
}

#[derive(Default)]
struct Tile<'a> {
    /// Each token's index in the pass, and the slots that it attends to.
    queries: Vec<(u32, &'a [Slot])>,
    slots: Vec<Slot>,
    columns: FxHashMap<Slot, usize>,
}

pub fn launches(segments: &[Segment], window: usize, heads: Heads) -> Vec<Launch> {
    let bytes = |queries: usize, slots: usize| scratch_bytes(heads, queries, slots);
    let mut tiles = tiles(segments, window, heads);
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

/// The scratch space for one tile: its keys and values, both as stored and in f32, and three copies of its scores.
fn scratch_bytes(heads: Heads, queries: usize, slots: usize) -> usize {
    slots * size_of::<f32>() * (4 * heads.key_value * heads.width + 3 * heads.query * queries)
}

fn tiles(segments: &[Segment], window: usize, heads: Heads) -> Vec<Tile<'_>> {
    let mut first = 0;
    let mut numbered: Vec<(&Segment, u32)> = Vec::new();
    for segment in segments {
        numbered.push((segment, first));
        first += segment.new as u32;
    }
    // Sorting by slots makes segments with a common prefix adjacent.
    numbered.sort_by_key(|(segment, _)| &segment.slots);
    let (mut tiles, mut tile) = (Vec::new(), Tile::default());
    for (segment, first) in numbered {
        for (position, index) in segment.positions().zip(first..) {
            let seen = &segment.slots[cpu_kernels::visible(position, window, &segment.hidden)];
            // The tile already has the slots that the segment's previous token attends to, so after the segment's first
            // token only the token's own slot can be new.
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

/// Pads tiles to one shape. A smaller tile repeats its last query and its last slot, and the repeated slots are masked.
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
    use crate::scheduler::{Limits, Scheduler, Sequence};
    use proptest::{prelude::*, test_runner::RngSeed};
    use std::collections::{BTreeMap, BTreeSet};

    const LLAMA_8B: Heads = Heads { query: 32, key_value: 8, width: 128 };

    /// Sequences with a common prefix and `unshared` slots of their own, the last `new` of which belong to this pass.
    fn rows(count: u32, prefix: u32, unshared: u32, new: usize) -> Vec<Segment> {
        let slots = |row: u32| (0..prefix).chain(prefix + row * unshared..prefix + (row + 1) * unshared).collect();
        (0..count).map(|row| Segment { slots: slots(row), new, ..Segment::default() }).collect()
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
            let mut scheduler = Scheduler::new(Limits { slots: 1000, tokens_per_pass: 1000, busy_rows: usize::MAX, long_after: usize::MAX });
            rows.into_iter().for_each(|tokens| scheduler.submit(Sequence::new((), tokens.clone(), tokens.len())));
            let segments = scheduler.next_pass().segments;
            let sees = |segment: &Segment, position: usize| -> BTreeSet<Slot> {
                let visible = (0..=position).filter(|earlier| position - earlier < window);
                visible.map(|earlier| segment.slots[earlier]).collect()
            };
            let each = segments.iter().flat_map(|segment| segment.positions().map(|position| sees(segment, position)));
            let expected: BTreeMap<u32, _> = (0..).zip(each).collect();

            let mut actual = BTreeMap::new();
            for launch in launches(&segments, window, LLAMA_8B) {
                let (height, width) = (launch.queries.len() / launch.tiles, launch.slots.len() / launch.tiles);
                for (row, (&query, mask)) in launch.queries.iter().zip(launch.mask.chunks(width)).enumerate() {
                    let slots = launch.slots[row / height * width..].iter().zip(mask);
                    let seen: Vec<Slot> = slots.filter(|(_, mask)| **mask == 0.0).map(|(slot, _)| *slot).collect();
                    prop_assert_eq!(seen.len(), expected[&query].len());
                    actual.insert(query, seen.into_iter().collect::<BTreeSet<_>>());
                }
            }
            prop_assert_eq!(actual, expected);
        }
    }
}
