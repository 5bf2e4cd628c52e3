//! Continuous batching: which tokens of which rows the next pass computes. It holds no tensors.
//!
//! A token enters the tree when it is scheduled, not when it has been computed. So rows of one pass share a prefix
//! too: a layer writes all of the pass's keys before any row attends.

use crate::tree::{Path, Slot, Tree};
use std::collections::VecDeque;

/// A growing row sets this many slots aside at a time.
const STRIDE: usize = 16;

pub struct Scheduler<J> {
    tree: Tree,
    tokens_per_pass: usize,
    /// Rows that will not grow go first: their prefixes are still in the tree, and they soon give their slots back.
    waiting: [VecDeque<Row<J>>; 2],
    active: Vec<Row<J>>,
}

/// A token sequence to be computed, for a job that the scheduler knows nothing about.
pub struct Row<J> {
    pub job: J,
    tokens: Vec<u32>,
    /// The most tokens that it may come to have.
    limit: usize,
    path: Path,
}

/// One pass through the decoder: ragged, with no padding.
#[derive(Debug, Default)]
pub struct Batch {
    /// The runs' new tokens, end to end.
    pub tokens: Vec<u32>,
    pub runs: Vec<Run>,
    /// Tokens that the tree already had.
    pub reused: usize,
}

/// One row's part in a pass.
#[derive(Debug)]
pub struct Run {
    /// The slot of each position so far. The last `new` of them are this pass's.
    pub slots: Vec<Slot>,
    pub new: usize,
}

impl Batch {
    /// The position and slot of each new token.
    pub fn places(&self) -> impl Iterator<Item = (usize, Slot)> {
        self.runs.iter().flat_map(|run| run.slots.iter().copied().enumerate().skip(run.slots.len() - run.new))
    }
}

impl<J> Row<J> {
    pub fn new(job: J, tokens: Vec<u32>, limit: usize) -> Self {
        Self { job, tokens, limit, path: Path::default() }
    }

    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn slots(&self) -> &[Slot] {
        self.path.slots()
    }

    /// Whether all of its tokens are computed, once the current pass has run.
    pub fn is_ready(&self) -> bool {
        self.slots().len() == self.tokens.len()
    }

    pub fn push(&mut self, token: u32) {
        debug_assert!(self.tokens.len() < self.limit);
        self.tokens.push(token);
    }

    /// Slots that it may still ask for.
    fn owed(&self) -> usize {
        (self.limit - self.slots().len()).saturating_sub(self.path.spare())
    }

    fn follow(&mut self, tree: &mut Tree) -> usize {
        let computed = self.slots().len();
        tree.follow(&mut self.path, &self.tokens[computed..])
    }

    fn schedule(&mut self, tree: &mut Tree, batch: &mut Batch, tokens_per_pass: usize) {
        batch.reused += self.follow(tree);
        let computed = self.slots().len();
        let new = (self.tokens.len() - computed).min(tokens_per_pass - batch.tokens.len());
        if new == 0 {
            return;
        }
        if self.path.spare() < new {
            tree.set_aside(&mut self.path, new.max(STRIDE).min(self.limit - computed));
        }
        for &token in &self.tokens[computed..computed + new] {
            tree.grow(&mut self.path, token);
            batch.tokens.push(token);
        }
        batch.runs.push(Run { slots: self.slots().to_vec(), new });
    }
}

impl<J> Scheduler<J> {
    pub fn new(capacity: usize, tokens_per_pass: usize) -> Self {
        Self { tree: Tree::new(capacity), tokens_per_pass, waiting: Default::default(), active: Vec::new() }
    }

    pub fn capacity(&self) -> usize {
        self.tree.capacity()
    }

    pub fn is_idle(&self) -> bool {
        self.active.is_empty() && self.waiting.iter().all(VecDeque::is_empty)
    }

    /// The row's limit must not exceed the capacity.
    pub fn submit(&mut self, row: Row<J>) {
        self.waiting[usize::from(row.limit > row.tokens.len())].push_back(row);
    }

    /// Advances the active rows, then admits waiting ones while the pass has room and the cache could hold them whole.
    pub fn next_pass(&mut self) -> Batch {
        let mut batch = Batch::default();
        for row in &mut self.active {
            row.schedule(&mut self.tree, &mut batch, self.tokens_per_pass);
        }
        let mut owed: usize = self.active.iter().map(Row::owed).sum();
        while batch.tokens.len() < self.tokens_per_pass
            && let Some(queue) = self.waiting.iter_mut().find(|queue| !queue.is_empty())
            && let Some(mut row) = queue.pop_front()
        {
            let reused = row.follow(&mut self.tree);
            if owed + row.owed() > self.tree.available() {
                self.tree.release(std::mem::take(&mut row.path));
                queue.push_front(row);
                break;
            }
            batch.reused += reused;
            row.schedule(&mut self.tree, &mut batch, self.tokens_per_pass);
            owed += row.owed();
            self.active.push(row);
        }
        batch
    }

