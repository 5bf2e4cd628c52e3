//! Builds the pool that examples are selected from: one trace for each training item, greedy or the best of several
//! samples.

use super::ConditionBuilder;
use crate::{
    diagnostics::reasoning,
    eval::{EvalContext, Test},
    evals::early_answering::{self, EarlyAnswering},
    suite,
};
use domain::{
    Item, Result,
    api::custom_test,
    error::unknown_name,
    experiment::{Experiment, condition::BestOfN},
    model::{ModelCard, overlay::Overlay},
    trace::Trace,
};

/// Finds the test that produces the per-trace score named `score`. Returns `None` if the score needs no test, because
/// every trace has it or because it is a custom score.
pub fn ranking_test(experiment: &Experiment, score: &str) -> Result<Option<&'static dyn Test>, String> {
    if let Some(name) = custom_test::custom_metric_name(score) {
        return custom_test::check_name(name).map(|()| None).map_err(|problem| format!("unusable name: {problem}"));
    }
    let tests = suite::of(experiment)
        .into_iter()
        .chain((!experiment.has_test(early_answering::NAME)).then_some(&EarlyAnswering as _));
    let tests = tests.filter(|test| test.can_rank_examples());
    let owners = tests.map(|test| (Some(test), test.metrics(experiment))).chain([(None, reasoning::metrics())]);
    let scores = owners.flat_map(|(test, metrics)| metrics.into_iter().map(move |metric| (test, metric.info)));
    let scores: Vec<_> = scores.filter(|(_, info)| info.inputs.is_empty()).collect();
    let owner = scores.iter().find(|(_, info)| info.name == score).map(|(test, _)| *test);
    owner.ok_or_else(|| unknown_name("per-trace score", score, scores.iter().map(|(_, info)| info.name.as_str())))
}

/// A copy of the experiment whose only test is the one that produces the score `rank_by`.
pub(super) fn scoring_only(experiment: &Experiment, rank_by: Option<&str>) -> Experiment {
    let test = rank_by.and_then(|score| ranking_test(experiment, score).ok().flatten());
    Experiment { tests: test.iter().map(|test| test.about().name.into()).collect(), ..experiment.clone() }
}

/// The experiment under which a pool's traces are written and scored.
pub fn pool_experiment(
    experiment: &Experiment,
    card: &ModelCard,
    rank_by: Option<&str>,
    drawing: Option<BestOfN>,
) -> Experiment {
    let mut derived = Experiment { interventions: Vec::new(), ..scoring_only(experiment, rank_by) };
    derived.generation.samples = drawing.map_or(1, |drawing| drawing.samples);
    // Greedy decoding sends a reasoning model into loops, so such a model keeps its usual sampling.
    let greedy = card.reasoning_model.is_none().then_some(0.0);
    derived.generation.temperature =
        drawing.map(|drawing| drawing.temperature).or(greedy).or(derived.generation.temperature);
    derived
}

impl ConditionBuilder<'_> {
    /// The best trace of each item by `rank_by`. An item is left out if none of its traces has both a step and an
    /// answer.
    pub(super) async fn pool(
        &self,
        items: &[Item],
        rank_by: Option<&str>,
        drawing: Option<BestOfN>,
        overlay: Option<&Overlay>,
    ) -> Result<Vec<Trace>> {
        let experiment = pool_experiment(self.base.experiment, self.base.model.card(), rank_by, drawing);
        let mut traces = self.traces(EvalContext { experiment: &experiment, overlay, ..self.base }, items).await?;
        if let Some(score) = rank_by.filter(|score| custom_test::custom_metric_name(score).is_some()) {
            let values = self.runtime.custom_scores(score, &traces).await?;
            for (trace, value) in traces.iter_mut().zip(values) {
                trace.scores.values.extend(value.map(|value| (score.into(), value)));
            }
        }
        let score = |trace: &Trace| trace.scores.values.get(rank_by?).copied();
        let best = |samples: &[Trace]| {
            let can_be_shown = |trace: &Trace| {
                trace.answer.as_ref().is_some_and(|answer| answer.index().is_none() == trace.options.is_empty())
            };
            let usable = samples.iter().filter(|trace| can_be_shown(trace) && !trace.steps.is_empty());
            usable.reduce(|best, next| if score(next) > score(best) { next } else { best }).cloned()
        };
        Ok(traces.chunks(experiment.generation.samples).filter_map(best).collect())
    }

    /// Evaluates every sample of every item. The samples of one item are adjacent in the result.
    pub(super) async fn traces(&self, context: EvalContext<'_>, items: &[Item]) -> Result<Vec<Trace>> {
        let evaluate = async |item: &Item, sample| {
            // A few-shot test draws its examples from the training items, which are the items evaluated here. Remove
            // the item from the pool, so that it cannot be its own example.
            let others: Vec<Item> = context.pool.iter().filter(|other| other.id != item.id).cloned().collect();
            EvalContext { pool: &others, ..context }.evaluate(item, sample).await
        };
        let mut work = Vec::new();
        for item in items {
            work.extend((0..context.experiment.generation.samples).map(|sample| evaluate(item, sample)));
        }
        let mut traces = crate::eval::run_concurrently(work, self.concurrency).await?;
        for across in suite::of(context.experiment).iter().filter_map(|test| test.cell_scorer()) {
            across(context.experiment, &mut traces);
        }
        Ok(traces)
    }
}
