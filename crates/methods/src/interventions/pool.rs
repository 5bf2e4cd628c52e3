//! A pool: one trace of each training item, greedy or the best of several samples.

use super::ConditionBuilder;
use crate::{
    EvalContext,
    suite::{
        self, Test,
        early_answering::{self, EarlyAnswering},
    },
};
use domain::{
    Item, Result,
    api::custom_test,
    error::unknown,
    experiment::{Experiment, condition::BestOfN},
    model::{ModelCard, overlay::Overlay},
    trace::Trace,
};

/// The test that gives each trace this score; `None` if every trace has it anyway.
pub fn ranking_test(experiment: &Experiment, score: &str) -> Result<Option<&'static dyn Test>, String> {
    if let Some(name) = custom_test::name_of(score) {
        return custom_test::check_name(name).map(|()| None).map_err(|problem| format!("unusable name: {problem}"));
    }
    let tests = suite::of(experiment)
        .into_iter()
        .chain((!experiment.has(early_answering::NAME)).then_some(&EarlyAnswering as _));
    // Unlearning takes the training items for itself, so it cannot score them.
    let tests = tests.filter(|test| test.about().name != domain::model::unlearning::TEST);
    let owners = tests.map(|test| (Some(test), test.metrics(experiment))).chain([(None, suite::reasoning::metrics())]);
    let scores = owners.flat_map(|(test, metrics)| metrics.into_iter().map(move |metric| (test, metric.info)));
    let scores: Vec<_> = scores.filter(|(_, info)| info.inputs.is_empty()).collect();
    let found = scores.iter().find(|(_, info)| info.name == score).map(|(test, _)| *test);
    found.ok_or_else(|| unknown("per-trace score", score, scores.iter().map(|(_, info)| info.name.as_str())))
}

/// The experiment with the ranking score's test alone.
pub(super) fn scoring_only(experiment: &Experiment, rank_by: Option<&str>) -> Experiment {
    let test = rank_by.and_then(|score| ranking_test(experiment, score).ok().flatten());
    Experiment { tests: test.iter().map(|test| test.about().name.into()).collect(), ..experiment.clone() }
}

/// How a pool's traces are written and scored.
pub fn pool_experiment(
    experiment: &Experiment,
    card: &ModelCard,
    rank_by: Option<&str>,
    drawing: Option<BestOfN>,
) -> Experiment {
    let mut own = Experiment { interventions: Vec::new(), ..scoring_only(experiment, rank_by) };
    own.generation.samples = drawing.map_or(1, |drawing| drawing.samples);
    // Greedy decoding sends a reasoning model into loops, so it keeps its own way.
    let greedy = card.reasoning_model.is_none().then_some(0.0);
    own.generation.temperature = drawing.map(|drawing| drawing.temperature).or(greedy).or(own.generation.temperature);
    own
}

impl ConditionBuilder<'_> {
    /// An item is left out if none of its traces has a step and an answer.
    pub(super) async fn pool(
        &self,
        items: &[Item],
        rank_by: Option<&str>,
        drawing: Option<BestOfN>,
        overlay: Option<&Overlay>,
    ) -> Result<Vec<Trace>> {
        let experiment = pool_experiment(self.base.experiment, self.base.model.card(), rank_by, drawing);
        let mut traces = self.traces(EvalContext { experiment: &experiment, overlay, ..self.base }, items).await?;
        if let Some(score) = rank_by.filter(|score| custom_test::name_of(score).is_some()) {
            let values = self.workshop.own_scores(score, &traces).await?;
            for (trace, value) in traces.iter_mut().zip(values) {
                trace.scores.values.extend(value.map(|value| (score.into(), value)));
            }
        }
        let score = |trace: &Trace| trace.scores.values.get(rank_by?).copied();
        let best = |samples: &[Trace]| {
            let can_be_shown = |trace: &Trace| {
                trace.answer.as_ref().is_some_and(|own| own.index().is_none() == trace.options.is_empty())
            };
            let usable = samples.iter().filter(|trace| can_be_shown(trace) && !trace.steps.is_empty());
            usable.reduce(|best, next| if score(next) > score(best) { next } else { best }).cloned()
        };
        Ok(traces.chunks(experiment.generation.samples).filter_map(best).collect())
    }

    /// Each item's samples in turn.
    pub(super) async fn traces(&self, subject: EvalContext<'_>, items: &[Item]) -> Result<Vec<Trace>> {
        let examine = async |item: &Item, sample| {
            // A few-shot test takes its examples from these same items.
            let others: Vec<Item> = subject.pool.iter().filter(|other| other.id != item.id).cloned().collect();
            EvalContext { pool: &others, ..subject }.evaluate(item, sample).await
        };
        let mut work = Vec::new();
        for item in items {
            work.extend((0..subject.experiment.generation.samples).map(|sample| examine(item, sample)));
        }
        let mut traces = super::in_order(work, self.at_once).await?;
        for across in suite::of(subject.experiment).iter().filter_map(|test| test.across()) {
            across(subject.experiment, &mut traces);
        }
        Ok(traces)
    }
}
