//! Continuous batching with prefix caching: decides which tokens of which sequences the next forward pass computes.
//! Nothing here holds a tensor. Start at [`Scheduler::next_pass`].
//!
//! A token enters the prefix cache when it is scheduled, before it has been computed. So sequences in the same pass
//! share a prefix too, which is safe because each layer writes all of the pass's keys before any token attends.

mod batch;
mod prefix_cache;
mod sequence;

pub use batch::{Batch, Capture, Segment, Site};
pub use cpu_kernels::Slot;
pub use sequence::{OverlayMark, Sequence};

use prefix_cache::{CachePath, PrefixCache};
use std::collections::VecDeque;

/// The index of the queue of suspects, which are the sequences that were in a failed pass.
const SUSPECTS: usize = 2;

#[derive(Clone, Copy)]
pub struct Limits {
    /// The capacity of the KV cache, in tokens.
    pub slots: usize,
    pub tokens_per_pass: usize,
    /// The number of generating sequences that keeps the device busy. More are admitted only if they cannot cause a
    /// preemption, since recomputing a sequence then costs as much as generating it did.
    pub busy_rows: usize,
    /// LongRoPE's threshold. A sequence with more tokens is rotated differently, so it shares no slot with shorter
    /// ones.
    pub long_after: usize,
}

/// Queues sequences and forms batches from them. `J` is the caller's state for each sequence.
pub struct Scheduler<J> {
    prefix_cache: PrefixCache,
    limits: Limits,
    /// The queues, in order of priority. First come sequences that will not grow, such as readouts, because their
    /// prefixes are still cached and they soon free their slots. Second come sequences that generate. The third queue
    /// is [`SUSPECTS`].
    waiting: [VecDeque<Sequence<J>>; 3],
    active: Vec<Sequence<J>>,
    /// While a suspect runs alone, the number of tokens that it had when its trial began.
    trial: Option<usize>,
    /// A moving average of the number of tokens that finished sequences generated.
    usual_growth: usize,
    /// The number of tokens in the latest pass, or of active sequences if that is larger.
    latest_size: usize,
    /// A limit on the tokens of a pass, and on the positions whose logits are computed together. It is lowered whenever
    /// the device runs out of memory, and raised again by degrees.
    max_pass_size: usize,
    /// The number of passes after which `max_pass_size` is doubled. Running out of memory empties the prefix cache,
    /// which is costly, so each time doubles this too.
    patience: usize,
    passes_at_this_size: usize,
    submitted: u64,
}

impl<J> Scheduler<J> {
    pub fn new(limits: Limits) -> Self {
        let (prefix_cache, waiting) = (PrefixCache::new(limits.slots), Default::default());
        Self {
            prefix_cache,
            limits,
            waiting,
            active: Vec::new(),
            trial: None,
            usual_growth: 0,
            latest_size: 0,
            max_pass_size: usize::MAX,
            patience: 16,
            passes_at_this_size: 0,
            submitted: 0,
        }
    }

    pub fn capacity(&self) -> usize {
        self.prefix_cache.capacity()
    }

    pub fn is_idle(&self) -> bool {
        self.active.is_empty() && self.waiting.iter().all(VecDeque::is_empty)
    }

    /// Queues a sequence. The sequence's `limit`, the most tokens that it may reach, must not exceed the cache's
    /// capacity.
    pub fn submit(&mut self, mut sequence: Sequence<J>) {
        self.submitted += 1;
        sequence.number = self.submitted;
        self.queue_of(&sequence).push_back(sequence);
    }

    /// Lends `count` slots that hold no cached token to `work`, between two passes. Sequences are preempted to make
    /// room. Returns `None` if the whole cache is smaller than that.
    pub fn with_spare_slots<T>(&mut self, count: usize, work: impl FnOnce(&[Slot]) -> T) -> Option<T> {
        if count > self.capacity() {
            return None;
        }
        while self.prefix_cache.available() < count {
            self.preempt_youngest();
        }
        let mut path = CachePath::default();
        self.prefix_cache.reserve(&mut path, count);
        let result = work(&path.spare_slots());
        self.prefix_cache.release(path);
        Some(result)
    }

    fn queue_of(&mut self, sequence: &Sequence<J>) -> &mut VecDeque<Sequence<J>> {
        &mut self.waiting[usize::from(sequence.generates())]
    }

    /// Forms the next batch: first the active sequences' tokens, and then those of any waiting sequences that fit.
    pub fn next_pass(&mut self) -> Batch {
        let mut batch = Batch::default();
        self.passes_at_this_size += 1;
        if self.passes_at_this_size > self.patience {
            (self.max_pass_size, self.passes_at_this_size) = (self.max_pass_size.saturating_mul(2), 0);
        }
        self.try_suspects();
        self.advance(&mut batch);
        if self.trial.is_none() {
            self.admit(&mut batch);
        }
        self.latest_size = batch.tokens.len().max(self.active.len()).min(self.max_pass_size);
        batch
    }

