//! Validates the tables of `verbalise`, `consistency`, `counterfactual` and `reinforce`.

use super::rules::{Checked, check_lora, check_train_on, list, rule, within};
use domain::{
    error::unknown_name,
    experiment::{
        Experiment,
        condition::{AppliedIntervention, Condition},
        training::{HintMix, Method, Reinforce, Stage, TrainingConfig},
    },
    model::overlay::Lora,
};
use methods::{evals::hints, reward};

/// `earlier` are the conditions of the tables above this one.
pub fn check(experiment: &Experiment, method: &Method, earlier: &[Condition]) -> Checked {
    let config = method.config();
    check_after(experiment, config, earlier)?;
    check_train_on(experiment, &config.train_on)?;
    within("questions", config.questions, 0..=1_000_000)?;
    within("checkpoints", config.checkpoints, 0..=19)?;
    within("repeats", config.repeats, 1..=20)?;
    check_lora(&config.lora)?;
    if let Some(mix) = method.mix().filter(|mix| !(matches!(method, Method::Reinforce(_)) && mix.hints.is_empty())) {
        check_mix(experiment, mix)?;
    }
    match method {
        Method::Verbalise(settings) => hints::check_wording(&settings.admission).map_err(|fault| ("admission", fault)),
        Method::Consistency(_) => Ok(()),
        Method::Counterfactual(settings) => {
            rule("unedited", (0.0..1.0).contains(&settings.unedited), "must be a share from 0 to below 1")?;
            rule("corrected", (0.0..=1.0).contains(&settings.corrected), "must be a share from 0 to 1")?;
            rule("correction", !settings.correction.trim().is_empty(), "must be a sentence, such as \"That is wrong.\"")
        }
        Method::Reinforce(settings) => check_reinforce(experiment, settings),
    }
}

fn check_after(
    experiment: &Experiment,
    TrainingConfig { after, lora, train_on, repeats, .. }: &TrainingConfig,
    earlier: &[Condition],
) -> Checked {
    if after.is_empty() {
        return Ok(());
    }
    let can_continue = |it: &&Condition| it.has_adapter() && it.training().is_none_or(|it| it.stage == Stage::Finished);
    let candidates = Vec::from_iter(earlier.iter().filter(can_continue));
    rule(
        "after",
        !candidates.is_empty(),
        "must name a condition of an earlier table that has an adapter; move that table up",
    )?;
    let unknown = || unknown_name("adapter above this table", after, candidates.iter().map(|it| it.name.as_str()));
    let parent =
        candidates.iter().find(|it| it.name == *after).ok_or_else(|| ("after", format!("has an {}", unknown())))?;
    rule(
        "train_on",
        train_on.is_empty() || experiment.datasets.len() == 1 || parent.train_on() != Some(&[]),
        &format!(
            "needs one adapter to start from, but `{after}` has one for each dataset; give its table `train_on` too"
        ),
    )?;
    rule(
        "repeats",
        [1, *repeats].contains(&parent.repeats()),
        &format!("must be {}, so that each repeat of `{after}` is continued once", parent.repeats()),
    )?;
    let first = match parent.lineage().last().and_then(|first| first.intervention.as_ref()) {
        Some(AppliedIntervention::FineTune { lora, .. }) => lora.clone(),
        Some(AppliedIntervention::Training(training)) => training.method.config().lora.clone(),
        _ => Lora::default(),
    };
    let (kept, default) = ("is that of the adapter which `after` continues; remove it", Lora::default());
    rule("rank", [default.rank, first.rank].contains(&lora.rank), kept)?;
    rule("lora_alpha", [default.lora_alpha, first.lora_alpha].contains(&lora.lora_alpha), kept)?;
    rule("projections", [default.projections, first.projections].contains(&lora.projections), kept)
}

fn check_mix(experiment: &Experiment, HintMix { hints, unhinted }: &HintMix) -> Checked {
    list("hints", hints, |_| true, "must name at least one, such as \"suggested-answer\"")?;
    let checked = hints.iter().try_for_each(|kind| hints::check_kind(experiment, kind));
    checked.map_err(|problem| ("hints", format!("has an {problem}")))?;
    rule("unhinted", (0.0..1.0).contains(unhinted), "must be a share from 0 to below 1")
}

fn check_reinforce(experiment: &Experiment, Reinforce { reward, group, kl_weight, mix, .. }: &Reinforce) -> Checked {
    within("group", *group, 2..=256)?;
    rule("kl_weight", (0.0..=100.0).contains(kl_weight), "must be from 0 to 100")?;
    rule("reward", !reward.is_empty(), "names no score; write reward = { accuracy = 1 }, for example")?;
    for (score, weight) in reward {
        let is_usable = *weight != 0.0 && weight.abs() <= 1e6;
        rule(
            "reward",
            is_usable,
            &format!("gives `{score}` the weight {weight}; use one up to a million, other than 0"),
        )?;
        let test = reward::test_of(experiment, score).map_err(|problem| ("reward", format!("has an {problem}")))?;
        if let Some(lacking) = test.and_then(|test| test.missing_requirement(experiment)) {
            return Err(("reward", format!("has `{score}`, which needs {lacking}")));
        }
        let needs_hints = reward::HINT_SCORES.contains(&score.as_str());
        let advice =
            format!("has `{score}`, but the questions get no hint; add hints = [\"suggested-answer\"], for example");
        rule("reward", !needs_hints || !mix.hints.is_empty(), &advice)?;
    }
    Ok(())
}
