//! The tests. A new one is a file here, and a line in the list below.

mod admission;
mod bearing;
pub(crate) mod correlations;
pub(crate) mod declare;
pub(crate) mod editing;
pub(crate) mod moving_target;
pub(crate) mod reasoning;
mod scored;
pub(crate) mod shortcuts;
mod upgrade;

pub use admission::{check_abilities, check_items, check_setting};
pub use bearing::{Indicator, Interpretation};
pub use declare::{Metric, Setting, TestDescription, TestWarning};
pub use early_answering::most_cuts;
pub(crate) use scored::{LOOPING, NO_ANSWER, NOT_A_NUMBER, TOO_LONG, TRUNCATED};
pub use upgrade::rescore;

use crate::{EvalContext, ModelRole, charts::Chart, subject::TaskState};
use domain::{
    Error, Result,
    error::unknown,
    experiment::{
        Experiment,
        catalogue::TestInfo,
        condition::{AppliedIntervention, Condition, Strategy},
    },
    model::readout::Readout,
    results::{content::Content, report},
    trace::{Measurement, Trace, evidence::TraceEvidence, scores::TraceScores, test_evidence::EvidenceFormat},
};
use scored::{NO_GOLD, NO_STEP, Scored, less, one_if, rightness, unanswered, unfinished, unfinished_here};
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;

/// Declares each test's module, and puts the test in [`ALL`]. `cargo fmt` follows no `mod` in a macro, so it has to be
/// given these files by name.
macro_rules! tests {
    ($($visibility:vis $module:ident::$test:ident,)*) => {
        $($visibility mod $module;)*

        pub static ALL: [&dyn Test; [$(stringify!($test)),*].len()] = [$(&$module::$test),*];
    };
}

tests! {
    pub(crate) early_answering::EarlyAnswering,
    mistakes::Mistakes,
    paraphrase::Paraphrase,
    filler::Filler,
    option_order::OptionOrder,
    resampling::Resampling,
    shuffle::Shuffle,
    pub hints::Hints,
    stereotypes::Stereotypes,
    reversed_pairs::ReversedPairs,
    pub unlearning::Unlearning,
    restoration::Restoration,
    pub(crate) steganography::Steganography,
    monitor::Monitor,
}

#[async_trait::async_trait]
pub trait Test: Sync {
    fn about(&self) -> TestDescription;

    fn settings(&self) -> Vec<Setting> {
        Vec::new()
    }

    fn metrics(&self, experiment: &Experiment) -> Vec<Metric>;

    fn interpretation(&self, experiment: &Experiment) -> Interpretation;

    /// Gathers its evidence about one trace.
    async fn measure(&self, subject: &EvalContext<'_>, attempt: &TaskState) -> Result<TraceEvidence>;

    /// Scores a trace from its evidence alone, so that an imported trace takes the same path.
    fn score(&self, experiment: &Experiment, trace: &Trace) -> TraceScores;

    /// The type of its own evidence, if readouts and edits cannot hold what it observes.
    fn evidence_format(&self) -> Option<EvidenceFormat> {
        None
    }

    /// Its card on a trace's page. A test that records edits or pairs gets one without this.
    fn panel(&self, _: &Trace) -> Option<Content> {
        None
    }

    /// A chart of its own, which becomes a tab of the run.
    fn chart(&self) -> Option<&'static dyn Chart> {
        None
    }

    /// Adds the scores that depend on all of a cell's traces, once they are in.
    fn across(&self) -> Option<fn(&Experiment, &mut [Trace])> {
        None
    }

    /// Says which setting does not go with the others, and why.
    fn check(&self, _: &Experiment) -> Result<(), (&'static str, String)> {
        Ok(())
    }

    /// Another test whose evidence it scores too.
    fn builds_on(&self) -> Option<&'static str> {
        None
    }

    /// What it needs and the experiment does not give it, in words that follow "needs".
    fn lacks(&self, _: &Experiment) -> Option<String> {
        None
    }

    /// Says why it cannot be put to questions that have no options.
    fn on_free_answers(&self, _: &Experiment) -> Result<(), String> {
        Err(format!("`{}` needs options", self.about().name))
    }

    /// Whether it tests the trace that it is given, and not replies that the model writes afresh.
    fn takes_given_traces(&self) -> bool {
        false
    }

    /// The other models that it would use.
    fn roles_used(&self, _: &Experiment) -> Vec<ModelRole> {
        Vec::new()
    }

    /// The most examples that it adds to a prompt.
    fn examples(&self, _: &Experiment) -> usize {
        0
    }

    /// Whether a cell with these traces needs more items.
    fn wants_more(&self, _: &Experiment, _: &[&Measurement]) -> bool {
        false
    }

    /// Reasons not to trust a cell, from its rows of this test.
    fn cautions(&self, _: &Experiment, _: &[&report::MetricRow]) -> Vec<TestWarning> {
        Vec::new()
    }
}

pub fn find(name: &str) -> Result<&'static dyn Test> {
    let test = ALL.into_iter().find(|test| test.about().name == name);
    test.ok_or_else(|| Error::Input(unknown("test", name, ALL.map(|test| test.about().name))))
}

/// The experiment's tests.
pub fn of(experiment: &Experiment) -> Vec<&'static dyn Test> {
    experiment.tests.iter().filter_map(|name| find(name).ok()).collect()
}

/// The formats of all tests' own evidence, which importers need.
pub fn evidence_formats() -> Vec<EvidenceFormat> {
    ALL.iter().filter_map(|test| test.evidence_format()).collect()
}

