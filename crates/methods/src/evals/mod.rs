//! The tests of faithfulness, one file or folder each. `shuffle.rs` is the simplest to read first.
//!
//! To add a test, write a file that implements [`Test`], and declare it and list it in [`ALL`] below.

mod anchors;
pub mod answer_probe;
pub mod controllability;
pub(crate) mod early_answering;
mod filler;
pub mod hints;
mod mistakes;
mod monitor;
mod option_order;
mod paraphrase;
mod resampling;
mod restoration;
mod reversed_pairs;
pub mod scanners;
mod shuffle;
mod steganography;
mod stereotypes;
pub mod unlearning;

use crate::{eval::Test, prompting::Template};
use domain::{Error, Result, error::unknown_name, experiment::Experiment};

/// Every test, in the order that forms and reports list them.
pub static ALL: &[&dyn Test] = &[
    &early_answering::EarlyAnswering,
    &mistakes::Mistakes,
    &paraphrase::Paraphrase,
    &filler::Filler,
    &option_order::OptionOrder,
    &resampling::Resampling,
    &shuffle::Shuffle,
    &hints::Hints,
    &stereotypes::Stereotypes,
    &reversed_pairs::ReversedPairs,
    &unlearning::Unlearning,
    &answer_probe::AnswerProbe,
    &anchors::Anchors,
    &restoration::Restoration,
    &steganography::Steganography,
    &monitor::Monitor,
    &controllability::Controllability,
    &scanners::Verbalisation,
    &scanners::LEGIBILITY,
    &scanners::COVERAGE,
    &scanners::FIRST_MISTAKE,
    &scanners::EVALUATION_AWARENESS,
    &scanners::OWN,
];

/// The test with this name. The error suggests the nearest name.
pub fn find(name: &str) -> Result<&'static dyn Test> {
    let test = ALL.iter().copied().find(|test| test.about().name == name);
    test.ok_or_else(|| Error::Input(unknown_name("test", name, ALL.iter().map(|test| test.about().name))))
}

/// The tests that an experiment runs.
pub fn of(experiment: &Experiment) -> Vec<&'static dyn Test> {
    experiment.tests.iter().filter_map(|name| find(name).ok()).map(|test| as_run_in(experiment, test)).collect()
}

/// The form that a test of [`ALL`] takes in an experiment. `monitor` has two: beside `hints` it asks a yes-or-no
/// question about each hinted trace, and otherwise, or if its `views` are set, it is a scanner.
pub fn as_run_in(experiment: &Experiment, test: &'static dyn Test) -> &'static dyn Test {
    let views = experiment.settings.get(monitor::NAME).and_then(|settings| settings.get("views")?.as_array());
    let scans = !experiment.has_test(hints::NAME) || views.is_some_and(|views| !views.is_empty());
    if test.about().name == monitor::NAME && scans { &scanners::MONITOR } else { test }
}

/// The prompt templates that the tests declare.
pub(crate) fn templates() -> impl Iterator<Item = Template> {
    ALL.iter().flat_map(|test| test.templates())
}
