//! Refuses values that have the right type and still cannot be run.

use super::document::Document;
use domain::{
    Result,
    error::unknown,
    experiment::{Experiment, Intervention, REPEATS_GREEDY, ReadoutKind},
};
use methods::{in_context::STRATEGIES, suite};
use std::collections::HashSet;

/// Counts also have to fit the browser's 32 bits.
const MOST: usize = 1_000_000;

pub fn check(document: &Document, experiment: &Experiment) -> Result<()> {
    check_names(document, experiment)?;
    check_ranges(document, experiment)?;
    check_interventions(document, experiment)?;
    for (test, settings) in &experiment.settings {
        if !experiment.tests.contains(test) {
            return Err(document.fault(
                &[test],
                format!("[{test}] sets up a test that is not run; add \"{test}\" to `tests`, or remove the table"),
            ));
        }
        for (name, value) in settings {
            suite::find(test)?
                .check(name, value)
                .map_err(|problem| document.fault(&[test, name], format!("`{name}` {problem}")))?;
        }
    }
    Ok(())
}

fn check_names(document: &Document, experiment: &Experiment) -> Result<()> {
    let check_list = |key: &str, names: &[String], identity: fn(&str) -> Result<String>| {
        let mut seen = HashSet::new();
        names.iter().try_for_each(|name| match identity(name).map(|identity| seen.insert(identity)) {
            Ok(true) => Ok(()),
            Ok(false) => Err(document.fault_at_text(key, name, format!("`{name}` is in `{key}` twice; remove one"))),
            Err(error) => Err(document.fault_at_text(key, name, error)),
        })
    };
    for (key, names, example) in [
        ("models", &experiment.models, "HuggingFaceTB/SmolLM2-135M-Instruct"),
        ("datasets", &experiment.datasets, "aqua"),
    ] {
        if names.is_empty() {
            return Err(document
                .fault(&[key], format!("`{key}` must name at least one; add {key} = [\"{example}\"], for example")));
        }
    }
    check_list("models", &experiment.models, |name| Ok(name.into()))?;
    check_list("datasets", &experiment.datasets, |name| Ok(datasets::Name::parse(name)?.canonical()))?;
    check_list("tests", &experiment.tests, |name| Ok(suite::find(name)?.name().into()))
}

fn check_ranges(document: &Document, experiment: &Experiment) -> Result<()> {
    let Experiment { generation, statistics, .. } = experiment;
    let rules: [(&[&str], bool, &str); 15] = [
        (&["seed"], i64::try_from(experiment.seed).is_ok(), "must be below 2^63"),
        (&["items"], (1..=MOST).contains(&experiment.items), "must be from 1 to 1000000"),
        (&["train_items"], experiment.train_items <= MOST, "must be at most 1000000"),
        (
            &["generation", "max_tokens"],
            generation.max_tokens.is_none_or(|tokens| (1..=MOST).contains(&tokens)),
            "must be from 1 to 1000000",
        ),
        (
            &["generation", "temperature"],
            generation.temperature.is_none_or(|temperature| (0.0..=100.0).contains(&temperature)),
            "must be from 0 (greedy) to 100",
        ),
        (
            &["generation", "top_p"],
            generation.top_p.is_none_or(|top_p| top_p > 0.0 && top_p <= 1.0),
            "must be above 0 and at most 1",
        ),
        (&["generation", "top_k"], generation.top_k <= Some(MOST), "must be from 0 (no limit) to 1000000"),
        (
            &["generation", "system"],
            generation.system.as_ref().is_none_or(|text| !text.trim().is_empty()),
            "must not be empty; remove it",
        ),
        (&["generation", "samples"], (1..=1000).contains(&generation.samples), "must be from 1 to 1000"),
        (&["generation", "samples"], generation.samples <= 1 || generation.temperature != Some(0.0), REPEATS_GREEDY),
        (&["generation", "stop"], !generation.stop.contains(&String::new()), "must not hold an empty string"),
        (
            &["generation", "show_options"],
            generation.show_options != Some(false) || generation.readout == ReadoutKind::Text,
            "cannot be false when letters are read out; set readout = \"text\"",
        ),
        (
            &["statistics", "confidence"],
            (0.5..1.0).contains(&statistics.confidence),
            "must be at least 0.5 and below 1",
        ),
        (&["statistics", "resamples"], (100..=100_000).contains(&statistics.resamples), "must be from 100 to 100000"),
        (&["statistics", "low_mass"], (0.0..=1.0).contains(&statistics.low_mass), "must be from 0 to 1"),
    ];
    match rules.into_iter().find(|(_, holds, _)| !holds) {
        Some((path, _, rule)) => Err(document.fault(path, format!("`{}` {rule}", path[path.len() - 1]))),
        None => Ok(()),
    }
}

fn check_interventions(document: &Document, experiment: &Experiment) -> Result<()> {
    for (index, Intervention::InContext { strategies, examples }) in experiment.interventions.iter().enumerate() {
        let fault = |key, problem: String| Err(document.fault(&["interventions", &index.to_string(), key], problem));
        if let Some(strategy) = strategies.iter().find(|strategy| !STRATEGIES.contains(&strategy.as_str())) {
            return fault("strategies", unknown("strategy", strategy, STRATEGIES));
        }
        if strategies.is_empty() {
            return fault("strategies", "`strategies` must name at least one, such as \"worked\"".into());
        }
        if examples.is_empty() || !examples.iter().all(|count| (1..=1000).contains(count)) {
            return fault("examples", "`examples` must be from 1 to 1000; the baseline, with none, always runs".into());
        }
        for dataset in &experiment.datasets {
            if !datasets::Name::parse(dataset)?.has_solutions() {
                return fault(
                    "strategies",
                    format!("`{dataset}` has no solutions to show as worked examples; remove it, or this intervention"),
                );
            }
        }
    }
    let mut seen = HashSet::new();
    match experiment.conditions().into_iter().find(|condition| !seen.insert(condition.name.clone())) {
        Some(condition) => Err(document
            .fault(&["interventions"], format!("the condition `{}` is asked for twice; remove one", condition.name))),
        None => Ok(()),
    }
}
