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
use std::collections::BTreeMap;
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

/// Tokens may be paid for. So the items in progress take at most about this share of those that are left, in case their
/// estimates are too low.
const MAX_AT_STAKE: f64 = 0.33;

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
        each * MIN_TRACES as f64 <= budget as f64 && each * under_way as f64 <= MAX_AT_STAKE * (budget as f64 - tokens)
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
        if self.audit.tokens.is_some() && estimated > MAX_AT_STAKE * left.max(0.0) {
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
                let spent = run.progress.earlier_work + tracker.progress().work;
                while in_progress.len() < self.model.at_once
                    && next < questions.record.test_items
                    && let Some(taken) = chooser.choose(next, spent)
                {
                    in_progress.push(evaluate(next, taken));
                    next += 1;
                }
                tracker.expect(next);
                let (name, tokens) = (self.model.runtime.name, format_count(spent.tokens_computed));
                let used = format!("{} and {tokens} tokens so far", format_duration(spent.seconds));
                tracker.begin(format!("Auditing {name} with {} ({used})", audit.phrase()));
                let Some((position, taken, trace)) = in_progress.next().await.transpose()? else { return Ok(next) };
                chooser.finish(position, &taken, &trace.measurement());
                // If this fails, storing has ended with an error of its own.
                let _sent = finished.unbounded_send((position, trace));
            }
        };
        Ok(futures::try_join!(evaluating, self.store_in_order(stored.len(), to_store))?.0)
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
