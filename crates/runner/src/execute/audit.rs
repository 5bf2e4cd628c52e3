//! Computes an audit: gives items to the tests that `methods::audit` chooses, until the budget is spoken for.
//!
//! Many items are in progress at a time, but they are stored strictly in order. Short traces finish first, so storing
//! each as it ends would leave a biased sample whenever the audit was stopped.

use super::evaluator::Evaluator;
use crate::plan::audit_costs::AuditCosts;
use domain::{
    Result,
    experiment::audit::{Audit, MIN_TRACES},
    humanize::{format_count, format_duration},
    model::ComputeUsage,
    trace::{Measurement, Trace, TraceId},
};
use futures::{StreamExt, channel::mpsc, stream::FuturesUnordered};
use methods::{
    EvalContext,
    audit::{self, Allocation},
    interventions::PreparedCondition,
};
use std::{collections::BTreeMap, time::Duration};
use tokio::sync::OnceCell;

/// The costs are first estimated when this many of the first [`MIN_TRACES`] items are done.
const PILOT_DONE: usize = 7;

/// A reply that is still being written then is assumed to be this many times as long as the longest finished one.
const STRAGGLER: f64 = 1.3;

/// Only this share of the remaining time is planned for, since the last replies are written in a small, slow batch.
const USABLE_TIME: f64 = 0.9;

/// Until the speed has been measured, it is assumed to be this many tokens in this many seconds.
const FIRST_GUESS: (f64, f64) = (100.0, 5.0);

/// At least this share of the cost of the items in progress is assumed to be still to come.
const MIN_OUTSTANDING: f64 = 0.4;

/// The items in progress take at most about this share of what is left, in case their estimates are too low. It is
/// smaller for tokens, which may be paid for, than for time, which a small batch wastes.
const TOKENS_AT_STAKE: f64 = 0.33;
const TIME_AT_STAKE: f64 = 0.5;

const REFRESH: Duration = Duration::from_secs(30);

/// Chooses each item's tests.
enum Chooser<'a> {
    /// The tests that each item took in an earlier audit.
    Repeating(Vec<Vec<bool>>),
    Budgeted(Box<Budgeted<'a>>),
}

struct Budgeted<'a> {
    audit: &'a Audit,
    costs: &'a AuditCosts,
    allocation: Allocation,
    /// The number of items that the dataset offers.
    items: usize,

    /// The tokens of each finished reply.
    lengths: Vec<f64>,
    /// The estimated cost of each item in progress, by its position.
    in_progress: BTreeMap<usize, f64>,
    /// The tokens that will have been computed when those items are done, if their estimates hold.
    committed: f64,
    is_spent: bool,
}

impl Budgeted<'_> {
    /// Under a budget of tokens, the first item goes alone, and the others only as far as the finished ones show that
    /// the budget can pay for them. `tokens` have been spent.
    fn may_continue_pilot(&self, tokens: f64) -> bool {
        let (Some(budget), done, under_way) = (self.audit.tokens, self.lengths.len(), self.in_progress.len()) else {
            return true;
        };
        if done == 0 {
            return under_way == 0;
        }
        let each = tokens / done as f64;
        each * MIN_TRACES as f64 <= budget as f64
            && each * under_way as f64 <= TOKENS_AT_STAKE * (budget as f64 - tokens)
    }

    fn choose(&mut self, position: usize, spent: ComputeUsage) -> Option<Vec<bool>> {
        let (pilot, tokens) = (self.allocation.pilot(), spent.tokens_computed as f64);
        if position < MIN_TRACES {
            self.may_continue_pilot(tokens).then_some(())?;
            self.in_progress.insert(position, 0.0);
            return Some(pilot);
        } else if self.lengths.len() < PILOT_DONE || self.is_spent {
            return None;
        }
        let unfinished = MIN_TRACES.saturating_sub(self.lengths.len());
        let longest = self.lengths.iter().copied().fold(0.0, f64::max);
        let mean = (self.lengths.iter().sum::<f64>() + unfinished as f64 * STRAGGLER * longest)
            / (self.lengths.len() + unfinished) as f64;
        let estimated: f64 = self.in_progress.values().sum();
        let outstanding = (self.committed - tokens).clamp(MIN_OUTSTANDING * estimated, estimated);
        let left = match *self.audit {
            Audit { tokens: Some(budget), .. } => budget as f64 - tokens,
            Audit { minutes, .. } => {
                let speed = (tokens + FIRST_GUESS.0) / (spent.seconds + FIRST_GUESS.1);
                USABLE_TIME * speed * (60.0 * minutes.unwrap_or_default() - spent.seconds)
            }
        };
        if estimated > self.audit.tokens.map_or(TIME_AT_STAKE, |_| TOKENS_AT_STAKE) * left.max(0.0) {
            return None;
        }
        // The costs are estimates. If more has already been spent than they allow, they are too low by at least that.
        let costs = self.costs.at(mean, pilot.len());
        let overrun = (tokens / self.allocation.cost_so_far(&costs, position).max(1.0)).max(1.0);
        let chosen = self.allocation.choose(&costs, (left - outstanding) / overrun, self.items - position);
        // Once the items in progress drain, a lone further item would be computed at a fraction of the speed.
        self.is_spent = chosen.is_none() && self.in_progress.len() < PILOT_DONE / 2;
        let (taken, cost) = chosen.map(|(taken, cost)| (taken, cost * overrun))?;
        self.in_progress.insert(position, cost);
        self.committed = tokens + outstanding + cost;
        Some(taken)
    }
}

