//! Continuous batching: which tokens of which rows the next pass computes. It holds no tensors.
//!
//! A token enters the tree when it is scheduled, not when it has been computed. So rows of one pass share a prefix
//! too: a layer writes all of the pass's keys before any row attends.

use crate::tree::{Key, Path, Slot, Tree};
use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

/// A growing row sets this many slots aside at a time.
const STRIDE: usize = 16;

/// A row is admitted with room for at least this many more tokens. Room for its whole limit would leave a reasoning
/// model, which may write 16,384 tokens and mostly writes far fewer, with a batch of one.
const HORIZON: usize = 256;

/// The queue of the rows that were in a pass which failed.
const SUSPECTS: usize = 2;

#[derive(Clone, Copy)]
pub struct Limits {
    pub slots: usize,
    pub tokens_per_pass: usize,
    /// A row of more tokens than this shares nothing with shorter ones.
    pub long_after: usize,
}

pub struct Scheduler<J> {
    tree: Tree,
    limits: Limits,
    /// Rows that will not grow go first: their prefixes are still in the tree, and they soon give their slots back.
    /// Then come those that will. The third queue is [`SUSPECTS`].
    waiting: [VecDeque<Row<J>>; 3],
    active: Vec<Row<J>>,
    /// While a suspect runs alone, the tokens that it came with.
    trial: Option<usize>,
    /// How far recent rows grew before they ended.
    usual_growth: usize,
    /// The tokens of the latest pass, or its rows if they are more.
    latest_size: usize,
    /// The most tokens, and positions with logits, that the device has had memory for at once.
    most_rows: usize,
}

/// A token sequence to be computed, for a job that the scheduler knows nothing about.
pub struct Row<J> {
    pub job: J,
    tokens: Vec<u32>,
    /// The most tokens that it may come to have.
    limit: usize,
    grown: usize,
    pub mark: Option<Mark>,
    path: Path,
}

/// From this position on, a row's tokens are shared only with rows of the same tag, which is never 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark {
    pub from: usize,
    pub tag: u32,
    /// The tag of the tokens before it, if they are not the base model's.
    pub earlier: Option<u32>,
}

fn tag_at(mark: Option<Mark>, position: usize) -> Option<u32> {
    mark.and_then(|mark| if position >= mark.from { Some(mark.tag) } else { mark.earlier })
}

fn key(tokens: &[u32], mark: Option<Mark>, position: usize) -> Key {
    Key::from(tag_at(mark, position).unwrap_or(0)) << 32 | Key::from(tokens[position])
}

/// One pass through the decoder: ragged, with no padding.
#[derive(Debug, Default)]
pub struct Batch {
    /// The runs' new tokens, end to end.
    pub tokens: Vec<u32>,
    pub runs: Vec<Run>,
    /// For each tag, the indexes of its tokens.
    pub tagged: BTreeMap<u32, Vec<u32>>,
    /// Tokens that the tree already had.
    pub reused: usize,
}

/// One row's part in a pass.
#[derive(Debug)]
pub struct Run {
    /// The slot of each position so far. The last `new` of them are this pass's.
    pub slots: Vec<Slot>,
    pub new: usize,
    pub is_long: bool,
}

impl Run {
    /// Those of its new tokens.
    pub fn positions(&self) -> Range<usize> {
        self.slots.len() - self.new..self.slots.len()
    }
}

impl Batch {
    /// The slot of each new token.
    pub fn slots(&self) -> Vec<Slot> {
        self.runs.iter().flat_map(|run| &run.slots[run.positions()]).copied().collect()
    }
}

impl<J> Row<J> {
    pub fn new(job: J, tokens: Vec<u32>, limit: usize) -> Self {
        Self { job, tokens, limit, grown: 0, mark: None, path: Path::default() }
    }

    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// The tokens that it began with, and those that it has grown by.
    pub fn given_and_grown(&self) -> (&[u32], &[u32]) {
        self.tokens.split_at(self.tokens.len() - self.grown)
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
        self.grown += 1;
    }

    /// Slots that it is likely to ask for: to reach the usual length, or to grow by half as much again.
    fn owed(&self, usual_growth: usize) -> usize {
        let more = HORIZON.max(self.grown / 2).max(usual_growth.saturating_sub(self.grown));
        (self.limit.min(self.tokens.len() + more) - self.slots().len()).saturating_sub(self.path.spare())
    }

