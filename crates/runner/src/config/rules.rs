//! The checks that several kinds of `[[interventions]]` table share.

use domain::{
    error::unknown_name,
    experiment::Experiment,
    model::overlay::{Lora, PROJECTIONS},
};
use std::ops::RangeInclusive;

const MAX_VALUES: usize = 32;

/// An error holds the offending key, and what is wrong with it.
pub type Checked = Result<(), (&'static str, String)>;

pub fn check_train_on(experiment: &Experiment, train_on: &[String]) -> Checked {
    let known = experiment.datasets.iter().map(String::as_str);
    match train_on.iter().find(|name| !experiment.datasets.contains(name)) {
        Some(name) => Err((
            "train_on",
            format!("must name some of `datasets`, and has an {}", unknown_name("dataset", name, known)),
        )),
        None if train_on.is_empty() => Ok(()),
        None => list("train_on", train_on, |_| true, ""),
    }
}

pub fn check_lora(lora: &Lora) -> Checked {
    within("rank", lora.rank, 1..=512)?;
    within("epochs", lora.epochs, 1..=1000)?;
    within("batch", lora.batch, 1..=4096)?;
    for (key, value) in [("lora_alpha", lora.lora_alpha), ("learning_rate", lora.learning_rate)] {
        rule(key, value > 0.0 && value.is_finite(), "must be a number above 0")?;
    }
    if let Some(name) = lora.projections.iter().find(|name| !PROJECTIONS.contains(&name.as_str())) {
        return Err(("projections", format!("has an {}", unknown_name("projection", name, PROJECTIONS))));
    }
    list("projections", &lora.projections, |_| true, "must name at least one, such as \"q_proj\"")
}

pub fn rule(key: &'static str, is_satisfied: bool, rule: &str) -> Checked {
    if is_satisfied { Ok(()) } else { Err((key, rule.into())) }
}

pub fn within(key: &'static str, value: usize, range: RangeInclusive<usize>) -> Checked {
    rule(key, range.contains(&value), &format!("must be from {} to {}", range.start(), range.end()))
}

pub fn list<T: PartialEq>(key: &'static str, values: &[T], is_valid: impl Fn(&T) -> bool, range: &str) -> Checked {
    rule(key, !values.is_empty() && values.iter().all(is_valid), range)?;
    rule(key, values.len() <= MAX_VALUES, &format!("must have at most {MAX_VALUES} values"))?;
    rule(key, (0..values.len()).all(|index| !values[..index].contains(&values[index])), "has a value twice; remove one")
}
