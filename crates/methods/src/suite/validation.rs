//! Checks, before a run starts, that its tests can run with its settings, models and items.

use super::of;
use crate::eval::Test;
use domain::{
    Error, Item, Result,
    error::unknown_name,
    experiment::{Experiment, catalogue::TestInfo},
    model::Ability,
};

/// Checks the value of one of a test's settings, and returns a message if it is invalid.
pub fn check_setting(test: &dyn Test, name: &str, value: &serde_json::Value) -> Result<(), String> {
    let settings = test.settings();
    let setting = settings.iter().find(|setting| setting.name == name);
    let setting = setting.ok_or_else(|| unknown_name("key", name, settings.iter().map(|setting| setting.name)))?;
    setting.rule.check(value).map_err(|problem| format!("`{name}` {problem}"))
}

/// Returns an error if the test needs an ability that the model lacks.
pub fn check_abilities(test: &TestInfo, model: &str, abilities: &[Ability]) -> Result<()> {
    match test.needs.iter().find(|need| !abilities.contains(need)) {
        Some(need) => Err(Error::Input(format!(
            "`{}` needs a model that can {}, which `{model}` cannot; remove the test or the model",
            test.name,
            need.phrase()
        ))),
        None => Ok(()),
    }
}

/// Returns a message if one of the experiment's tests or interventions cannot run on these items.
pub fn check_items(experiment: &Experiment, items: &[Item]) -> Result<(), String> {
    if items.iter().any(|item| item.given.is_some()) {
        let afresh = of(experiment).into_iter().find(|test| !test.takes_given_traces()).map(|test| test.about().name);
        let part = afresh.or(experiment.has_interventions().then_some("interventions"));
        if let Some(part) = part.or((experiment.generation.samples > 1).then_some("samples")) {
            return Err(format!("its traces are given, and `{part}` would have the model write others; remove it"));
        }
    }
    if items.iter().any(|item| item.options.is_empty()) {
        let refusal = |reason| format!("its answers are free, and {reason}; remove that, or run the dataset apart");
        of(experiment).iter().try_for_each(|test| test.check_free_answers(experiment)).map_err(refusal)?;
        if experiment.conditions().iter().any(|condition| condition.rank_by() == Some("aoc")) {
            return Err("its answers are free, so they have no `aoc`; set rank_by = \"aoc_net\"".into());
        }
    }
    Ok(())
}