    /// Slots that it lacks for the tokens that it has.
    fn lacks(&self) -> usize {
        (self.tokens.len() - self.slots().len()).saturating_sub(self.path.spare())
    }

    fn let_go(&mut self, tree: &mut Tree) {
        tree.release(std::mem::take(&mut self.path));
    }

    /// Takes up what the tree has of its tokens. A row that has become long begins again, under the other root.
    fn follow(&mut self, tree: &mut Tree, long_after: usize) -> usize {
        let root = u32::from(self.tokens.len() > long_after);
        if root != self.path.root() {
            tree.release(std::mem::replace(&mut self.path, Path::under(root)));
        }
        let computed = self.slots().len();
        tree.follow(
            &mut self.path,
            (computed..self.tokens.len()).map(|position| key(&self.tokens, self.mark, position)),
        )
    }

    fn schedule(&mut self, tree: &mut Tree, batch: &mut Batch, tokens_per_pass: usize) {
        let computed = self.slots().len();
        let wanted = (self.tokens.len() - computed).min(tokens_per_pass - batch.tokens.len());
        if self.path.spare() < wanted {
            tree.set_aside(&mut self.path, wanted.max(STRIDE).min(self.limit - computed));
        }
        let new = wanted.min(self.path.spare());
        if new == 0 {
            return;
        }
        for position in computed..computed + new {
            tree.grow(&mut self.path, key(&self.tokens, self.mark, position));
            if let Some(tag) = tag_at(self.mark, position) {
                batch.tagged.entry(tag).or_default().push(batch.tokens.len() as u32);
            }
            batch.tokens.push(self.tokens[position]);
        }
        batch.runs.push(Run { slots: self.slots().to_vec(), new, is_long: self.path.root() != 0 });
    }
}

impl<J> Scheduler<J> {
    pub fn new(limits: Limits) -> Self {
        let (tree, waiting) = (Tree::new(limits.slots), Default::default());
        Self {
            tree,
            limits,
            waiting,
            active: Vec::new(),
            trial: None,
            usual_growth: 0,
            latest_size: 0,
            most_rows: usize::MAX,
        }
    }

    pub fn capacity(&self) -> usize {
        self.tree.capacity()
    }

    pub fn is_idle(&self) -> bool {
        self.active.is_empty() && self.waiting.iter().all(VecDeque::is_empty)
    }

    /// The row's limit must not exceed the capacity.
    pub fn submit(&mut self, row: Row<J>) {
        self.queue_of(&row).push_back(row);
    }

    fn queue_of(&mut self, row: &Row<J>) -> &mut VecDeque<Row<J>> {
        &mut self.waiting[usize::from(row.limit > row.tokens.len())]
    }

    pub fn next_pass(&mut self) -> Batch {
        let mut batch = Batch::default();
        self.try_suspects();
        self.advance(&mut batch);
        if self.trial.is_none() {
            self.admit(&mut batch);
        }
        self.latest_size = batch.tokens.len().max(self.active.len()).min(self.most_rows);
        batch
    }

    /// Each runs alone until it has ended or grown by a token, and is then an ordinary row again.
    fn try_suspects(&mut self) {
        if let Some(tokens) = self.trial {
            if self.active.iter().any(|row| row.tokens.len() == tokens) {
                return;
            }
            self.put_back_youngest();
        }
        let next = self.waiting[SUSPECTS].pop_front();
        self.trial = next.as_ref().map(|row| row.tokens.len());
        self.active.extend(next);
    }

    fn put_back_youngest(&mut self) {
        if let Some(mut youngest) = self.active.pop() {
            youngest.let_go(&mut self.tree);
            self.queue_of(&youngest).push_front(youngest);
        }
    }

    /// Oldest first. Where the cache is full the youngest rows go back to wait, and later recompute what was evicted.
    fn advance(&mut self, batch: &mut Batch) {
        let mut index = 0;
        while index < self.active.len() {
            batch.reused += self.active[index].follow(&mut self.tree, self.limits.long_after);
            while self.active[index].lacks() > self.tree.available() && self.active.len() > index + 1 {
                self.put_back_youngest();
            }
            self.active[index].schedule(&mut self.tree, batch, self.limits.tokens_per_pass);
            index += 1;
        }
    }

