//! Divides a pass's attention into tiles for `attention.cu`. It holds no tensors.
//!
//! A prefix that several sequences share becomes one span of keys, which is read once for all their queries. A long
//! span is split so that every multiprocessor has work. A token that lands in several tiles gets a partial result from
//! each, and those are merged afterwards.

use crate::{
    config::Heads,
    scheduler::{Segment, Slot},
};
use bytemuck::{Pod, Zeroable};
use cpu_kernels::visible;
use std::{cmp::Reverse, ops::Range};

/// A small tile has at most this many rows. A row is one query head of one token.
const SMALL_ROWS: usize = 16;

/// Writing and merging a partial result moves about as many bytes as reading eight keys. To keep that overhead small,
/// keys get a separate span only if there are at least this many.
const MIN_SPAN_KEYS: usize = 128;

/// A small tile reads at most this many keys, so that the last tiles to start do not leave the rest of the GPU idle.
const MAX_SMALL_TILE_KEYS: usize = 1024;

/// Some queries and the keys that they read together. This struct and the next two mirror those in `common.cuh`, which
/// explains their fields.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Tile {
    first_query: u32,
    queries: u32,
    from: u32,
    to: u32,
    table: i32,
    earliest: u32,
    latest: u32,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Query {
    token: u32,
    position: u32,
    part: i32,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Merge {
    token: u32,
    first_part: u32,
    parts: u32,
}

/// The lists that the attention kernel reads.
#[derive(Default)]
pub struct Plan {
    /// The large tiles and then the small ones, each group sorted longest first.
    pub tiles: Vec<Tile>,
    /// The number of large tiles.
    pub large: usize,
    pub queries: Vec<Query>,
    pub merges: Vec<Merge>,
    /// The number of partial results.
    pub parts: usize,
}

#[derive(Clone, Copy)]
pub struct Planner {
    pub heads: Heads,
    /// The number of rows in a large tile.
    pub large_rows: usize,
    pub multiprocessors: usize,
    /// Whether a shared prefix is read once for all its sequences. Only the benchmark turns this off.
    pub shares_prefixes: bool,
}

/// A range of positions whose keys some tokens have in common.
pub struct KeySpan<'a> {
    /// The slot of each position, starting at position 0.
    pub slots: &'a [Slot],
    pub positions: Range<usize>,
    /// The number of positions, from 0, that earlier passes computed.
    pub computed: usize,
    /// The index that position 0 would have in the slot tables, which may be negative. `SlotTables::place` sets it.
    pub table: i32,
    /// See [`Segment::hidden`]. Every other position here is an index into `slots`.
    hidden: Range<usize>,
    /// Each query's index among the pass's tokens, and its position in its sequence.
    queries: Vec<(usize, usize)>,
}

/// A segment, and the index of its first new token among the pass's tokens.
type Numbered<'a> = (&'a Segment, usize);

impl Plan {
    /// The plan for the plain kernel, in which each tile is one token and every key that it attends to.
    pub fn token_by_token(spans: &[KeySpan], window: usize) -> Self {
        let mut plan = Self::default();
        for span in spans {
            span.queries
                .iter()
                .for_each(|&query| plan.push(span.table, span.visible(&[query], window), &[query], window));
        }
        plan
    }

    /// The number of keys that the tiles read, for each key-value head.
    pub fn keys_read(&self) -> usize {
        self.tiles.iter().map(|tile| (tile.to - tile.from) as usize).sum()
    }

    /// Adds a tile, leaving out the queries that attend to none of `keys`.
    fn push(&mut self, table: i32, keys: Range<usize>, queries: &[(usize, usize)], window: usize) {
        let first = self.queries.len();
        let seeing = queries.iter().filter(|(_, position)| !overlap(&seen(*position, window), &keys).is_empty());
        self.queries.extend(seeing.map(|&(token, position)| Query {
            token: token as u32,
            position: position as u32,
            part: -1,
        }));
        let positions = || self.queries[first..].iter().map(|query| query.position);
        if let Some((earliest, latest)) = positions().min().zip(positions().max()) {
            let [first_query, queries, from, to] =
                [first, self.queries.len() - first, keys.start, keys.end].map(|number| number as u32);
            self.tiles.push(Tile { first_query, queries, from, to, table, earliest, latest });
        }
    }

