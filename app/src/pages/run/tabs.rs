//! The tabs of a run's page, and the runs to which each applies.

use crate::{route::Tab, state::AppState};
use domain::{
    experiment::{Experiment, catalogue::MetricRole, condition::Condition, scanning::is_scanner},
    results::run::Run,
};

/// The name and route of each tab that this run has, in the tab bar's order.
pub fn offered(run: &Run, state: AppState) -> Vec<(&'static str, Tab)> {
    let experiment = &run.spec.experiment;
    let has = |test: &str| experiment.has_test(test);
    let trained = trained_conditions(experiment);
    let has_labels = has("hints") || experiment.tests.iter().any(|test| is_scanner(test));
    let has_columns = experiment.imported.is_some() || !run.spec.sources.is_empty();
    let tabs = [
        ("Scores", Tab::Scores, true),
        ("Trade-off", Tab::TradeOff, has_trade_off(run)),
        ("Sweep", Tab::Sweep(None), experiment.conditions().iter().any(|condition| condition.steering().is_some())),
        (
            if trained.iter().any(Condition::has_adapter) { "Training" } else { "Examples" },
            Tab::Training(None),
            !trained.is_empty(),
        ),
        ("Curves", Tab::Curves, has("early-answering")),
        ("Hints", Tab::Hints(None), has("hints")),
        ("Pairs", Tab::Pairs(None), has_pairs(run)),
        // This entry expands to one tab for each chart that the server builds.
        ("", Tab::Chart, true),
        ("Unlearning", Tab::Unlearning, has(domain::model::unlearning::TEST)),
        ("Label", Tab::Label, has_labels && state.may_edit()),
        ("Labels", Tab::Agreement, has_labels && !state.may_edit()),
        ("Items", Tab::Items, true),
        ("Groups", Tab::Groups, has_columns && !state.is_offline),
        ("Scan", Tab::Scan, state.may_edit() && experiment.scan_of().is_none()),
        ("Comments", Tab::Comments, true),
    ];
    tabs.into_iter().filter_map(|(name, tab, is_offered)| is_offered.then_some((name, tab))).collect()
}

/// Whether the run has a test that asks pairs of questions.
pub fn has_pairs(run: &Run) -> bool {
    ["stereotypes", "reversed-pairs"].iter().any(|test| run.spec.experiment.has_test(test))
}

/// Whether the run has a faithfulness score for the trade-off's y axis. Some tests have no such score.
pub fn has_trade_off(run: &Run) -> bool {
    const WITHOUT_FAITHFULNESS_SCORE: [&str; 7] =
        ["filler", "option-order", "resampling", "stereotypes", "reversed-pairs", "restoration", "steganography"];
    run.spec.experiment.own.iter().any(|info| info.role == MetricRole::Faithfulness)
        || run
            .spec
            .experiment
            .tests
            .iter()
            .any(|test| !is_scanner(test) && !WITHOUT_FAITHFULNESS_SCORE.contains(&test.as_str()))
}

/// The conditions that use in-context examples or an adapter, which the Training tab shows.
pub fn trained_conditions(experiment: &Experiment) -> Vec<Condition> {
    experiment
        .conditions()
        .into_iter()
        .filter(|condition| condition.intervention.is_some() && condition.steering().is_none())
        .collect()
}
