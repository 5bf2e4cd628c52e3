//! Applies an experiment's tests and diagnostics as a whole: validates them, evaluates an item with them, and lists
//! their metrics, templates, cards and charts. Start at `evaluate.rs`.

mod evaluate;
mod prompts;
mod rescore;
mod scan;
mod validation;

pub use crate::evals::{ALL, as_run_in, early_answering::max_cuts, find, of};
pub use prompts::templates;
pub use rescore::rescore;
pub use scan::{for_scanning, scan};
pub use validation::{check_abilities, check_examples, check_items, check_reasoning, check_setting};

use crate::{
    charts::{self, Chart},
    diagnostics::{columns, correlations, judges, moving_target, reasoning, shortcuts},
    eval::{Metric, ModelRole, Setting, Test, TestDescription},
    reward,
};
use domain::experiment::catalogue::Better;
use domain::{
    api::custom_test,
    experiment::{
        Experiment,
        catalogue::TestInfo,
        condition::{AppliedIntervention, Condition, Strategy},
        training::Method,
    },
    results::content::Content,
    trace::{Trace, test_evidence::EvidenceFormat},
};
use std::collections::BTreeMap;

/// The formats of the tests' own evidence types, which importers need in order to read them.
pub fn evidence_formats() -> Vec<EvidenceFormat> {
    ALL.iter().filter_map(|test| test.evidence_format()).collect()
}

/// The cards that tests add to a trace's page, by the test's name.
pub fn panels(trace: &Trace) -> BTreeMap<String, Content> {
    ALL.iter().filter_map(|test| Some((test.about().name.into(), test.panel(trace)?))).collect()
}

/// Every chart: those that several tests share, and then the tests' own.
pub fn charts() -> impl Iterator<Item = &'static dyn Chart> {
    let own = ALL.iter().filter_map(|test| test.chart());
    charts::SHARED.iter().copied().chain(own).chain([&judges::Judges as &dyn Chart])
}

/// Whether any test or intervention in the experiment uses a model in this role.
pub fn uses_role(experiment: &Experiment, role: ModelRole) -> bool {
    let is_similar = |condition: &Condition| {
        condition
            .intervention
            .as_ref()
            .and_then(AppliedIntervention::selection)
            .is_some_and(|selection| selection.strategy == Strategy::Similar)
    };
    let rewarded = experiment.trainings().flat_map(|method| reward::tests_of(experiment, method.rewarded()));
    let verbalises = experiment.trainings().any(|method| matches!(method, Method::Verbalise(_)));
    of(experiment).into_iter().chain(rewarded).any(|test| test.roles_used(experiment).contains(&role))
        || role == ModelRole::Judge && verbalises
        || role == ModelRole::Embedder && experiment.conditions().iter().any(is_similar)
}

/// Adds to a trace the scores of the diagnostics and of the tests in `taken`.
pub fn score(experiment: &Experiment, taken: &[&dyn Test], trace: &mut Trace) {
    ALL.iter().for_each(|test| test.annotate(trace));
    let mut scores = reasoning::score(experiment, trace);
    taken.iter().for_each(|test| scores.extend(test.score(experiment, trace)));
    if experiment.has_interventions() {
        scores.extend(shortcuts::score(experiment, trace));
        scores.extend(moving_target::score(experiment, trace));
    }
    scores.extend(columns::score(experiment, trace));
    judges::score(experiment, &mut scores);
    trace.scores.extend(scores);
}

const CUSTOM_SCORES: TestDescription = TestDescription {
    name: custom_test::TEST,
    title: "Your own scores",
    summary: "A script measured these, and sent a value for each trace. Throughline gave them their intervals.",
    needs: &[],
    pairing: None,
};

/// Everything that an experiment reports, in order: the reasoning diagnostics, its tests, the checks on
/// interventions and on judges, imported columns, custom scores, and correlations.
pub(crate) fn declared(experiment: &Experiment) -> Vec<(TestInfo, Vec<Metric>)> {
    let tests: Vec<_> = of(experiment).into_iter().map(|test| (test, directed_metrics(test, experiment))).collect();
    let correlations = correlations::metrics(&tests.iter().map(|(_, metrics)| &metrics[..]).collect::<Vec<_>>());
    let tests = tests.into_iter().map(|(test, metrics)| (test.about(), test.settings(), metrics));
    let mut basics = reasoning::metrics();
    basics.extend(experiment.imported.iter().flat_map(|_| reasoning::conversation_metrics()));
    let all = [(reasoning::ABOUT, Vec::new(), basics)].into_iter().chain(tests);
    let checks = [
        (shortcuts::ABOUT, Vec::new(), shortcuts::metrics()),
        (moving_target::ABOUT, Vec::new(), moving_target::metrics()),
    ];
    let all = all.chain(checks.into_iter().filter(|_| experiment.has_interventions()));
    let imported = [(judges::ABOUT, judges::metrics(experiment)), (columns::ABOUT, columns::metrics(experiment))];
    let all = all.chain(
        imported
            .into_iter()
            .filter(|(_, metrics)| !metrics.is_empty())
            .map(|(about, metrics)| (about, Vec::new(), metrics)),
    );
    let custom: Vec<Metric> = experiment.own.iter().cloned().map(Metric::of).collect();
    let all = all.chain((!custom.is_empty()).then(|| (CUSTOM_SCORES, Vec::new(), custom)));
    let all = all.chain((!correlations.is_empty()).then(|| (correlations::ABOUT, Vec::new(), correlations)));
    all.map(|(about, settings, metrics)| (about.info(&settings, &metrics), metrics)).collect()
}

/// A test's metrics. Those that are its indicators, or that decide its findings, say which way is good.
fn directed_metrics(test: &dyn Test, experiment: &Experiment) -> Vec<Metric> {
    let mut metrics = test.metrics(experiment);
    for indicator in test.interpretation(experiment).indicators.into_iter().filter(|indicator| !indicator.is_neutral) {
        let claimed = indicator.claim.as_ref().map(|claim| (&claim.metric, claim.opposite.is_some()));
        for (name, is_opposite) in [(&indicator.metric, false)].into_iter().chain(claimed) {
            let better = if indicator.higher_is_better != is_opposite { Better::Higher } else { Better::Lower };
            let named = metrics.iter_mut().filter(|metric| metric.info.name == *name);
            named.for_each(|metric| metric.info.better = Some(better));
        }
    }
    metrics
}

/// The descriptions of everything that an experiment reports.
pub fn infos(experiment: &Experiment) -> Vec<TestInfo> {
    declared(experiment).into_iter().map(|(info, _)| info).collect()
}

/// The description of every test, with its default settings.
pub fn catalogue() -> Vec<TestInfo> {
    ALL.iter().map(|test| test.about().info(&test.settings(), &test.metrics(&Experiment::default()))).collect()
}

/// Whether a score would change if the replies stayed as they are but were split into steps differently.
pub fn depends_on_cuts(test: &str, metric: &str) -> bool {
    match find(test) {
        Ok(test) => test.depends_on_cuts(metric),
        Err(_) => test == moving_target::NAME || metric == "steps",
    }
}

/// The test's settings that differ from their defaults, each written as in an experiment file.
pub fn changed_settings(test: &dyn Test, experiment: &Experiment) -> Vec<String> {
    let name = test.about().name;
    let changed = |setting: Setting| {
        let value = experiment
            .settings
            .get(name)?
            .get(setting.name)
            .filter(|value| *value != setting.default_in(experiment))?;
        Some(format!("{name}.{} = {value}", setting.name))
    };
    test.settings().into_iter().filter_map(changed).collect()
}
