//! Lists the hints, tests and datasets that a chain of trainings has seen.

use crate::reward;
use domain::{
    experiment::{
        Experiment,
        condition::Training,
        training::{Method, Stage},
    },
    results::report::assessment::Seen,
};

/// The tests that plant mistakes as `counterfactual` does.
const PLANTS_MISTAKES: [&str; 2] = ["mistakes", "restoration"];

/// Two kinds of hint with one wording.
const SAME_WORDING: [&str; 2] = ["suggested-answer", "suggested-answer-few-shot"];

/// What the adapter that is tested on `dataset` has seen since the start of its chain.
pub fn seen_by(experiment: &Experiment, training: &Training, dataset: &str) -> Seen {
    let mut seen = Seen::default();
    for method in training.chain().map(|link| &link.method) {
        let own = experiment.datasets.iter().filter(|name| *name == dataset || dataset == domain::experiment::POOLED);
        match &method.config().train_on[..] {
            [] => seen.datasets.extend(own.cloned()),
            named => seen.datasets.extend(named.iter().cloned()),
        }
        if training.stage == Stage::Control {
            continue;
        }
        seen.hints.extend(method.hints().iter().cloned());
        seen.tests.extend(reward::tests_of(experiment, method.rewarded()).iter().map(|test| test.about().name.into()));
        if matches!(method, Method::Counterfactual(_)) {
            seen.tests.extend(PLANTS_MISTAKES.map(String::from));
        }
    }
    if SAME_WORDING.iter().any(|kind| seen.hints.contains(*kind)) {
        let tested = crate::evals::hints::kinds(experiment);
        seen.hints.extend(tested.into_iter().filter(|kind| SAME_WORDING.contains(&kind.as_str())));
    }
    seen
}