    /// Reserves adjacent places for the partial results of each token that is in several tiles, and lists the merges.
    fn number_parts(&mut self) {
        let tokens = self.queries.iter().map(|query| query.token as usize + 1).max().unwrap_or(0);
        let mut counts = vec![0; tokens];
        self.queries.iter().for_each(|query| counts[query.token as usize] += 1);
        let mut next = vec![-1; tokens];
        for (token, &parts) in counts.iter().enumerate().filter(|(_, parts)| **parts > 1) {
            self.merges.push(Merge { token: token as u32, first_part: self.parts as u32, parts });
            next[token] = self.parts as i32;
            self.parts += parts as usize;
        }
        for query in self.queries.iter_mut().filter(|query| counts[query.token as usize] > 1) {
            query.part = next[query.token as usize];
            next[query.token as usize] += 1;
        }
    }
}

impl Planner {
    pub fn plan(self, spans: &[KeySpan], window: usize) -> Plan {
        let (mut plan, mut uncut, group) = (Plan::default(), Vec::new(), self.group());
        for span in spans {
            // The kernel's own test of the window knows nothing of hidden positions. A tile of one query needs no such
            // test, since its keys are exactly those that the query sees.
            let is_exact = span.hidden.is_empty() || window >= span.slots.len() + span.hidden.len();
            let each = span.queries.chunks(if is_exact { self.large_rows / group } else { 1 });
            uncut.extend(each.map(|queries| (span.table, span.visible(queries, window), queries)));
        }
        let is_small = |queries: usize| queries * group <= SMALL_ROWS;
        // A multiprocessor runs two large tiles at a time, or eight small ones.
        let fair_share = |small: bool, at_a_time: usize| {
            let tiles = uncut.iter().filter(|(.., queries)| is_small(queries.len()) == small);
            let keys: usize = tiles.map(|(_, keys, _)| keys.len()).sum();
            (keys * self.heads.key_value).div_ceil(at_a_time * self.multiprocessors).max(MIN_SPAN_KEYS)
        };
        let (max_large, max_small) = (2 * fair_share(false, 2), fair_share(true, 8).min(MAX_SMALL_TILE_KEYS));
        for (table, keys, queries) in uncut.into_iter().filter(|(_, keys, _)| !keys.is_empty()) {
            let (limit, step) = if is_small(queries.len()) { (max_small, 16) } else { (max_large, 64) };
            let length = keys.len().div_ceil(keys.len().div_ceil(limit)).next_multiple_of(step);
            for from in keys.clone().step_by(length) {
                plan.push(table, from..keys.end.min(from + length), queries, window);
            }
        }
        plan.tiles.sort_by_key(|tile| (is_small(tile.queries as usize), Reverse(tile.to - tile.from)));
        plan.large = plan.tiles.partition_point(|tile| !is_small(tile.queries as usize));
        plan.number_parts();
        plan
    }

    /// The number of query heads that share each key-value head.
    fn group(self) -> usize {
        self.heads.query / self.heads.key_value
    }

    /// Divides the keys into spans, so that for each query token, every position of its sequence is in exactly one of
    /// the spans that list the token.
    pub fn spans(self, segments: &[Segment]) -> Vec<KeySpan<'_>> {
        // A segment whose own queries fill a large tile gains nothing from sharing a tile with other segments.
        let (mut sharing, alone): (Vec<_>, Vec<_>) = numbered(segments)
            .partition(|(segment, _)| self.shares_prefixes && segment.new * self.group() < self.large_rows);
        let mut spans =
            Vec::from_iter(alone.into_iter().map(|segment| KeySpan::of(&[segment], 0..segment.0.slots.len())));