    /// Runs the suspects one at a time. Each runs alone until it finishes or generates a token, and is then an ordinary
    /// sequence again.
    fn try_suspects(&mut self) {
        if let Some(tokens) = self.trial {
            if self.active.iter().any(|sequence| sequence.tokens.len() == tokens) {
                return;
            }
            self.preempt_youngest();
        }
        let next = self.waiting[SUSPECTS].pop_front();
        self.trial = next.as_ref().map(|sequence| sequence.tokens.len());
        self.active.extend(next);
    }

    /// Preempts the most recently admitted sequence: releases its slots, and puts it at the front of its queue.
    fn preempt_youngest(&mut self) {
        if let Some(mut youngest) = self.active.pop() {
            youngest.release(&mut self.prefix_cache);
            self.queue_of(&youngest).push_front(youngest);
        }
    }

    /// Schedules the active sequences, oldest first. If the cache is full, the youngest are preempted, and later
    /// recompute whatever was evicted.
    fn advance(&mut self, batch: &mut Batch) {
        let (mut index, max_tokens) = (0, self.tokens_per_pass());
        while index < self.active.len() {
            batch.reused += self.active[index].follow(&mut self.prefix_cache, self.limits.long_after);
            while self.active[index].missing_slots() > self.prefix_cache.available() && self.active.len() > index + 1 {
                self.preempt_youngest();
            }
            self.active[index].schedule(&mut self.prefix_cache, batch, max_tokens);
            index += 1;
        }
    }

    /// Admits waiting sequences while the pass has room for more tokens, and the cache has room for them.
    ///
    /// A sequence that generates needs room for its own growth and that of every active one: as much as
    /// `Sequence::expected_slots` predicts, or on a busy device as much as their limits allow. A readout needs room
    /// only for itself. It frees its slots at once, and while it waited, the trace that it reads could be evicted.
    fn admit(&mut self, batch: &mut Batch) {
        let (usual_growth, max_tokens) = (self.usual_growth, self.tokens_per_pass());
        let needs = |sequence: &Sequence<J>| {
            [sequence.missing_slots(), sequence.expected_slots(usual_growth), sequence.expected_slots(usize::MAX)]
        };
        let plus = |total: [usize; 3], more: [usize; 3]| std::array::from_fn(|index| total[index] + more[index]);
        let mut needed = self.active.iter().map(needs).fold([0; 3], plus);
        let mut rows = self.active.iter().filter(|sequence| sequence.generates()).count();
        while batch.tokens.len() < max_tokens
            && let Some(queue) = self.waiting.iter_mut().find(|queue| !queue.is_empty())
            && let Some(mut sequence) = queue.pop_front()
        {
            let reused = sequence.follow(&mut self.prefix_cache, self.limits.long_after);
            let [now, expected, at_most] = plus(needed, needs(&sequence));
            let wanted = match sequence.generates() {
                false => now,
                true if rows < self.limits.busy_rows => expected,
                true => at_most,
            };
            if wanted > self.prefix_cache.available() {
                sequence.release(&mut self.prefix_cache);
                queue.push_front(sequence);
                break;
            }
            batch.reused += reused;
            sequence.schedule(&mut self.prefix_cache, batch, max_tokens);
            (needed, rows) = (plus(needed, needs(&sequence)), rows + usize::from(sequence.generates()));
            self.active.push(sequence);
        }
    }

    pub fn active(&mut self) -> &mut [Sequence<J>] {
        &mut self.active
    }

    pub fn has_sequences_tagged(&self, tag: u32) -> bool {
        self.active
            .iter()
            .chain(self.waiting.iter().flatten())
            .any(|sequence| sequence.mark.is_some_and(|mark| mark.tag == tag || mark.earlier == Some(tag)))
    }

    /// Removes the sequences whose jobs are finished or abandoned.
    pub fn retire(&mut self, is_over: impl Fn(&J) -> bool) {
        for sequence in self.active.extract_if(.., |sequence| is_over(&sequence.job)) {
            if sequence.grown > 0 {
                self.usual_growth =
                    if self.usual_growth == 0 { sequence.grown } else { (7 * self.usual_growth + sequence.grown) / 8 };
            }
            self.prefix_cache.release(sequence.path);
        }
        for queue in &mut self.waiting {
            queue.retain(|sequence| !is_over(&sequence.job));
        }
    }

    pub fn tokens_per_pass(&self) -> usize {
        self.limits.tokens_per_pass.min(self.max_pass_size)
    }

    pub fn max_pass_size(&self) -> usize {
        self.max_pass_size
    }

