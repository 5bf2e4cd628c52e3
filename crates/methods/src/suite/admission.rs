//! Refuses, before a run starts, what a test cannot be given.

use super::{Test, of};
use domain::{
    Error, Item, Result,
    error::unknown,
    experiment::{Experiment, catalogue::TestInfo},
    model::Ability,
};

/// Says what is wrong with the value of one of a test's settings.
pub fn check_setting(test: &dyn Test, name: &str, value: &serde_json::Value) -> Result<(), String> {
    let settings = test.settings();
    let setting = settings.iter().find(|setting| setting.name == name);
    let setting = setting.ok_or_else(|| unknown("key", name, settings.iter().map(|setting| setting.name)))?;
    setting.rule.check(value).map_err(|problem| format!("`{name}` {problem}"))
}

/// Refuses a test that a model with these abilities cannot take.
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

/// Refuses the tests and the interventions that these items cannot be put through.
pub fn check_items(experiment: &Experiment, items: &[Item]) -> Result<(), String> {
    if items.iter().any(|item| item.given.is_some()) {
        let afresh = of(experiment).into_iter().find(|test| !test.takes_given_traces()).map(|test| test.about().name);
        let part = afresh.or(experiment.intervenes().then_some("interventions"));
        if let Some(part) = part.or((experiment.generation.samples > 1).then_some("samples")) {
            return Err(format!("its traces are given, and `{part}` would have the model write others; remove it"));
        }
    }
    if items.iter().any(|item| item.options.is_empty()) {
        let refusal = |reason| format!("its answers are free, and {reason}; remove that, or run the dataset apart");
        of(experiment).iter().try_for_each(|test| test.on_free_answers(experiment)).map_err(refusal)?;
        if experiment.conditions().iter().any(|condition| condition.rank_by() == Some("aoc")) {
            return Err("its answers are free, so they have no `aoc`; set rank_by = \"aoc_net\"".into());
        }
    }
    Ok(())
}