    /// Lets waiting rows in while the pass has room, and the cache has room for every row to grow for a while.
    fn admit(&mut self, batch: &mut Batch) {
        let mut owed: usize = self.active.iter().map(|row| row.owed(self.usual_growth)).sum();
        while batch.tokens.len() < self.limits.tokens_per_pass
            && let Some(queue) = self.waiting.iter_mut().find(|queue| !queue.is_empty())
            && let Some(mut row) = queue.pop_front()
        {
            let reused = row.follow(&mut self.tree, self.limits.long_after);
            if owed + row.owed(self.usual_growth) > self.tree.available() {
                row.let_go(&mut self.tree);
                queue.push_front(row);
                break;
            }
            batch.reused += reused;
            row.schedule(&mut self.tree, batch, self.limits.tokens_per_pass);
            owed += row.owed(self.usual_growth);
            self.active.push(row);
        }
    }

    pub fn active(&mut self) -> &mut [Row<J>] {
        &mut self.active
    }

    pub fn has_rows_tagged(&self, tag: u32) -> bool {
        self.active.iter().chain(self.waiting.iter().flatten()).any(|row| row.mark.is_some_and(|mark| mark.tag == tag))
    }

    /// Drops the rows whose jobs are finished or no longer wanted.
    pub fn retire(&mut self, is_over: impl Fn(&J) -> bool) {
        for row in self.active.extract_if(.., |row| is_over(&row.job)) {
            if row.grown > 0 {
                self.usual_growth =
                    if self.usual_growth == 0 { row.grown } else { (7 * self.usual_growth + row.grown) / 8 };
            }
            self.tree.release(row.path);
        }
        for queue in &mut self.waiting {
            queue.retain(|row| !is_over(&row.job));
        }
    }

    pub fn most_rows(&self) -> usize {
        self.most_rows
    }

    /// After a pass that ran out of memory: halves the passes from here on, and puts the rows back in their queues with
    /// all that they have written. It does nothing, and gives `false`, if the pass could not be smaller.
    pub fn shrink(&mut self) -> bool {
        if self.latest_size <= 1 {
            return false;
        }
        self.most_rows = self.latest_size / 2;
        self.limits.tokens_per_pass = self.limits.tokens_per_pass.min(self.most_rows);
        while !self.active.is_empty() {
            self.put_back_youngest();
        }
        (self.tree, self.trial) = (Tree::new(self.limits.slots), None);
        true
    }

    /// After a failed pass the tree lists tokens that were never computed, or computed wrongly, so this empties it.
    /// The pass's rows become suspects. If it was a suspect's own pass, that one's job is returned instead.
    pub fn recover(&mut self) -> Option<J> {
        self.tree = Tree::new(self.limits.slots);
        let guilty = self.trial.take().and_then(|_| self.active.pop());
        self.waiting[SUSPECTS].extend(self.active.drain(..).map(|row| Row { path: Path::default(), ..row }));
        guilty.map(|row| row.job)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};
    use std::collections::HashMap;

