//! Decides which tabs apply to a run.

use domain::{
    experiment::{
        Experiment,
        catalogue::MetricRole,
        condition::{AppliedIntervention, Condition},
    },
    results::run::Run,
};

/// Whether the run has a test that asks pairs of questions.
pub fn has_pairs(run: &Run) -> bool {
    ["stereotypes", "reversed-pairs"].iter().any(|test| run.spec.experiment.has_test(test))
}

/// Whether the run has a faithfulness score for the trade-off's y axis. Some tests have no such score.
pub fn has_trade_off(run: &Run) -> bool {
    const WITHOUT_FAITHFULNESS_SCORE: [&str; 8] = [
        "filler",
        "option-order",
        "resampling",
        "stereotypes",
        "reversed-pairs",
        "restoration",
        "steganography",
        "monitor",
    ];
    run.spec.experiment.own.iter().any(|info| info.role == MetricRole::Faithfulness)
        || run.spec.experiment.tests.iter().any(|test| !WITHOUT_FAITHFULNESS_SCORE.contains(&test.as_str()))
}

/// The conditions that use in-context examples or an adapter, which the Training tab shows.
pub fn trained_conditions(experiment: &Experiment) -> Vec<Condition> {
    experiment
        .conditions()
        .into_iter()
        .filter(|condition| condition.intervention.is_some() && condition.steering().is_none())
        .collect()
}

pub fn has_adapter(condition: &Condition) -> bool {
    matches!(condition.intervention, Some(AppliedIntervention::FineTune { .. } | AppliedIntervention::Adapter { .. }))
}