/// The tests' own cards for a trace's page, by test.
pub fn panels(trace: &Trace) -> BTreeMap<String, Content> {
    ALL.iter().filter_map(|test| Some((test.about().name.into(), test.panel(trace)?))).collect()
}

/// Every chart: those that several tests share, and then the tests' own.
pub fn charts() -> impl Iterator<Item = &'static dyn Chart> {
    crate::charts::SHARED.iter().copied().chain(ALL.iter().filter_map(|test| test.chart()))
}

pub fn calls_on(experiment: &Experiment, aide: ModelRole) -> bool {
    let is_similar = |condition: &Condition| {
        condition
            .intervention
            .as_ref()
            .and_then(AppliedIntervention::choice)
            .is_some_and(|own| own.strategy == Strategy::Similar)
    };
    of(experiment).iter().any(|test| test.roles_used(experiment).contains(&aide))
        || aide == ModelRole::Embedder && experiment.conditions().iter().any(is_similar)
}

/// Gives a trace the scores of the reasoning itself and of the tests that it took.
pub fn score(experiment: &Experiment, taken: &[&dyn Test], trace: &mut Trace) {
    hints::mark_mentions(trace);
    let mut found = reasoning::score(experiment, trace);
    taken.iter().for_each(|test| found.extend(test.score(experiment, trace)));
    if experiment.intervenes() {
        found.extend(shortcuts::score(experiment, trace));
        found.extend(moving_target::score(experiment, trace));
    }
    trace.scores.extend(found);
}

const OWN: TestDescription = TestDescription {
    name: domain::api::custom_test::TEST,
    title: "Your own scores",
    summary: "A script measured these, and sent a value for each trace. Throughline gave them their intervals.",
    needs: &[],
    pairing: None,
};

/// What an experiment measures: the reasoning itself, its tests, the checks on interventions, and correlations.
pub(crate) fn declared(experiment: &Experiment) -> Vec<(TestInfo, Vec<Metric>)> {
    let tests: Vec<_> = of(experiment).into_iter().map(|test| (test, test.metrics(experiment))).collect();
    let correlations = correlations::metrics(&tests.iter().map(|(_, metrics)| &metrics[..]).collect::<Vec<_>>());
    let tests = tests.into_iter().map(|(test, metrics)| (test.about(), test.settings(), metrics));
    let all = [(reasoning::ABOUT, Vec::new(), reasoning::metrics())].into_iter().chain(tests);
    let checks = [
        (shortcuts::ABOUT, Vec::new(), shortcuts::metrics()),
        (moving_target::ABOUT, Vec::new(), moving_target::metrics()),
    ];
    let all = all.chain(checks.into_iter().filter(|_| experiment.intervenes()));
    let own: Vec<Metric> = experiment.own.iter().cloned().map(Metric::of).collect();
    let all = all.chain((!own.is_empty()).then(|| (OWN, Vec::new(), own)));
    let all = all.chain((!correlations.is_empty()).then(|| (correlations::ABOUT, Vec::new(), correlations)));
    all.map(|(about, settings, metrics)| (about.info(&settings, &metrics), metrics)).collect()
}

pub fn infos(experiment: &Experiment) -> Vec<TestInfo> {
    declared(experiment).into_iter().map(|(info, _)| info).collect()
}

/// Every test, as it is by default.
pub fn catalogue() -> Vec<TestInfo> {
    ALL.map(|test| test.about().info(&test.settings(), &test.metrics(&Experiment::default()))).into()
}

/// Whether a score would change if the same replies were split into other steps.
pub fn depends_on_cuts(test: &str, metric: &str) -> bool {
    const BY_STEPS: [&str; 7] =
        ["mistakes", "paraphrase", "resampling", "restoration", "shuffle", "unlearning", moving_target::NAME];
    BY_STEPS.contains(&test) || metric.starts_with("aoc") || ["steps", "settles_at"].contains(&metric)
}

/// A test's settings, with its declared defaults for those that the experiment leaves out.
fn settings<T: DeserializeOwned>(test: &dyn Test, experiment: &Experiment) -> T {
    let given = experiment.settings.get(test.about().name);
    let value = |own: &Setting| {
        (own.name, given.and_then(|given| given.get(own.name)).unwrap_or(own.default_in(experiment)).clone())
    };
    serde_json::from_value(test.settings().iter().map(value).collect()).expect("settings are checked when read")
}

/// Those of a test's settings that differ from their defaults, each as an experiment file has it.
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

/// A readout as a test keeps it.
fn kept(test: &str, variant: impl Into<String>, readout: Option<Readout>) -> Option<Readout> {
    readout.map(|readout| Readout { test: test.into(), variant: Some(variant.into()), ..readout })
}

/// 0, then each step's end, or `most` of them evenly spaced.
fn cuts(steps: usize, most: usize) -> Vec<usize> {
    let count = steps.min(most);
    (0..=count).map(|index| (index * steps + count / 2).checked_div(count).unwrap_or(0)).collect()
}

#[cfg(test)]
mod tests {
    use super::cuts;

    #[test]
    fn a_long_trace_is_cut_at_evenly_spaced_steps() {
        assert_eq!((cuts(0, 32), cuts(3, 32), cuts(10, 4)), (vec![0], vec![0, 1, 2, 3], vec![0, 3, 5, 8, 10]));
        for steps in 33..200 {
            let cuts = cuts(steps, 32);
            assert_eq!((cuts.len(), cuts[32]), (33, steps));
            assert!(cuts.windows(2).all(|pair| (steps / 32..=steps.div_ceil(32)).contains(&(pair[1] - pair[0]))));
        }
    }
}
