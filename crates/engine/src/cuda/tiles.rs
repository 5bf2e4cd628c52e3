//! Plans a ragged pass's attention as tiles for `attention.cu`. It holds no tensors.
//!
//! A prefix that several sequences share becomes one stretch, whose keys are read once for all of their queries. A
//! long stretch is cut so that every multiprocessor has work. A token that lands in several tiles is merged afterwards.

use crate::{config::Heads, scheduler::Run, tree::Slot};
use bytemuck::{Pod, Zeroable};
use std::{cmp::Reverse, ops::Range};

/// A small tile has at most this many rows.
const SMALL_ROWS: usize = 16;

/// A partial result costs as many bytes as about eight keys, so a shorter stretch is not worth one.
const SHORTEST_STRETCH: usize = 128;

/// A small tile reads at most this many keys, so that the last ones to start do not keep the GPU waiting.
const LONGEST_SMALL: usize = 1024;

/// As in `common.cuh`.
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

#[derive(Default)]
pub struct Plan {
    /// The large ones and then the small ones, each longest first.
    pub tiles: Vec<Tile>,
    pub large: usize,
    pub queries: Vec<Query>,
    pub slots: Vec<Slot>,
    pub merges: Vec<Merge>,
    /// The partial results.
    pub parts: usize,
}

#[derive(Clone, Copy)]
pub struct Planner {
    pub heads: Heads,
    pub large_rows: usize,
    pub multiprocessors: usize,
    /// It is off only to measure what it gains.
    pub shares_prefixes: bool,
}

/// Some positions that some tokens have in common.
struct Stretch<'a> {
    /// By position, from 0.
    slots: &'a [Slot],
    positions: Range<usize>,
    /// (token, position)
    queries: Vec<(usize, usize)>,
}

/// A run, and the index among the pass's tokens of its first new one.
type Numbered<'a> = (&'a Run, usize);

impl Plan {
    /// For the plain kernel: each tile is one token and all that it sees.
    pub fn token_by_token(runs: &[Run], window: usize) -> Self {
        let mut plan = Self::default();
        for stretch in numbered(runs).map(|run| Stretch::of(&[run], 0..run.0.slots.len())) {
            let table = plan.table(&stretch, window);
            stretch.queries.iter().for_each(|&query| plan.push(table, seen(query.1, window), &[query], window));
        }
        plan
    }

    /// The keys that its tiles read, of each key-value head.
    pub fn keys_read(&self) -> usize {
        self.tiles.iter().map(|tile| (tile.to - tile.from) as usize).sum()
    }

    /// Lists the slots that a stretch's queries see, and gives the place that position 0 would have in the list.
    fn table(&mut self, stretch: &Stretch, window: usize) -> i32 {
        let visible = stretch.visible(&stretch.queries, window);
        let table = self.slots.len() as i32 - visible.start as i32;
        self.slots.extend_from_slice(&stretch.slots[visible]);
        table
    }

    /// Leaves out the queries that see none of these keys.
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