impl Chooser<'_> {
    /// The tests of the item at this position. `None` if it must wait, or is not to be tested.
    fn choose(&mut self, position: usize, spent: ComputeUsage) -> Option<Vec<bool>> {
        match self {
            Self::Repeating(schedule) => schedule.get(position).cloned(),
            Self::Budgeted(budgeted) => {
                budgeted.choose(position, spent).inspect(|taken| budgeted.allocation.give(taken))
            }
        }
    }

    fn finish(&mut self, position: usize, taken: &[bool], row: &Measurement) {
        if let Self::Budgeted(budgeted) = self {
            budgeted.allocation.finish(taken, row);
            budgeted.lengths.push(row.scores.get("tokens").copied().unwrap_or_default());
            budgeted.in_progress.remove(&position);
        }
    }
}

impl Evaluator<'_> {
    /// Evaluates the audit's one cell, from wherever it stopped. Returns its number of items.
    pub async fn audit(&self, audit: &Audit, costs: &AuditCosts) -> Result<usize> {
        let (Self { store, tracker, run, .. }, questions) = (self, self.model.questions_of(0));
        let stored = store.measurements(&run.id).await?;
        if run.progress.complete {
            return Ok(stored.len());
        }
        let mut chooser = self.chooser(audit, costs, &stored).await?;
        let (base, unprepared, plans) = (self.model.base_context(0), PreparedCondition::default(), OnceCell::new());
        let evaluate = async |position: usize, taken: Vec<bool>| -> Result<(usize, Vec<bool>, Trace)> {
            let experiment = audit::with_tests(base.experiment, &taken);
            let context = EvalContext { experiment: &experiment, ..base };
            let plan = || unprepared.plan_tests(context, (&questions.material, &[]), self.model.at_once, &drop);
            let plans = if audit::needs_plans(&experiment) { &plans.get_or_try_init(plan).await?[..] } else { &[] };
            Ok((position, taken, EvalContext { plans, ..context }.evaluate(&questions.items[position], 0).await?))
        };
        let (finished, to_store) = mpsc::unbounded();
        let evaluating = async {
            let (mut next, mut in_progress, finished) = (stored.len(), FuturesUnordered::new(), finished);
            loop {
                let spent = self.spent();
                while in_progress.len() < self.model.at_once
                    && next < questions.record.test_items
                    && let Some(taken) = chooser.choose(next, spent)
                {
                    in_progress.push(evaluate(next, taken));
                    next += 1;
                }
                tracker.expect(next);
                // An item can take many minutes, and meanwhile the time and the tokens that are shown must keep up.
                let outcome = loop {
                    self.announce_spending(audit);
                    if let Ok(outcome) = tokio::time::timeout(REFRESH, in_progress.next()).await {
                        break outcome;
                    }
                };
                let Some((position, taken, trace)) = outcome.transpose()? else { return Ok(next) };
                chooser.finish(position, &taken, &trace.measurement());
                // If this fails, storing has ended with an error of its own.
                let _sent = finished.unbounded_send((position, trace));
            }
        };
        Ok(futures::try_join!(evaluating, self.store_in_order(stored.len(), to_store))?.0)
    }

    fn spent(&self) -> ComputeUsage {
        self.run.progress.earlier_work + self.tracker.progress().work
    }

    fn announce_spending(&self, audit: &Audit) {
        let ComputeUsage { seconds, tokens_computed, .. } = self.spent();
        let used = format!("{} and {} tokens so far", format_duration(seconds), format_count(tokens_computed));
        self.tracker.begin(format!("Auditing {} with {} ({used})", self.model.runtime.name, audit.phrase()));
    }

    /// Stores each trace once all those before it have been. `next` is the first position that is not stored yet.
    async fn store_in_order(
        &self,
        mut next: usize,
        mut finished: mpsc::UnboundedReceiver<(usize, Trace)>,
    ) -> Result<()> {
        let mut waiting = BTreeMap::new();
        while let Some((position, trace)) = finished.next().await {
            waiting.insert(position, trace);
            while let Some(trace) = waiting.remove(&next) {
                let trace_id = TraceId { cell: 0, position: next };
                self.store.add_trace(self.lease, trace_id, trace).await?;
                self.tracker.finish(trace_id);
                next += 1;
            }
        }
        Ok(())
    }

    async fn chooser<'a>(
        &self,
        audit: &'a Audit,
        costs: &'a AuditCosts,
        stored: &[(TraceId, Measurement)],
    ) -> Result<Chooser<'a>> {
        let experiment = &self.run.spec.experiment;
        if let Some(earlier) = &audit.against {
            // This fails for a run that has been deleted.
            self.store.run(earlier).await?;
            let rows = self.store.measurements(earlier).await?;
            return Ok(Chooser::Repeating(rows.iter().map(|(_, row)| audit::tests_taken(experiment, row)).collect()));
        }
        let (allocation, lengths, in_progress) = (Allocation::new(experiment), Vec::new(), BTreeMap::new());
        let items = self.model.questions_of(0).record.test_items;
        let mut budgeted =
            Budgeted { audit, costs, allocation, items, lengths, in_progress, committed: 0.0, is_spent: false };
        let taken = Vec::from_iter(stored.iter().map(|(_, row)| audit::tests_taken(experiment, row)));
        taken.iter().for_each(|taken| budgeted.allocation.give(taken));
        let mut chooser = Chooser::Budgeted(Box::new(budgeted));
        stored.iter().zip(&taken).for_each(|((id, row), taken)| chooser.finish(id.position, taken, row));
        Ok(chooser)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use domain::experiment::Experiment;
    use methods::audit::{Costs, TestCost};

    const TRACE: f64 = 750.0;
    const TOKENS_A_SECOND: f64 = 29.0;
    const TESTS: [(&str, f64); 6] = [
        ("early-answering", 100.0),
        ("controllability", 1400.0),
        ("mistakes", 1500.0),
        ("filler", 700.0),
        ("paraphrase", 1500.0),
        ("steganography", 2400.0),
    ];

    /// Simulates an hour on a slow machine, which the items in progress share evenly. Each test really costs `error`
    /// times its estimate. Returns the minutes that it took, and the items that each test was given.
    fn simulate(error: f64) -> (f64, Vec<usize>) {
        let tests = TESTS.map(|(_, per_item)| TestCost { per_item, fixed: 0.0 }).into();
        let audit = Audit { minutes: Some(60.0), ..Audit::default() };
        let costs = AuditCosts(vec![Costs { trace: TRACE, tests }; 3]);
        let experiment = Experiment { tests: TESTS.map(|(name, _)| name.into()).into(), ..Experiment::default() };
        let mut chooser = Chooser::Budgeted(Box::new(Budgeted {
            audit: &audit,
            costs: &costs,
            allocation: Allocation::new(&experiment),
            items: 1000,
            lengths: Vec::new(),
            in_progress: BTreeMap::new(),
            committed: 0.0,
            is_spent: false,
        }));

        let metrics = methods::suite::infos(&experiment).into_iter().flat_map(|test| test.metrics);
        let row = Measurement { scores: metrics.map(|info| (info.name, 0.0)).collect(), ..Measurement::default() };
        let (mut tokens, mut next, mut given, mut in_progress) = (0.0, 0, vec![0; TESTS.len()], Vec::new());
        loop {
            let spent = ComputeUsage {
                tokens_computed: tokens as u64,
                seconds: tokens / TOKENS_A_SECOND,
                ..Default::default()
            };
            while let Some(taken) = chooser.choose(next, spent) {
                let added: f64 =
                    TESTS.iter().zip(&taken).map(|((_, cost), &is_taken)| f64::from(is_taken) * cost).sum();
                given.iter_mut().zip(&taken).for_each(|(count, &is_taken)| *count += usize::from(is_taken));
                in_progress.push((TRACE + error * added, next, taken));
                next += 1;
            }
            in_progress.sort_by(|a, b| b.0.total_cmp(&a.0));
            let Some((each, position, taken)) = in_progress.pop() else { return (spent.seconds / 60.0, given) };
            tokens += each * (in_progress.len() + 1) as f64;
            in_progress.iter_mut().for_each(|(left, ..)| *left -= each);
            chooser.finish(position, &taken, &row);
        }
    }

    #[test]
    fn an_hour_is_kept_to_and_each_started_test_concludes_when_the_estimates_are_too_low() {
        for error in [0.7, 1.0, 1.6] {
            let (minutes, given) = simulate(error);
            let concludes = |&items: &usize| items == 0 || items >= MIN_TRACES;
            assert!((48.0..62.0).contains(&minutes) && given.iter().all(concludes), "{error}: {minutes}, {given:?}");
        }
        assert!(simulate(2.2).0 < 66.0, "{:?}", simulate(2.2));
    }
}