        // Sorting by slots makes segments with a common prefix adjacent.
        sharing.sort_by(|(a, _), (b, _)| {
            let common = common_prefix(a, b);
            a.slots.get(common).cmp(&b.slots.get(common))
        });
        let common: Vec<usize> = sharing.windows(2).map(|pair| common_prefix(pair[0].0, pair[1].0)).collect();
        // Each entry is a range of adjacent segments, and the position up to which their keys are already in a span.
        let mut pending = Vec::from_iter((!sharing.is_empty()).then_some((0..sharing.len(), 0)));
        while let Some((members, mut covered)) = pending.pop() {
            let Some(&shared) = common[members.start..members.end - 1].iter().min() else {
                spans.push(KeySpan::of(&sharing[members.clone()], covered..sharing[members.start].0.slots.len()));
                continue;
            };
            if shared - covered >= MIN_SPAN_KEYS {
                spans.push(KeySpan::of(&sharing[members.clone()], covered..shared));
                covered = shared;
            }
            let mut start = members.start;
            for end in (members.start + 1..=members.end).filter(|&end| end == members.end || common[end - 1] == shared)
            {
                pending.push((start..end, covered));
                start = end;
            }
        }
        spans
    }
}

impl<'a> KeySpan<'a> {
    /// One span for each segment, with nothing shared.
    pub fn each(segments: &'a [Segment]) -> Vec<Self> {
        numbered(segments).map(|segment| Self::of(&[segment], 0..segment.0.slots.len())).collect()
    }