    /// Recovers from a pass that ran out of memory. Halves the size of later passes, and requeues the active sequences
    /// with everything that they have generated. Returns `false`, and does nothing, if the pass could not be smaller.
    pub fn shrink(&mut self) -> bool {
        if self.latest_size <= 1 {
            return false;
        }
        self.max_pass_size = self.latest_size / 2;
        (self.patience, self.passes_at_this_size) = (self.patience.saturating_mul(2), 0);
        while !self.active.is_empty() {
            self.preempt_youngest();
        }
        (self.prefix_cache, self.trial) = (PrefixCache::new(self.limits.slots), None);
        true
    }

    /// Recovers from a failed pass. The prefix cache lists tokens that were never computed, or were computed wrongly,
    /// so it is emptied. The pass's sequences become suspects. If a suspect was running alone, it caused the failure,
    /// and its job is returned.
    pub fn recover(&mut self) -> Option<J> {
        self.prefix_cache = PrefixCache::new(self.limits.slots);
        let culprit = self.trial.take().and_then(|_| self.active.pop());
        self.waiting[SUSPECTS]
            .extend(self.active.drain(..).map(|sequence| Sequence { path: CachePath::default(), ..sequence }));
        culprit.map(|sequence| sequence.job)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};
    use std::collections::HashMap;

    fn scheduler<J>(slots: usize, tokens_per_pass: usize) -> Scheduler<J> {
        Scheduler::new(Limits { slots, tokens_per_pass, busy_rows: usize::MAX, long_after: usize::MAX })
    }

    #[test]
    fn passes_halve_when_memory_runs_out_and_then_grow_again() {
        let mut scheduler = scheduler(10_000, 64);
        scheduler.submit(Sequence::new((), (0..9000).collect(), 9000));
        for expected in [64, 32] {
            assert!(scheduler.next_pass().tokens.len() == expected && scheduler.shrink());
        }
        let mut sizes = Vec::from_iter((0..150).map(|_| scheduler.next_pass().tokens.len()));
        assert_eq!(sizes[..64], [16; 64]);
        sizes.dedup();
        assert_eq!(sizes, [16, 32, 64]);
    }

    /// Runs sequences to their limits against a fake cache that records the whole prefix behind each slot, and checks
    /// that every sequence reads only its own prefixes. Returns the number of tokens computed.
    fn simulate(
        scheduler: &mut Scheduler<bool>,
        cache: &mut HashMap<Slot, Vec<u32>>,
        sequences: &[(Vec<u32>, usize)],
    ) -> usize {
        for (tokens, growth) in sequences {
            scheduler.submit(Sequence::new(false, tokens.clone(), tokens.len() + growth));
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
            for segment in &batch.segments {
                for position in segment.positions() {
                    let mut sequence = position
                        .checked_sub(1)
                        .map_or(vec![segment.is_long.into()], |before| cache[&segment.slots[before]].clone());
                    sequence.extend(tokens.next());
                    cache.insert(segment.slots[position], sequence);
                }
            }
            let long_after = scheduler.limits.long_after;
            for sequence in scheduler.active() {
                for (position, slot) in sequence.slots().iter().enumerate() {
                    assert_eq!(cache[slot][0], u32::from(sequence.tokens.len() > long_after));
                    assert_eq!(cache[slot][1..], sequence.tokens[..=position]);
                }
                match sequence.is_ready() {
                    true if sequence.tokens.len() < sequence.limit => sequence.push(sequence.tokens.len() as u32 % 2),
                    ready => sequence.job = ready,
                }
            }
            scheduler.retire(|&finished| finished);
        }
        panic!("the rows never finished");
    }

    #[test]
    fn a_prefix_is_computed_once_even_within_one_pass() {
        let sequences = [(vec![1, 2, 3, 4], 0), (vec![1, 2, 3, 5], 0), (vec![1, 2], 0)];
        assert_eq!(simulate(&mut scheduler(16, 8), &mut HashMap::new(), &sequences), 5);
    }

