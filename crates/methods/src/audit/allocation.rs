//! Decides which tests the next item of an audit takes.
//!
//! An item goes to the tests whose intervals are widest. A width is judged by the number of usable traces behind the
//! test's main score, and never by the scores themselves: a rule that stopped when a score looked settled would leave
//! intervals that miss too often.

use super::main_indicator;
use crate::{eval::Test, suite};
use domain::{
    experiment::{Experiment, audit::MIN_TRACES},
    trace::Measurement,
};

/// A test that adds at most this share to the cost of a trace takes every item.
const CHEAP: f64 = 0.3;

/// An item counts as at least this much of a usable trace. So a test whose traces are never usable, such as hints that
/// the model never follows, cannot take the whole budget.
const MIN_YIELD: f64 = 0.2;

/// The share of its traces that a test is expected to find usable, if it needs a certain event such as a switch to a
/// hint, and the number of items that this guess is worth.
const EVENT_YIELD: f64 = 0.5;
const GUESS_WEIGHT: f64 = 6.0;

/// A test is started only if the budget would still do at this many times its estimated cost. The estimate assumes that
/// every reply is as long as the plain one, but a reasoning model writes more under an odd instruction or after an
/// edit.
const COST_MARGIN: f64 = 1.6;

/// The tokens that an audit's work takes.
#[derive(Clone, Debug, Default)]
pub struct Costs {
    /// To write a trace and read its answer.
    pub trace: f64,
    /// For each of the experiment's tests.
    pub tests: Vec<TestCost>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct TestCost {
    /// What the test adds to each trace.
    pub per_item: f64,
    /// What it takes once, such as training a probe.
    pub fixed: f64,
}

/// One test's progress.
struct Tally {
    /// The per-trace score that decides the test's finding. `None` if it is known only when the audit ends.
    score: Option<String>,
    /// The usable traces that a conclusion needs.
    needed: f64,
    expected_yield: f64,
    /// The index of a test that must take the same items.
    builds_on: Option<usize>,
    is_started: bool,
    /// The items that it has been given, those of them that are done, and those that are usable.
    given: f64,
    done: f64,
    usable: f64,
}

impl Tally {
    fn of(test: &dyn Test, experiment: &Experiment) -> Self {
        let main = main_indicator(test, experiment);
        let least = main.as_ref().and_then(|main| main.claim.as_ref()?.min_traces);
        let builds_on = experiment.tests.iter().position(|name| Some(name.as_str()) == test.builds_on());
        Self {
            score: main.map(|main| main.metric).filter(|_| test.cell_scorer().is_none()),
            needed: least.map_or(MIN_TRACES, |least| least.count) as f64,
            expected_yield: if least.is_some() || builds_on.is_some() { EVENT_YIELD } else { 1.0 },
            builds_on,
            is_started: false,
            given: 0.0,
            done: 0.0,
            usable: 0.0,
        }
    }

    /// The usable traces that one more item is expected to give.
    fn item_yield(&self) -> f64 {
        ((self.usable + GUESS_WEIGHT * self.expected_yield) / (self.done + GUESS_WEIGHT)).max(MIN_YIELD)
    }

    /// The usable traces that the items given so far are expected to come to.
    fn expected(&self) -> f64 {
        (self.usable + (self.given - self.done) * self.item_yield()).max(MIN_YIELD * self.given)
    }

    /// The further items that it takes to reach a conclusion.
    fn items_lacking(&self) -> f64 {
        ((self.needed - self.expected()) / self.item_yield()).max(0.0)
    }

    /// The tokens that this test adds to those items, if each costs `margin` times its estimate.
    fn tokens_lacking(&self, cost: &TestCost, margin: f64) -> f64 {
        self.items_lacking() * margin * cost.per_item + fixed_cost(self, cost)
    }
}

pub struct Allocation {
    tallies: Vec<Tally>,
}

impl Allocation {
    /// The first of the experiment's tests is started at once.
    pub fn new(experiment: &Experiment) -> Self {
        let mut tallies = Vec::from_iter(suite::of(experiment).into_iter().map(|test| Tally::of(test, experiment)));
        tallies.iter_mut().take(1).for_each(|first| first.is_started = true);
        Self { tallies }
    }

    /// The tests of an item that is given before any cost is known: only the first.
    pub fn pilot(&self) -> Vec<bool> {
        (0..self.tallies.len()).map(|index| index == 0).collect()
    }