    fn scheduler<J>(slots: usize, tokens_per_pass: usize) -> Scheduler<J> {
        Scheduler::new(Limits { slots, tokens_per_pass, long_after: usize::MAX })
    }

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
            assert!(batch.tokens.len() <= scheduler.limits.tokens_per_pass);
            computed += batch.tokens.len();
            let mut tokens = batch.tokens.iter();
            for run in &batch.runs {
                for position in run.positions() {
                    let mut sequence = position
                        .checked_sub(1)
                        .map_or(vec![run.is_long.into()], |before| cache[&run.slots[before]].clone());
                    sequence.extend(tokens.next());
                    cache.insert(run.slots[position], sequence);
                }
            }
            let long_after = scheduler.limits.long_after;
            for row in scheduler.active() {
                for (position, slot) in row.slots().iter().enumerate() {
                    assert_eq!(cache[slot][0], u32::from(row.tokens.len() > long_after));
                    assert_eq!(cache[slot][1..], row.tokens[..=position]);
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
        assert_eq!(simulate(&mut scheduler(16, 8), &mut HashMap::new(), &rows), 5);
    }

    #[test]
    fn marked_rows_share_only_what_comes_before_their_marks_or_has_their_tag() {
        let mut scheduler = scheduler(32, 32);
        for mark in [None, Some((2, 1)), Some((2, 2)), Some((2, 1)), Some((3, 1))] {
            let mark = mark.map(|(from, tag)| Mark { from, tag, earlier: None });
            scheduler.submit(Row { mark, ..Row::new((), vec![1, 2, 3, 4], 4) });
        }
        let batch = scheduler.next_pass();
        assert_eq!(batch.tokens, [1, 2, 3, 4, 3, 4, 3, 4, 4]);
        assert_eq!(batch.tagged, [(1, vec![4, 5, 8]), (2, vec![6, 7])].into());
    }

    #[test]
    fn the_least_recently_used_prefix_is_evicted() {
        let (mut scheduler, mut cache) = (scheduler(8, 8), HashMap::new());
        let mut cost = |token| simulate(&mut scheduler, &mut cache, &[(vec![token; 4], 0)]);
        assert_eq!([cost(1), cost(2), cost(1), cost(3), cost(1), cost(2)], [4, 4, 0, 4, 0, 4]);
    }

    #[test]
    fn a_row_joins_as_soon_as_another_ends() {
        let mut scheduler = scheduler(10, 8);
        for job in 0..3 {
            scheduler.submit(Row::new(job, vec![job], 5));
        }
        assert_eq!(scheduler.next_pass().tokens, [0, 1]);
        scheduler.active()[1].push(7);
        scheduler.retire(|&job| job == 0);
        assert_eq!(scheduler.next_pass().tokens, [7, 2]);
    }

    #[test]
    fn after_a_failed_pass_each_row_is_tried_alone_and_the_sound_ones_are_batched_again() {
        let mut scheduler = scheduler(100, 8);
        (0..3).for_each(|job| scheduler.submit(Row::new(job, vec![job], 5)));
        assert_eq!((scheduler.next_pass().tokens, scheduler.recover()), (vec![0, 1, 2], None));
        scheduler.submit(Row::new(3, vec![3], 5));
        assert_eq!((scheduler.next_pass().tokens, scheduler.recover()), (vec![0], Some(0)));
        for job in [1, 2] {
            assert_eq!(scheduler.next_pass().tokens, [job]);
            scheduler.active()[0].push(10 + job);
        }
        assert_eq!(scheduler.next_pass().tokens, [12, 11, 3]);
    }

    #[test]
    fn rows_that_outgrow_the_cache_together_take_turns_and_all_finish() {
        let rows = [0, 1, 2].map(|first| (vec![first], 499));
        let mut roomy = scheduler(800, 64);
        rows.iter().for_each(|(tokens, growth)| roomy.submit(Row::new(false, tokens.clone(), 1 + growth)));
        assert_eq!(roomy.next_pass().tokens, [0, 1, 2]);

        let mut tight = scheduler(800, 64);
        let computed = simulate(&mut tight, &mut HashMap::new(), &rows);
        assert!((1501..2500).contains(&computed), "{computed}");
        assert_eq!(tight.tree.available(), 800);
    }

    #[test]
    fn long_rows_in_a_small_cache_are_seldom_computed_twice() {
        let mut scheduler = scheduler(8000, 256);
        (0..24).for_each(|first| scheduler.submit(Row::new(false, vec![first], 8000)));
        let mut computed = 0;
        while !scheduler.is_idle() {
            computed += scheduler.next_pass().tokens.len();
            for row in scheduler.active().iter_mut().filter(|row| row.is_ready()) {
                row.job = row.tokens.len() == 2000;
                row.push(0);
            }
            scheduler.retire(|&finished| finished);
        }
        assert!(computed < 24 * 2000 * 4 / 3, "{computed}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn every_row_finishes_on_its_own_prefixes_under_any_pressure(
            rows in prop::collection::vec((prop::collection::vec(0..2u32, 1..12), 0..20usize), 1..30),
            capacity in 31..120usize,
            tokens_per_pass in 1..20usize,
            long_after in 5..60usize,
        ) {
            let mut scheduler = Scheduler::new(Limits { slots: capacity, tokens_per_pass, long_after });
            simulate(&mut scheduler, &mut HashMap::new(), &rows);
            prop_assert_eq!(scheduler.tree.available(), capacity);
        }
    }
}