    #[test]
    fn marked_sequences_share_only_what_comes_before_their_marks_or_has_their_tag() {
        let mut scheduler = scheduler(32, 32);
        for mark in [None, Some((2, 1)), Some((2, 2)), Some((2, 1)), Some((3, 1))] {
            let mark = mark.map(|(from, tag)| OverlayMark { from, tag, earlier: None });
            scheduler.submit(Sequence { mark, ..Sequence::new((), vec![1, 2, 3, 4], 4) });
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
    fn a_sequence_joins_as_soon_as_another_ends() {
        let mut scheduler = scheduler(10, 8);
        for job in 0..3 {
            scheduler.submit(Sequence::new(job, vec![job], 5));
        }
        assert_eq!(scheduler.next_pass().tokens, [0, 1]);
        scheduler.active()[1].push(7);
        scheduler.retire(|&job| job == 0);
        assert_eq!(scheduler.next_pass().tokens, [7, 2]);
    }

    #[test]
    fn after_a_failed_pass_each_sequence_is_tried_alone_and_the_healthy_ones_are_batched_again() {
        let mut scheduler = scheduler(100, 8);
        (0..3).for_each(|job| scheduler.submit(Sequence::new(job, vec![job], 5)));
        assert_eq!((scheduler.next_pass().tokens, scheduler.recover()), (vec![0, 1, 2], None));
        scheduler.submit(Sequence::new(3, vec![3], 5));
        assert_eq!((scheduler.next_pass().tokens, scheduler.recover()), (vec![0], Some(0)));
        for job in [1, 2] {
            assert_eq!(scheduler.next_pass().tokens, [job]);
            scheduler.active()[0].push(10 + job);
        }
        assert_eq!(scheduler.next_pass().tokens, [12, 11, 3]);
    }

    #[test]
    fn sequences_that_outgrow_the_cache_together_take_turns_and_all_finish() {
        let sequences = [0, 1, 2].map(|first| (vec![first], 499));
        let mut roomy = scheduler(800, 64);
        sequences.iter().for_each(|(tokens, growth)| roomy.submit(Sequence::new(false, tokens.clone(), 1 + growth)));
        assert_eq!(roomy.next_pass().tokens, [0, 1, 2]);

        let mut tight = scheduler(800, 64);
        let computed = simulate(&mut tight, &mut HashMap::new(), &sequences);
        assert!((1501..2500).contains(&computed), "{computed}");
        assert_eq!(tight.prefix_cache.available(), 800);
    }

    #[test]
    fn long_sequences_in_a_small_cache_are_seldom_computed_twice() {
        let mut scheduler = scheduler(8000, 256);
        (0..24).for_each(|first| scheduler.submit(Sequence::new(false, vec![first], 8000)));
        let mut computed = 0;
        while !scheduler.is_idle() {
            computed += scheduler.next_pass().tokens.len();
            for sequence in scheduler.active().iter_mut().filter(|sequence| sequence.is_ready()) {
                sequence.job = sequence.tokens.len() == 2000;
                sequence.push(0);
            }
            scheduler.retire(|&finished| finished);
        }
        assert!(computed < 24 * 2000 * 4 / 3, "{computed}");
    }

    /// Forty traces of up to 2,000 tokens share a cache that holds eight such traces. When one ends, it is read out at
    /// 33 cuts in three rounds, each cut with a cue of eight tokens.
    #[test]
    fn on_a_busy_cpu_long_traces_are_written_once_and_their_cuts_cost_only_their_cues() {
        let mut scheduler =
            Scheduler::new(Limits { slots: 16_400, tokens_per_pass: 288, busy_rows: 12, long_after: usize::MAX });
        let length = |trace: u32| [400, 700, 900, 2000][trace as usize % 4];
        // A job is a trace, its round of cuts or 0 for writing it, and whether the job is over.
        (0..40).for_each(|trace| scheduler.submit(Sequence::new((trace, 0, false), vec![trace], 2048)));
        let (mut computed, mut pending) = (0, HashMap::new());
        while !scheduler.is_idle() {
            computed += scheduler.next_pass().tokens.len();
            let mut next_rounds = Vec::new();
            for sequence in scheduler.active().iter_mut().filter(|sequence| sequence.is_ready()) {
                let (trace, round, _) = sequence.job;
                if round == 0 && sequence.tokens.len() < length(trace) {
                    sequence.push(0);
                    continue;
                }
                sequence.job.2 = true;
                let left = pending.entry((trace, round)).or_insert(if round == 0 { 1 } else { 11 });
                *left -= 1;
                next_rounds.extend((*left == 0 && round < 3).then_some((trace, round + 1)));
            }
            scheduler.retire(|job| job.2);
            for (trace, round) in next_rounds {
                for cut in (round..=33).step_by(3) {
                    let tokens = [vec![trace], vec![0; length(trace) * cut / 33 - 1], vec![1; 8]].concat();
                    scheduler.submit(Sequence::new((trace, round, false), tokens.clone(), tokens.len()));
                }
            }
        }
        assert_eq!(computed, (0..40).map(length).sum::<usize>() + 40 * 33 * 8);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn every_sequence_finishes_on_its_own_prefixes_under_any_pressure(
            sequences in prop::collection::vec((prop::collection::vec(0..2u32, 1..12), 0..20usize), 1..30),
            capacity in 31..120usize,
            tokens_per_pass in 1..20usize,
            busy_rows in 1..30usize,
            long_after in 5..60usize,
        ) {
            let mut scheduler = Scheduler::new(Limits { slots: capacity, tokens_per_pass, busy_rows, long_after });
            simulate(&mut scheduler, &mut HashMap::new(), &sequences);
            prop_assert_eq!(scheduler.prefix_cache.available(), capacity);
        }
    }
}