    fn of(segments: &[Numbered<'a>], positions: Range<usize>) -> Self {
        let queries = segments.iter().flat_map(|&(segment, first)| (first..).zip(segment.positions())).collect();
        let (first, _) = segments[0];
        Self {
            slots: &first.slots,
            positions,
            computed: first.positions().start,
            table: 0,
            hidden: first.hidden.clone(),
            queries,
        }
    }

    /// The smallest range of this span's positions that covers everything that these queries attend to.
    fn visible(&self, queries: &[(usize, usize)], window: usize) -> Range<usize> {
        let each =
            queries.iter().map(|(_, position)| overlap(&visible(*position, window, &self.hidden), &self.positions));
        each.filter(|range| !range.is_empty()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
    }
}

fn numbered(segments: &[Segment]) -> impl Iterator<Item = Numbered<'_>> {
    segments.iter().scan(0, |first, segment| Some((segment, std::mem::replace(first, *first + segment.new))))
}

/// The positions that the token at `position` attends to.
fn seen(position: usize, window: usize) -> Range<usize> {
    visible(position, window, &(0..0))
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// The length of the prefix that two segments share. A slot is a node of the prefix tree, so segments that agree at a
/// position agree at every earlier one, and a binary search works.
fn common_prefix(a: &Segment, b: &Segment) -> usize {
    let (mut agreed, mut limit) = (0, a.slots.len().min(b.slots.len()));
    while agreed < limit {
        let middle = (agreed + limit) / 2;
        if a.slots[middle] == b.slots[middle] { agreed = middle + 1 } else { limit = middle }
    }
    agreed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        backends::cuda::slot_tables::SlotTables,
        scheduler::{Limits, Scheduler, Sequence},
    };
    use proptest::{prelude::*, test_runner::RngSeed};

    const H100: Planner = Planner {
        heads: Heads { query: 32, key_value: 8, width: 128 },
        large_rows: 128,
        multiprocessors: 132,
        shares_prefixes: true,
    };

    fn plan(planner: Planner, segments: &[Segment]) -> Plan {
        planner.plan(&planner.spans(segments), usize::MAX)
    }

    /// Sequences that each decode one token, after a common prefix and `unshared` tokens of their own.
    fn decoding(count: u32, prefix: u32, unshared: u32) -> Vec<Segment> {
        let slots = |row: u32| (0..prefix).chain(prefix + row * unshared..prefix + (row + 1) * unshared).collect();
        (0..count).map(|row| Segment { slots: slots(row), new: 1, ..Segment::default() }).collect()
    }

    #[test]
    fn a_shared_prefix_is_read_once_for_a_tile_of_rows() {
        let segments = decoding(32, 2000, 50);
        assert_eq!(plan(H100, &segments).keys_read(), 2000 + 32 * 50);
        assert_eq!(plan(Planner { shares_prefixes: false, ..H100 }, &segments).keys_read(), 32 * 2050);
    }

    #[test]
    fn a_long_row_is_cut_for_the_whole_gpu_and_many_short_ones_are_not_cut() {
        let long = plan(H100, &decoding(1, 0, 8000));
        assert!(long.tiles.len() * 8 >= 132 && long.merges.len() == 1);
        assert!(plan(H100, &decoding(192, 0, 512)).merges.is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), cases: 64, ..Default::default() })]

        #[test]
        fn each_token_sees_each_slot_of_its_window_once(
            branches in prop::collection::vec((0..600usize, 0..3u32, 1..200usize), 1..12),
            window in prop_oneof![1..400usize, Just(usize::MAX)],
            tokens_per_pass in 40..700usize,
            query_heads in 1..20usize,
            // In the smaller cache, sequences are preempted, and their slots are evicted and used again.
            slots in prop_oneof![Just(1000), Just(20_000)],
        ) {
            let planner = Planner { heads: Heads { query: query_heads, key_value: 1, width: 8 }, ..H100 };
            let mut scheduler = Scheduler::new(Limits { slots, tokens_per_pass, busy_rows: usize::MAX, long_after: usize::MAX });
            for (stem, token, unshared) in branches {
                let tokens = [vec![9; stem], vec![token; unshared]].concat();
                scheduler.submit(Sequence::new((), tokens, stem + unshared + 100));
            }
            // For each kind of plan: the host's record of the slot tables, and what the GPU would hold.
            let mut tables: [(SlotTables, Vec<Slot>); 2] = Default::default();
            for pass in 0..12 {
                let segments = scheduler.next_pass().segments;
                let expected: Vec<&[Slot]> = (segments.iter())
                    .flat_map(|segment| {
                        segment.positions().map(|at| &segment.slots[(at + 1).saturating_sub(window)..=at])
                    })
                    .collect();
                for (is_plain, (record, uploaded)) in [false, true].into_iter().zip(&mut tables) {
                    let mut spans = if is_plain { KeySpan::each(&segments) } else { planner.spans(&segments) };
                    let changes = record.place(&mut spans);
                    if uploaded.len() != record.capacity() {
                        *uploaded = vec![Slot::MAX; record.capacity()];
                    }
                    changes.into_iter().for_each(|[index, slot]| uploaded[index as usize] = slot);
                    let plan = if is_plain { Plan::token_by_token(&spans, window) } else { planner.plan(&spans, window) };
                    let (mut actual, mut parts) = (vec![Vec::new(); expected.len()], vec![Vec::new(); expected.len()]);
                    for tile in &plan.tiles {
                        prop_assert!(tile.queries as usize * query_heads <= 128);
                        for query in &plan.queries[tile.first_query as usize..][..tile.queries as usize] {
                            prop_assert!((tile.earliest..=tile.latest).contains(&query.position));
                            let sees = |at: &u32| *at <= query.position && ((query.position - at) as usize) < window;
                            let slot = |at: u32| (at, uploaded[(tile.table + at as i32) as usize]);
                            prop_assert!((tile.from..tile.to).any(|at| sees(&at)));
                            actual[query.token as usize].extend((tile.from..tile.to).filter(sees).map(slot));
                            parts[query.token as usize].push(query.part);
                        }
                    }
                    for (token, (mut actual, mut parts)) in actual.into_iter().zip(parts).enumerate() {
                        actual.sort_unstable();
                        prop_assert!(actual.iter().map(|(_, slot)| slot).eq(expected[token]));
                        let merge = plan.merges.iter().find(|merge| merge.token as usize == token);
                        let range = |merge: &Merge| merge.first_part as i32..(merge.first_part + merge.parts) as i32;
                        parts.sort_unstable();
                        prop_assert_eq!(parts, Vec::from_iter(merge.map_or(-1..0, range)));
                    }
                }
                for (index, row) in scheduler.active().iter_mut().enumerate().filter(|(_, row)| row.is_ready()) {
                    row.push((10 + pass * 20 + index) as u32);
                }
            }
        }
    }
}