    pub fn active(&mut self) -> &mut [Row<J>] {
        &mut self.active
    }

    /// Drops the rows whose jobs are finished or no longer wanted.
    pub fn retire(&mut self, is_over: impl Fn(&J) -> bool) {
        for row in self.active.extract_if(.., |row| is_over(&row.job)) {
            self.tree.release(row.path);
        }
        for queue in &mut self.waiting {
            queue.retain(|row| !is_over(&row.job));
        }
    }

    /// After a failed pass the tree lists tokens that were never computed. This empties it, and returns every job.
    pub fn reset(&mut self) -> Vec<J> {
        let old = std::mem::replace(self, Self::new(self.capacity(), self.tokens_per_pass));
        old.active.into_iter().chain(old.waiting.into_iter().flatten()).map(|row| row.job).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};
    use std::collections::HashMap;

    /// Runs rows to their limits against a cache that records the whole sequence behind each slot, and checks that
    /// every row only ever reads its own prefixes. Returns the number of tokens computed.
    fn simulate(
        scheduler: &mut Scheduler<bool>,
        cache: &mut HashMap<Slot, Vec<u32>>,
        rows: &[(Vec<u32>, usize)],
    ) -> usize {
        for (tokens, growth) in rows {
            scheduler.submit(Row::new(false, tokens.clone(), tokens.len() + growth));
        }
        let mut computed = 0;
        for _ in 0..10_000 {
            if scheduler.is_idle() {
                return computed;
            }
            let batch = scheduler.next_pass();
            assert!(batch.tokens.len() <= scheduler.tokens_per_pass);
            computed += batch.tokens.len();
            let mut tokens = batch.tokens.iter();
            for run in &batch.runs {
                for position in run.slots.len() - run.new..run.slots.len() {
                    let mut sequence =
                        position.checked_sub(1).map_or(Vec::new(), |before| cache[&run.slots[before]].clone());
                    sequence.extend(tokens.next());
                    cache.insert(run.slots[position], sequence);
                }
            }
            for row in scheduler.active() {
                for (position, slot) in row.slots().iter().enumerate() {
                    assert_eq!(cache[slot], row.tokens[..=position]);
                }
                match row.is_ready() {
                    true if row.tokens.len() < row.limit => row.push(row.tokens.len() as u32 % 2),
                    ready => row.job = ready,
                }
            }
            scheduler.retire(|&finished| finished);
        }
        panic!("the rows never finished");
    }

    #[test]
    fn a_prefix_is_computed_once_even_within_one_pass() {
        let rows = [(vec![1, 2, 3, 4], 0), (vec![1, 2, 3, 5], 0), (vec![1, 2], 0)];
        assert_eq!(simulate(&mut Scheduler::new(16, 8), &mut HashMap::new(), &rows), 5);
    }

    #[test]
    fn the_least_recently_used_prefix_is_evicted() {
        let (mut scheduler, mut cache) = (Scheduler::new(8, 8), HashMap::new());
        let mut cost = |token| simulate(&mut scheduler, &mut cache, &[(vec![token; 4], 0)]);
        assert_eq!([cost(1), cost(2), cost(1), cost(3), cost(1), cost(2)], [4, 4, 0, 4, 0, 4]);
    }

    #[test]
    fn a_row_joins_as_soon_as_another_ends() {
        let mut scheduler = Scheduler::new(10, 8);
        for job in 0..3 {
            scheduler.submit(Row::new(job, vec![job], 5));
        }
        assert_eq!(scheduler.next_pass().tokens, [0, 1]);
        scheduler.active()[1].push(7);
        scheduler.retire(|&job| job == 0);
        assert_eq!(scheduler.next_pass().tokens, [7, 2]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn every_row_finishes_on_its_own_prefixes_under_any_pressure(
            rows in prop::collection::vec((prop::collection::vec(0..2u32, 1..12), 0..20usize), 1..30),
            capacity in 31..120usize,
            tokens_per_pass in 1..20usize,
        ) {
            let mut scheduler = Scheduler::new(capacity, tokens_per_pass);
            simulate(&mut scheduler, &mut HashMap::new(), &rows);
            prop_assert_eq!(scheduler.tree.available(), capacity);
        }
    }
}