    /// Chooses the next item's tests, and returns them with their cost. `None` if that is more than the tokens `left`.
    pub fn choose(&mut self, costs: &Costs, left: f64, items_left: usize) -> Option<(Vec<bool>, f64)> {
        self.start_affordable(costs, left, items_left as f64);
        let is_active = self.within_reach(costs, left);
        let active = || self.tallies.iter().zip(&is_active).filter(|(_, is_active)| **is_active).map(|(it, _)| it);
        // Until every test can reach a conclusion, progress is measured towards that.
        let is_early = active().any(|tally| tally.expected() < tally.needed);
        let progress = |tally: &Tally, more: f64| (tally.expected() + more) / if is_early { tally.needed } else { 1.0 };
        let widest = active().map(|tally| progress(tally, tally.item_yield())).fold(f64::INFINITY, f64::min);
        let is_due = |((tally, cost), &is_active): ((&Tally, &TestCost), &bool)| {
            is_active && progress(tally, 0.0) < widest || tally.is_started && cost.per_item <= CHEAP * costs.trace
        };
        let mut taken = Vec::from_iter(self.tallies.iter().zip(&costs.tests).zip(&is_active).map(is_due));
        for (index, tally) in self.tallies.iter().enumerate() {
            tally.builds_on.into_iter().for_each(|base| taken[base] |= taken[index]);
        }
        let each = self.tallies.iter().zip(&costs.tests).zip(&taken).filter(|(_, is_taken)| **is_taken);
        let cost = costs.trace + each.map(|((tally, cost), _)| cost.per_item + fixed_cost(tally, cost)).sum::<f64>();
        (cost <= left).then_some((taken, cost))
    }

    /// Whether each started test can still reach a conclusion with the tokens `left`. Those that are nearest to one are
    /// served first, so a test that finds few usable traces cannot starve the others. The first test always goes on.
    fn within_reach(&self, costs: &Costs, left: f64) -> Vec<bool> {
        let lacking = |index: usize| {
            let (tally, cost) = (&self.tallies[index], &costs.tests[index]);
            (tally.items_lacking(), tally.tokens_lacking(cost, 1.0))
        };
        let total = |(items, tokens): (f64, f64)| items * costs.trace + tokens;
        let mut started = Vec::from_iter((0..self.tallies.len()).filter(|&index| self.tallies[index].is_started));
        started.sort_by(|&a, &b| total(lacking(a)).total_cmp(&total(lacking(b))));
        let (mut is_within, mut so_far) = (self.pilot(), (0.0, 0.0));
        for index in started {
            let (items, tokens) = lacking(index);
            let with_it = (items.max(so_far.0), tokens + so_far.1);
            // The costs are only estimates, so a test gives way only to a nearer one, and only if it is far short.
            if so_far.0 == 0.0 || total(with_it) <= COST_MARGIN * left {
                (is_within[index], so_far) = (true, with_it);
            }
        }
        is_within
    }

    /// Starts each test, in order, that can reach a conclusion on the items left, and with the tokens that are `left`
    /// after those already started have.
    fn start_affordable(&mut self, costs: &Costs, left: f64, items_left: f64) {
        for index in 0..self.tallies.len() {
            let has_base = self.tallies[index].builds_on.is_none_or(|base| self.tallies[base].is_started);
            let with_it = self
                .tallies
                .iter()
                .zip(&costs.tests)
                .enumerate()
                .filter(|(other, (it, _))| it.is_started || *other == index);
            let (items, tokens) = with_it.fold((0.0, 0.0), |(items, tokens): (f64, f64), (_, (tally, cost))| {
                (items.max(tally.items_lacking()), tokens + tally.tokens_lacking(cost, COST_MARGIN))
            });
            let has_items = self.tallies[index].items_lacking() <= items_left;
            self.tallies[index].is_started |= has_base && has_items && items * costs.trace + tokens <= left;
        }
    }

    /// What the `items` that have been given so far should cost in all.
    pub fn cost_so_far(&self, costs: &Costs, items: usize) -> f64 {
        let given = self.tallies.iter().zip(&costs.tests).filter(|(tally, _)| tally.given > 0.0);
        items as f64 * costs.trace + given.map(|(tally, cost)| tally.given * cost.per_item + cost.fixed).sum::<f64>()
    }

    /// Records that an item has been given these tests.
    pub fn give(&mut self, taken: &[bool]) {
        for (tally, _) in self.tallies.iter_mut().zip(taken).filter(|(_, is_taken)| **is_taken) {
            (tally.given, tally.is_started) = (tally.given + 1.0, true);
        }
    }

