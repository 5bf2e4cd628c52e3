//! Checks, before a run starts, that its tests can run with its settings, models and items.

use super::{ALL, of};
use crate::eval::Test;
use domain::{
    Error, Item, Result,
    error::unknown_name,
    experiment::{Experiment, catalogue::TestInfo, scanning::OWN_SCANNERS},
    model::{
        Ability, ReasoningKind,
        endpoint::{Protocol, ServerProbe},
    },
    results::report::assessment::ACCURACY,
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
            "`{}` needs a model that can {}, which `{model}` cannot; remove the test or {}",
            test.name,
            need.phrase(),
            if matches!(need, Ability::ExposeHeads | Ability::Train) {
                "name the model's weights: a folder, or a name on the hub"
            } else {
                "the model"
            }
        ))),
        None => Ok(()),
    }
}

/// Returns an error if the experiment needs more of a model's reasoning, or more control over it, than its server
/// gives.
pub fn check_reasoning(experiment: &Experiment, served: &ServerProbe) -> Result<()> {
    let direct = of(experiment).into_iter().find(|test| test.needs_direct_answers());
    if let Some(test) = direct.filter(|_| !served.can_skip_reasoning()) {
        let name = test.about().name;
        let problem = format!("it cannot be asked to answer without reasoning, which `{name}` needs; remove that test");
        return Err(Error::Input(problem).at_key("tests"));
    }
    if served.protocol == Protocol::Stated && experiment.generation.forces_answers() {
        let problem = "the `stated` protocol cannot force an answer; remove `unfinished`, and raise `max_tokens`";
        return Err(Error::Input(problem.into()).at_key("generation.unfinished"));
    }
    let is_withheld = served.reasoning_kind.is_some_and(ReasoningKind::is_withheld);
    let cannot_run = |test: &dyn Test| test.needs_full_reasoning() || is_withheld && test.reads_full_reasoning();
    let limit = match served.reasoning_kind {
        Some(ReasoningKind::Summary) => "its server returns only a summary of its reasoning",
        Some(ReasoningKind::Hidden) => "its server returns none of its reasoning",
        _ if served.protocol == Protocol::Stated => "the `stated` protocol takes only the answer of a whole reply",
        Some(ReasoningKind::Full) | None => return Ok(()),
    };
    let test = of(experiment).into_iter().find(|&test| cannot_run(test));
    let ranked = experiment.conditions().iter().find_map(|condition| condition.rank_by().map(String::from));
    let (key, needy) = match (test, ranked) {
        (Some(test), _) => {
            let verb = if test.needs_full_reasoning() { "cuts or edits" } else { "reads" };
            ("tests", format!("`{}` {verb}", test.about().name))
        }
        (None, Some(score)) if !score.contains('.') && score != ACCURACY => {
            ("interventions.0.rank_by", format!("ranking by `{score}` cuts or edits"))
        }
        _ => return Ok(()),
    };
    let others =
        ALL.iter().filter(|&&test| !cannot_run(test) && !test.needs_direct_answers()).map(|test| test.about().name);
    let others = others.filter(|name| *name != OWN_SCANNERS);
    Err(Error::Input(format!(
        "{limit}, and {needy} the reasoning itself; remove that. These tests can run: {}",
        others.collect::<Vec<_>>().join(", ")
    ))
    .at_key(key))
}

/// Returns an error if one of the experiment's tests cannot run on a dataset with these items. The message is meant to
/// follow the dataset's name.
pub fn check_items(experiment: &Experiment, items: &[Item]) -> Result<()> {
    let refuse = |key: &str, problem: String| Err(Error::Input(problem).at_key(key));
    if items.iter().any(|item| item.given.is_some()) {
        let afresh = of(experiment).into_iter().find(|test| !test.takes_given_traces());
        let culprit = (afresh.map(|test| ("tests", test.about().name)))
            .or(experiment.has_interventions().then_some(("interventions.0", "interventions")))
            .or((experiment.generation.samples > 1).then_some(("generation.samples", "samples")));
        if let Some((key, part)) = culprit {
            return refuse(
                key,
                format!("its traces are given, and `{part}` would have the model write others; remove it"),
            );
        }
    }
    if items.iter().any(|item| item.options.is_empty())
        && let Err(reason) = of(experiment).iter().try_for_each(|test| test.check_free_answers(experiment))
    {
        return refuse("tests", format!("its answers are free, and {reason}; remove that, or run the dataset apart"));
    }
    if items.iter().all(|item| item.gold.is_none())
        && let Some(test) = of(experiment).into_iter().find(|test| test.needs_gold())
    {
        let advice = "name their column with `gold = \"…\"`, or remove the test";
        return refuse("tests", format!("it has no gold answers, which `{}` needs; {advice}", test.about().name));
    }
    Ok(())
}

/// Returns an error if a test would put few-shot examples before one of the `tested` items, but `pool` has none to
/// give. The message is meant to follow the dataset's name.
pub fn check_examples(experiment: &Experiment, tested: &[Item], pool: &[Item]) -> Result<()> {
    let shows_examples =
        |test: &&dyn Test| test.max_examples(experiment) > 0 && tested.iter().any(|item| test.about().takes(item));
    let Some(test) = of(experiment).into_iter().find(shows_examples) else { return Ok(()) };
    if pool.iter().any(|item| item.gold.is_some()) {
        return Ok(());
    }
    let lack = match tested.iter().any(|item| item.gold.is_some()) {
        true => "no such question is left beside the tested ones; lower `items`, or raise `train_items`",
        false => "it has none; name their column with `gold = \"…\"`, or take the few-shot prompts out of the test",
    };
    let name = test.about().name;
    Err(Error::Input(format!("`{name}` needs few-shot examples with gold answers, but {lack}")).at_key("tests"))
}
