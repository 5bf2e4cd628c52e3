//! The tests. A new one is a file here and a line in [`ALL`].

pub mod early_answering;
pub(crate) mod hints;
mod mentions;
pub(crate) mod reasoning;

use crate::{Subject, subject::Attempt};
use domain::{
    Error, Result, catalogue::TestInfo, error::unknown, experiment::Experiment, model::Ability, trace::Findings,
};
use serde::de::DeserializeOwned;

pub static ALL: [&dyn Test; 2] = [&early_answering::EarlyAnswering, &hints::Hints];

#[async_trait::async_trait]
pub trait Test: Sync {
    fn name(&self) -> &'static str;

    fn info(&self) -> TestInfo;

    /// Says what is wrong with the value of one of its settings.
    fn check(&self, setting: &str, value: &serde_json::Value) -> Result<(), String>;

    /// Records each of its metrics for one trace, as a score or as the reason that there is none.
    async fn measure(&self, subject: &Subject<'_>, attempt: &Attempt) -> Result<Findings>;
}

pub fn find(name: &str) -> Result<&'static dyn Test> {
    let test = ALL.into_iter().find(|test| test.name() == name);
    test.ok_or_else(|| Error::Input(unknown("test", name, ALL.map(Test::name))))
}

/// What an experiment measures: the reasoning itself, then its tests.
pub fn infos(experiment: &Experiment) -> Vec<TestInfo> {
    let tests = experiment.tests.iter().filter_map(|name| find(name).ok()).map(Test::info);
    [reasoning::info()].into_iter().chain(tests).collect()
}

/// Refuses a test that a model with these abilities cannot take.
pub fn admit(test: &TestInfo, model: &str, abilities: &[Ability]) -> Result<()> {
    match test.needs.iter().find(|need| !abilities.contains(need)) {
        Some(need) => Err(Error::Input(format!(
            "`{}` needs a model that can {}, which `{model}` cannot; remove the test or the model",
            test.name,
            need.phrase()
        ))),
        None => Ok(()),
    }
}

/// One of a test's settings, or its declared default.
fn setting<T: DeserializeOwned>(test: &dyn Test, experiment: &Experiment, name: &str) -> Result<T> {
    let given = experiment.settings.get(test.name()).and_then(|settings| settings.get(name)).cloned();
    let default =
        || test.info().settings.into_iter().find(|setting| setting.name == name).map(|setting| setting.default);
    serde_json::from_value(given.or_else(default).unwrap_or_default())
        .map_err(|error| Error::Input(format!("[{}] {name}: {error}", test.name())))
}

fn one_if(condition: bool) -> f64 {
    f64::from(u8::from(condition))
}

/// 1 if the answer is the gold one. A missing answer is wrong, so that breaking a model cannot raise its accuracy.
fn rightness(attempt: &Attempt, answer: Option<usize>) -> Result<f64, &'static str> {
    attempt.item.gold_index().map(|gold| one_if(answer == Some(gold))).ok_or("the item has no gold answer")
}
