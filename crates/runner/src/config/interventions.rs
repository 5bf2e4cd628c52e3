//! Validates the `[[interventions]]` tables. It refuses the settings that could not work with any model.

use super::{
    document::Document,
    rules::{Checked, check_lora, check_train_on, list, rule, within},
};
use domain::{
    Result,
    api::custom_test,
    experiment::{
        Experiment,
        condition::{Condition, Direction, Strategy},
        intervention::{FineTune, InContext, Intervention, SelectionConfig, Steering},
    },
};
use methods::interventions::ranking_test;
use std::collections::HashSet;

const MAX_CONDITIONS: usize = 1000;

/// Checks the type of each key separately, because serde's error for a whole table does not say which key is wrong.
pub fn check_types(document: &Document) -> Result<()> {
    let file: toml::Table = document.deserialize()?;
    let entries = file.get("interventions").and_then(toml::Value::as_array).into_iter().flatten();
    for (index, entry) in entries.enumerate().filter_map(|(index, entry)| Some((index, entry.as_table()?))) {
        for key in entry.keys() {
            let alone = entry.iter().filter(|(other, _)| *other == key || *other == "kind");
            let alone: toml::Table = alone.map(|(key, value)| (key.clone(), value.clone())).collect();
            if let Err(error) = alone.try_into::<Intervention>() {
                let problem = format!("`{key}`: {}", Document::plain_message(&error));
                return Err(document.error(&["interventions", &index.to_string(), key], problem));
            }
        }
    }
    Ok(())
}

pub fn check(document: &Document, experiment: &Experiment) -> Result<()> {
    let mut seen = Experiment::default();
    for (index, intervention) in experiment.interventions.iter().enumerate() {
        let fault = |key, problem: String| document.error(&["interventions", &index.to_string(), key], problem);
        check_one(experiment, intervention, &seen.conditions())
            .map_err(|(key, problem)| fault(key, format!("`{key}` {problem}")))?;
        seen.interventions.push(intervention.clone());
        let (conditions, mut names) = (seen.conditions(), HashSet::new());
        if conditions.len() > MAX_CONDITIONS {
            return Err(fault("kind", format!("this makes over {MAX_CONDITIONS} conditions; shorten its lists")));
        }
        if let Some(twice) = conditions.iter().find(|condition| !names.insert(&condition.name)) {
            let advice = "remove one, or give one table a `label`. If one is a random control, set `control = false`";
            return Err(fault("kind", format!("the condition `{}` is asked for twice; {advice}", twice.name)));
        }
    }
    Ok(())
}

fn check_one(experiment: &Experiment, intervention: &Intervention, earlier: &[Condition]) -> Checked {
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_.".contains(letter);
    let label = intervention.label();
    rule(
        "label",
        label.chars().all(is_plain) && label.len() <= 60,
        "must be up to 60 letters, digits, `-`, `_` and `.`",
    )?;
    match intervention {
        Intervention::InContext(InContext { choosing, examples }) => {
            check_choosing(experiment, choosing)?;
            let is_control = choosing.strategies.iter().any(|strategy| strategy.is_control());
            rule(
                "strategies",
                !is_control,
                "has a control's lessons, which are for training; use them with `fine-tune`",
            )?;
            let range = "must be from 1 to 1000; the baseline, with none, always runs";
            list("examples", examples, |count| (1..=1000).contains(count), range)
        }
        Intervention::FineTune(fine_tune) => check_fine_tune(experiment, fine_tune),
        Intervention::Adapter(settings) => {
            rule("adapter", !settings.adapter.is_empty(), "must name the folder of a PEFT adapter")
        }
        Intervention::Steering(_) if !experiment.split.is_test() => Err((
            "kind",
            "`steering` chooses its best setting on the validation items by itself; remove `split`".into(),
        )),
        Intervention::Steering(steering) => check_steering(experiment, steering),
        other => other.training().map_or(Ok(()), |method| super::training::check(experiment, &method, earlier)),
    }
}

fn check_choosing(experiment: &Experiment, choosing: &SelectionConfig) -> Checked {
    let SelectionConfig { strategies, correct_only, rank_by, samples, temperature, repeats, .. } = choosing;
    rule("strategies", !strategies.is_empty(), "must name at least one, such as \"greedy-faithful\"")?;
    list("strategies", strategies, |_| true, "")?;
    list("correct_only", correct_only, |_| true, "must be true, false or both")?;
    within("samples", *samples, 2..=100)?;
    within("repeats", *repeats, 1..=20)?;
    rule("temperature", *temperature > 0.0 && *temperature <= 100.0, "must be above 0 and at most 100")?;
    ranking_test(experiment, rank_by).map_err(|problem| ("rank_by", format!("has an {problem}")))?;
    let lacks_solutions = |name: &&String| datasets::Name::parse(name).is_ok_and(|name| !name.has_solutions());
    match experiment.datasets.iter().find(lacks_solutions).filter(|_| strategies.contains(&Strategy::Worked)) {
        Some(name) => {
            Err(("strategies", format!("has `worked`, but `{name}` has no solutions to show; remove one of them")))
        }
        None => Ok(()),
    }
}

fn check_fine_tune(experiment: &Experiment, FineTune { choosing, top, rounds, train_on, lora }: &FineTune) -> Checked {
    check_train_on(experiment, train_on)?;
    let sources = if train_on.is_empty() { &experiment.datasets } else { train_on };
    check_choosing(&Experiment { datasets: sources.clone(), ..experiment.clone() }, choosing)?;
    let is_similar = choosing.strategies.contains(&Strategy::Similar);
    rule(
        "strategies",
        !is_similar,
        "cannot have `similar`, which chooses anew for each question; use it with `in-context`",
    )?;
    let is_taught = choosing.strategies.iter().all(|strategy| !strategy.is_control())
        || sources.iter().all(|name| name.starts_with("builtin:lookup"));
    rule("strategies", is_taught, "has a control's lessons, which are look-ups; set datasets = [\"builtin:lookup\"]")?;
    list("top", top, |&share| share > 0.0 && share <= 1.0, "must be above 0 and at most 1: 0.1 is the top 10%")?;
    within("rounds", *rounds, 1..=10)?;
    let is_custom = custom_test::custom_metric_name(&choosing.rank_by).is_some();
    rule(
        "rounds",
        *rounds == 1 || !is_custom,
        "must be 1 with a score of your own, which ranks the original model's traces alone",
    )?;
    check_lora(lora)
}

fn check_steering(experiment: &Experiment, steering: &Steering) -> Checked {
    list(
        "heads",
        &steering.heads,
        |count| (1..=1_000_000).contains(count),
        "must be from 1 to the model's number of heads",
    )?;
    list("alpha", &steering.alpha, |alpha| alpha.abs() <= 1000.0, "must be from -1000 to 1000")?;
    list("directions", &steering.directions, |_| true, "must name at least one, such as \"probe\"")?;
    within("repeats", steering.repeats, 1..=20)?;
    let is_drawn = steering.control || steering.directions.contains(&Direction::Random);
    rule("repeats", steering.repeats == 1 || is_drawn, "redraws only the random control, which is off; remove it")?;
    rule(
        "rank_by",
        custom_test::custom_metric_name(&steering.rank_by).is_none(),
        "cannot be a score of your own, which ranks examples alone",
    )?;
    let questions = steering.truthful_items;
    rule("truthful_items", questions == 0 || (5..=1000).contains(&questions), "must be 0, or from 5 to 1000")?;
    ranking_test(experiment, &steering.rank_by).map(drop).map_err(|problem| ("rank_by", format!("has an {problem}")))
}