    /// Gives each token that is in several tiles as many neighbouring places for its partial results.
    fn number_parts(&mut self, tokens: usize) {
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
    pub fn plan(self, runs: &[Run], window: usize) -> Plan {
        let (mut plan, stretches, group) = (Plan::default(), self.stretches(runs), self.group());
        let mut uncut = Vec::new();
        for stretch in &stretches {
            let table = plan.table(stretch, window);
            let each = stretch.queries.chunks(self.large_rows / group);
            uncut.extend(each.map(|queries| (table, stretch.visible(queries, window), queries)));
        }
        let is_small = |queries: usize| queries * group <= SMALL_ROWS;
        // A multiprocessor runs two large tiles at a time, or eight small ones.
        let fair_share = |small: bool, at_a_time: usize| {
            let own = uncut.iter().filter(|(.., queries)| is_small(queries.len()) == small);
            let keys: usize = own.map(|(_, keys, _)| keys.len()).sum();
            (keys * self.heads.key_value).div_ceil(at_a_time * self.multiprocessors).max(SHORTEST_STRETCH)
        };
        let (most_large, most_small) = (2 * fair_share(false, 2), fair_share(true, 8).min(LONGEST_SMALL));
        for (table, keys, queries) in uncut.into_iter().filter(|(_, keys, _)| !keys.is_empty()) {
            let (most, step) = if is_small(queries.len()) { (most_small, 16) } else { (most_large, 64) };
            let length = keys.len().div_ceil(keys.len().div_ceil(most)).next_multiple_of(step);
            for from in keys.clone().step_by(length) {
                plan.push(table, from..keys.end.min(from + length), queries, window);
            }
        }
        plan.tiles.sort_by_key(|tile| (is_small(tile.queries as usize), Reverse(tile.to - tile.from)));
        plan.large = plan.tiles.partition_point(|tile| !is_small(tile.queries as usize));
        plan.number_parts(runs.iter().map(|run| run.new).sum());
        plan
    }

    /// The query heads for each key-value head.
    fn group(self) -> usize {
        self.heads.query / self.heads.key_value
    }

    /// Between them they have each token's positions once.
    fn stretches(self, runs: &[Run]) -> Vec<Stretch<'_>> {
        // A run that fills a tile by itself gains nothing from sharing one.
        let (mut sharing, alone): (Vec<_>, Vec<_>) =
            numbered(runs).partition(|(run, _)| self.shares_prefixes && run.new * self.group() < self.large_rows);
        let mut stretches = Vec::from_iter(alone.into_iter().map(|run| Stretch::of(&[run], 0..run.0.slots.len())));

        // In this order, runs with a common prefix are neighbours.
        sharing.sort_by(|(a, _), (b, _)| {
            let common = common_prefix(a, b);
            a.slots.get(common).cmp(&b.slots.get(common))
        });
        let common: Vec<usize> = sharing.windows(2).map(|pair| common_prefix(pair[0].0, pair[1].0)).collect();
        // Each is some neighbours, and the position up to which their keys are in a stretch already.
        let mut pending = Vec::from_iter((!sharing.is_empty()).then_some((0..sharing.len(), 0)));
        while let Some((members, mut covered)) = pending.pop() {
            let Some(&shared) = common[members.start..members.end - 1].iter().min() else {
                stretches.push(Stretch::of(&sharing[members.clone()], covered..sharing[members.start].0.slots.len()));
                continue;
            };
            if shared - covered >= SHORTEST_STRETCH {
                stretches.push(Stretch::of(&sharing[members.clone()], covered..shared));
                covered = shared;
            }
            let mut start = members.start;
            for end in (members.start + 1..=members.end).filter(|&end| end == members.end || common[end - 1] == shared)
            {
                pending.push((start..end, covered));
                start = end;
            }
        }
        stretches
    }
}

impl<'a> Stretch<'a> {
    fn of(runs: &[Numbered<'a>], positions: Range<usize>) -> Self {
        let queries = runs.iter().flat_map(|&(run, first)| (first..).zip(run.positions())).collect();
        Self { slots: &runs[0].0.slots, positions, queries }
    }

    /// Its positions from the first that any of these queries sees to the last.
    fn visible(&self, queries: &[(usize, usize)], window: usize) -> Range<usize> {
        let each = queries.iter().map(|(_, position)| overlap(&seen(*position, window), &self.positions));
        each.filter(|own| !own.is_empty()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
    }
}

fn numbered(runs: &[Run]) -> impl Iterator<Item = Numbered<'_>> {
    runs.iter().scan(0, |first, run| Some((run, std::mem::replace(first, *first + run.new))))
}

fn seen(position: usize, window: usize) -> Range<usize> {
    (position + 1).saturating_sub(window)..position + 1
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// A slot is a node of the prefix tree, so two runs that agree at a position agree at all before it.
fn common_prefix(a: &Run, b: &Run) -> usize {
    let (mut agreed, mut most) = (0, a.slots.len().min(b.slots.len()));
    while agreed < most {
        let middle = (agreed + most) / 2;
        if a.slots[middle] == b.slots[middle] { agreed = middle + 1 } else { most = middle }
    }
    agreed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scheduler::{Limits, Row, Scheduler};
    use proptest::{prelude::*, test_runner::RngSeed};

    const H100: Planner = Planner {
        heads: Heads { query: 32, key_value: 8, width: 128 },
        large_rows: 128,
        multiprocessors: 132,
        shares_prefixes: true,
    };

    /// Rows that each decode a token, after a common prefix and `own` tokens of their own.
    fn decoding(count: u32, prefix: u32, own: u32) -> Vec<Run> {
        let slots = |row: u32| (0..prefix).chain(prefix + row * own..prefix + (row + 1) * own).collect();
        (0..count).map(|row| Run { slots: slots(row), new: 1, is_long: false }).collect()
    }

    #[test]
    fn a_shared_prefix_is_read_once_for_a_tile_of_rows() {
        let runs = decoding(32, 2000, 50);
        assert_eq!(H100.plan(&runs, usize::MAX).keys_read(), 2000 + 32 * 50);
        assert_eq!(Planner { shares_prefixes: false, ..H100 }.plan(&runs, usize::MAX).keys_read(), 32 * 2050);
    }

    #[test]
    fn a_long_row_is_cut_for_the_whole_gpu_and_many_short_ones_are_not_cut() {
        let long = H100.plan(&decoding(1, 0, 8000), usize::MAX);
        assert!(long.tiles.len() * 8 >= 132 && long.merges.len() == 1);
        assert!(H100.plan(&decoding(192, 0, 512), usize::MAX).merges.is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), cases: 64, ..Default::default() })]