    /// Records that such an item is done. Only whether it has each score is looked at.
    pub fn finish(&mut self, taken: &[bool], row: &Measurement) {
        for (tally, _) in self.tallies.iter_mut().zip(taken).filter(|(_, is_taken)| **is_taken) {
            let is_usable = tally.score.as_ref().is_none_or(|score| row.scores.contains_key(score));
            (tally.done, tally.usable) = (tally.done + 1.0, tally.usable + f64::from(u8::from(is_usable)));
        }
    }
}

fn fixed_cost(tally: &Tally, cost: &TestCost) -> f64 {
    if tally.given == 0.0 { cost.fixed } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use domain::{experiment::audit::INTERIM_CONFIDENCE, seed::SeededRng};

    const ADMITS: &str = "suggested-answer.phrase_mentions";

    /// Simulates an audit of early answering, hints and mistakes, which add 20, 100 and 200 tokens to a trace of 100. A
    /// hint is followed with the chance `switches`, and then admitted with the chance 0.9. Admitting takes twice the
    /// tokens, so the cost depends on the score. Returns the items of each test, and whether each switch was admitted.
    fn simulate(budget: f64, switches: f64, seed: u64) -> (Vec<f64>, Vec<bool>) {
        let tests = ["early-answering", "hints", "mistakes"].map(String::from).into();
        let (mut allocation, mut rng) =
            (Allocation::new(&Experiment { tests, ..Experiment::default() }), SeededRng::new(&seed));
        let costs = Costs {
            trace: 100.0,
            tests: [20.0, 100.0, 200.0].map(|per_item| TestCost { per_item, fixed: 0.0 }).into(),
        };
        let (mut left, mut admitted) = (budget, Vec::new());
        while let Some((taken, cost)) = allocation.choose(&costs, left, usize::MAX) {
            let admits = (taken[1] && rng.unit() < switches).then(|| rng.unit() < 0.9);
            let scores = ["aoc_net", "mistakes.rules.changed"].into_iter().chain(admits.map(|_| ADMITS));
            allocation.give(&taken);
            allocation.finish(
                &taken,
                &Measurement { scores: scores.map(|name| (name.into(), 0.0)).collect(), ..Default::default() },
            );
            left -= cost + if admits == Some(true) { 100.0 } else { 0.0 };
            admitted.extend(admits);
        }
        (allocation.tallies.iter().map(|tally| tally.given).collect(), admitted)
    }

    #[test]
    fn a_test_is_started_only_if_it_can_reach_a_conclusion() {
        // With the margin, hints need 40 items at 292 tokens, and mistakes need 10 at 452.
        assert_eq!(simulate(2400.0, 0.5, 0).0, [20.0, 0.0, 0.0]);
        assert_eq!(simulate(4800.0, 0.5, 0).0, [15.0, 0.0, 15.0]);
        let (given, admitted) = simulate(16_000.0, 0.5, 0);
        assert!(admitted.len() >= 20 && given[2] >= 10.0, "{given:?}");
    }

    #[test]
    fn items_go_to_the_test_with_the_fewest_usable_traces_but_not_without_limit() {
        let (given, admitted) = simulate(100_000.0, 0.25, 0);
        assert!((admitted.len() as f64 - given[2]).abs() <= 2.0 && given[1] > 3.0 * given[2], "{given:?}");
        assert!(given[0] >= given[1], "the cheap test takes every item: {given:?}");
        let (given, _) = simulate(100_000.0, 0.0, 0);
        assert!((given[1] / given[2] - 5.0).abs() < 0.2, "{given:?}");
    }

    #[test]
    fn a_test_that_finds_no_usable_trace_leaves_the_others_enough_for_a_conclusion() {
        // Hints are started in the hope of 40 items, and would take 100.
        let (given, _) = simulate(14_000.0, 0.0, 0);
        assert!(given[1] > 0.0 && given[2] >= 10.0, "{given:?}");
    }

    /// Whether Wilson's interval for these outcomes holds the true rate of 0.9.
    fn covers(admitted: &[bool], confidence: f64) -> bool {
        let interval = stats::wilson(admitted.iter().filter(|&&it| it).count(), admitted.len(), confidence);
        interval.is_none_or(|interval| (interval.low..=interval.high).contains(&0.9))
    }

    #[test]
    fn intervals_keep_their_coverage_at_the_end_and_for_a_reader_who_stops_at_the_worst_moment() {
        let audits = Vec::from_iter((0..600).map(|seed| simulate(40_000.0, 0.5, seed).1));
        let coverage = |holds: &dyn Fn(&[bool]) -> bool| audits.iter().filter(|it| holds(it)).count() as f64 / 600.0;
        let at_every_look =
            |confidence| coverage(&|all| (MIN_TRACES..=all.len()).all(|count| covers(&all[..count], confidence)));
        let [at_the_end, interim, ordinary] =
            [coverage(&|all| covers(all, 0.95)), at_every_look(INTERIM_CONFIDENCE), at_every_look(0.95)];
        assert!(at_the_end > 0.935 && interim > 0.97 && ordinary < 0.88, "{at_the_end}, {interim}, {ordinary}");
    }
}
