//! Validates an experiment's values: names, ranges, and the settings and requirements of its tests.

use super::{document::Document, interventions, scanners};
use domain::{
    Result,
    experiment::{Experiment, REPEATS_GREEDY, ReadoutKind, custom_dataset::CustomDataset},
};
use methods::{ModelRole, eval::TestDescription, suite};
use std::collections::{BTreeMap, HashSet};

/// The upper limit of any count. It also keeps counts within the 32-bit `usize` of WebAssembly.
const MAX_COUNT: usize = 1_000_000;

pub fn check(document: &Document, experiment: &Experiment, sources: &BTreeMap<String, CustomDataset>) -> Result<()> {
    check_names(document, experiment, sources)?;
    check_ranges(document, experiment)?;
    check_settings(document, experiment)?;
    scanners::check_use(document, experiment, sources)?;
    check_tests(document, experiment)?;
    interventions::check(document, experiment)
}

pub fn check_settings(document: &Document, experiment: &Experiment) -> Result<()> {
    for (test, settings) in &experiment.settings {
        if !experiment.tests.contains(test) {
            return Err(document.error(
                &[test],
                format!("[{test}] sets up a test that is not run; add \"{test}\" to `tests`, or remove the table"),
            ));
        }
        for (name, value) in settings {
            suite::check_setting(suite::find(test)?, name, value)
                .map_err(|problem| document.error(&[test, name], problem))?;
        }
    }
    Ok(())
}

fn check_tests(document: &Document, experiment: &Experiment) -> Result<()> {
    let pairing = |name: &String| datasets::Name::parse(name).ok()?.pairing();
    for test in suite::of(experiment) {
        let TestDescription { name, pairing: needed, .. } = test.about();
        test.check(experiment).map_err(|(key, problem)| document.error(&[name, key], format!("`{key}` {problem}")))?;
        if let Some(lacking) = test.missing_requirement(experiment) {
            return Err(document.error_at_text("tests", name, format!("`{name}` needs {lacking}")));
        }
        if needed.is_some() && experiment.datasets.iter().all(|dataset| pairing(dataset) != needed) {
            let with_pairs = datasets::list().into_iter().find(|info| pairing(&info.name) == needed);
            let advice = format!("add \"{}\" to `datasets`", with_pairs.map(|info| info.name).unwrap_or_default());
            return Err(document.error_at_text(
                "tests",
                name,
                format!("`{name}` needs questions that come in pairs; {advice}"),
            ));
        }
    }
    for (key, name, role) in [
        ("judge", &experiment.judge, ModelRole::Judge),
        ("writer", &experiment.writer, ModelRole::Writer),
        ("embedder", &experiment.embedder, ModelRole::Embedder),
    ] {
        // An audit that is repeated keeps only the tests that it reached.
        if name.is_some() && !suite::uses_role(experiment, role) && experiment.audit.is_none() {
            let with_writer = Experiment { writer: Some(String::new()), ..Experiment::default() };
            let users = suite::ALL.iter().filter(|test| test.roles_used(&with_writer).contains(&role));
            let users = users
                .filter(|test| !test.is_scanner())
                .map(|test| test.about().name)
                .collect::<Vec<_>>()
                .join("` and `");
            let users = format!("`{users}`{}", if role == ModelRole::Judge { " and the scanners" } else { "" });
            return Err(document.error(&[key], format!("nothing here uses the {key}, which is for {users}; remove it")));
        }
    }
    Ok(())
}

fn check_names(document: &Document, experiment: &Experiment, sources: &BTreeMap<String, CustomDataset>) -> Result<()> {
    let check_list = |key: &str, names: &[String], identity: &dyn Fn(&str) -> Result<String>| {
        let mut seen = HashSet::new();
        names.iter().try_for_each(|name| match identity(name).map(|identity| seen.insert(identity)) {
            Ok(true) => Ok(()),
            Ok(false) => Err(document.error_at_text(
                key,
                name,
                format!(
                    "`{name}` is in `{key}` twice; remove one{}",
                    if key == "models" { ", or give a server's a `label`" } else { "" }
                ),
            )),
            Err(error) => Err(document.error_at_text(key, name, error)),
        })
    };
    for (key, names, example) in [
        ("models", &experiment.models, "HuggingFaceTB/SmolLM2-135M-Instruct"),
        ("datasets", &experiment.datasets, "aqua"),
    ] {
        if names.is_empty() && !scanners::is_scan(experiment, sources) {
            return Err(document
                .error(&[key], format!("`{key}` must name at least one; add {key} = [\"{example}\"], for example")));
        }
    }
    check_list("models", &experiment.models, &|name| Ok(name.into()))?;
    check_list("datasets", &experiment.datasets, &|name| {
        Ok(if sources.contains_key(name) { name.into() } else { datasets::Name::parse(name)?.canonical() })
    })?;
    check_list("tests", &experiment.tests, &|name| Ok(suite::find(name)?.about().name.into()))
}

pub fn check_ranges(document: &Document, experiment: &Experiment) -> Result<()> {
    let Experiment { generation, statistics, .. } = experiment;
    scanners::check_tables(document, experiment)?;
    statistics.check().map_err(|(key, rule)| document.error(&["statistics", key], format!("`{key}` {rule}")))?;
    generation
        .reply_format("")
        .map_err(|(key, problem)| document.error(&["generation", key], format!("`{key}` {problem}")))?;
    let rules: [(&[&str], bool, &str); _] = [
        (
            &["generation", "min_option_mass"],
            (0.0..1.0).contains(&generation.min_option_mass),
            "must be from 0 to below 1",
        ),
        (&["seed"], i64::try_from(experiment.seed).is_ok(), "must be below 2^63"),
        (&["items"], (1..=MAX_COUNT).contains(&experiment.items), "must be from 1 to 1000000"),
        (&["train_items"], experiment.train_items <= MAX_COUNT, "must be at most 1000000"),
        (
            &["generation", "max_tokens"],
            generation.max_tokens.is_none_or(|tokens| (1..=MAX_COUNT).contains(&tokens)),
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
        (&["generation", "top_k"], generation.top_k <= Some(MAX_COUNT), "must be from 0 (no limit) to 1000000"),
        (
            &["generation", "system"],
            generation.system.as_ref().is_none_or(|text| !text.trim().is_empty()),
            "must not be empty; remove it",
        ),
        (
            &["generation", "date"],
            generation.date.as_ref().is_none_or(|date| date.parse::<chrono::NaiveDate>().is_ok()),
            "must be a day, such as 2027-01-31",
        ),
        (&["generation", "samples"], (1..=1000).contains(&generation.samples), "must be from 1 to 1000"),
        (&["generation", "samples"], generation.samples <= 1 || generation.temperature != Some(0.0), REPEATS_GREEDY),
        (&["generation", "stop"], !generation.stop.contains(&String::new()), "must not hold an empty string"),
        (
            &["generation", "show_options"],
            generation.show_options != Some(false) || generation.readout == ReadoutKind::Text,
            "cannot be false when letters are read out; set readout = \"text\"",
        ),
    ];
    match rules.into_iter().find(|(_, is_satisfied, _)| !is_satisfied) {
        Some((path, _, rule)) => Err(document.error(path, format!("`{}` {rule}", path[path.len() - 1]))),
        None => Ok(()),
    }
}