        #[test]
        fn each_token_sees_each_slot_of_its_window_once(
            branches in prop::collection::vec((0..600usize, 0..3u32, 1..200usize), 1..12),
            window in prop_oneof![1..400usize, Just(usize::MAX)],
            tokens_per_pass in 40..700usize,
            query_heads in 1..20usize,
        ) {
            let planner = Planner { heads: Heads { query: query_heads, key_value: 1, width: 8 }, ..H100 };
            let mut scheduler = Scheduler::new(Limits { slots: 20_000, tokens_per_pass, long_after: usize::MAX });
            for (stem, token, own) in branches {
                scheduler.submit(Row::new((), [vec![9; stem], vec![token; own]].concat(), stem + own + 100));
            }
            for pass in 0..12 {
                let runs = scheduler.next_pass().runs;
                let expected: Vec<&[Slot]> = (runs.iter())
                    .flat_map(|run| run.positions().map(|at| &run.slots[(at + 1).saturating_sub(window)..=at]))
                    .collect();
                for plan in [planner.plan(&runs, window), Plan::token_by_token(&runs, window)] {
                    let (mut found, mut parts) = (vec![Vec::new(); expected.len()], vec![Vec::new(); expected.len()]);
                    for tile in &plan.tiles {
                        prop_assert!(tile.queries as usize * query_heads <= 128);
                        for query in &plan.queries[tile.first_query as usize..][..tile.queries as usize] {
                            prop_assert!((tile.earliest..=tile.latest).contains(&query.position));
                            let sees = |at: &u32| *at <= query.position && ((query.position - at) as usize) < window;
                            let slot = |at: u32| (at, plan.slots[(tile.table + at as i32) as usize]);
                            prop_assert!((tile.from..tile.to).any(|at| sees(&at)));
                            found[query.token as usize].extend((tile.from..tile.to).filter(sees).map(slot));
                            parts[query.token as usize].push(query.part);
                        }
                    }
                    for (token, (mut found, mut parts)) in found.into_iter().zip(parts).enumerate() {
                        found.sort_unstable();
                        prop_assert!(found.iter().map(|(_, slot)| slot).eq(expected[token]));
                        let merge = plan.merges.iter().find(|merge| merge.token as usize == token);
                        let own = merge.map_or(-1..0, |own| own.first_part as i32..(own.first_part + own.parts) as i32);
                        parts.sort_unstable();
                        prop_assert_eq!(parts, Vec::from_iter(own));
                    }
                }
                for (index, row) in scheduler.active().iter_mut().enumerate().filter(|(_, row)| row.is_ready()) {
                    row.push((10 + pass * 20 + index) as u32);
                }
            }
        }
    }
}
