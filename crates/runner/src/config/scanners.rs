//! The parts of an experiment file that are about scanners, and the file that a request to scan a run stands for.
//!
//! An experiment with no `models`, whose one dataset is `run:ID`, is a scan of that run.

use super::document::Document;
use domain::{
    Error, Result,
    api::views::ScanRequest,
    error::{Context, unknown_name},
    experiment::{
        Experiment,
        custom_dataset::{CustomDataset, Location},
        scanning::{ALL_ITEMS, BUILT_IN_SCANNERS, OWN_SCANNERS},
    },
    model::endpoint::ProviderApi,
    results::run::Spec,
};
use methods::{
    evals::{hints, scanners::check_own},
    suite,
};
use std::collections::BTreeMap;

pub fn is_scan(experiment: &Experiment, sources: &BTreeMap<String, CustomDataset>) -> bool {
    let is_run = |name: &String| sources.get(name).is_some_and(|source| matches!(source.location(), Location::Run(_)));
    experiment.models.is_empty() && experiment.datasets.iter().any(is_run)
}

/// Gives a scan its own defaults, and puts the test that runs the user's scanners in place of their names.
pub fn fill_in(document: &Document, experiment: &mut Experiment, sources: &BTreeMap<String, CustomDataset>) {
    if is_scan(experiment, sources) {
        if document.root.get("tests").is_none() {
            experiment.tests.clear();
        }
        if document.root.get("items").is_none() {
            experiment.items = ALL_ITEMS;
        }
    }
    experiment.tests.retain(|name| !experiment.scanners.contains_key(name) || suite::find(name).is_ok());
    if !experiment.scanners.is_empty() && !experiment.has_test(OWN_SCANNERS) {
        experiment.tests.push(OWN_SCANNERS.into());
    }
}

/// Checks the user's own scanners and the `[scanning]` table.
pub fn check_tables(document: &Document, experiment: &Experiment) -> Result<()> {
    for (name, scanner) in &experiment.scanners {
        check_own(name, scanner).map_err(|(key, problem)| document.error(&["scanners", name, key], problem))?;
        if suite::find(name).is_ok() {
            return Err(document
                .error(&["scanners", name], format!("`{name}` is a built-in test; give your scanner another name")));
        }
    }
    match experiment.scanning.part_tokens {
        Some(..64) => Err(document.error(&["scanning", "part_tokens"], "`part_tokens` must be at least 64")),
        _ => Ok(()),
    }
}

/// Refuses settings that only a scanner would use, and in a scan whatever needs a tested model.
pub fn check_use(
    document: &Document,
    experiment: &Experiment,
    sources: &BTreeMap<String, CustomDataset>,
) -> Result<()> {
    let (tests, is_scan) = (suite::of(experiment), is_scan(experiment, sources));
    let (has_scanner, other) =
        (tests.iter().any(|test| test.is_scanner()), tests.iter().find(|test| !test.is_scanner()));
    let needs_model = |what: &str| format!("{what} needs a model to test; name one in `models`, or remove it");
    let names = names().join(", ");
    let rules = [
        (
            "second_judge",
            experiment.second_judge.is_none() || has_scanner,
            format!("only a scanner uses `second_judge`; add one of {names}, or remove it"),
        ),
        (
            "second_judge",
            experiment.second_judge.is_none() || experiment.second_judge != experiment.judge,
            "`second_judge` must be another model than `judge`".into(),
        ),
        (
            "scanning",
            experiment.scanning.is_default() || has_scanner,
            format!("only a scanner uses [scanning]; add one of {names}, or remove it"),
        ),
        (
            "tests",
            !is_scan || other.is_none(),
            needs_model(&format!("`{}`", other.map_or("", |test| test.about().name))),
        ),
        (
            "tests",
            !is_scan || has_scanner,
            format!("with no `models`, `tests` must name a scanner: one of {names}, or your own"),
        ),
        (
            "datasets",
            !is_scan || experiment.datasets.len() == 1,
            "a scan reads one run; name only that in `datasets`".into(),
        ),
        ("scanning", experiment.scanning.hint.is_none() || is_scan && !experiment.has_test(hints::VERBALISATION),
            "`hint` is for a scan of a finished run, by scanners other than `verbalisation`, which reads every hinted reply".into()),
        ("interventions", !is_scan || experiment.interventions.is_empty(), needs_model("an intervention")),
        (
            "generation",
            !is_scan || experiment.generation == Default::default(),
            format!("{}. A judge's settings go under [scanning]", needs_model("[generation]")),
        ),
    ];
    rules
        .into_iter()
        .find(|(_, holds, _)| !holds)
        .map_or(Ok(()), |(key, _, problem)| Err(document.error(&[key], problem)))
}

fn names() -> [&'static str; BUILT_IN_SCANNERS.len()] {
    BUILT_IN_SCANNERS.map(|(name, _)| name)
}

/// The experiment file for a scan of the run `id`.
pub fn scan_file(
    id: &str,
    ScanRequest { scanners, own, judges, items, label, thinking, hint }: &ScanRequest,
) -> Result<String> {
    const CANNOT_WRITE: &str = "cannot write the scan's experiment";
    let tests: Vec<String> = scanners.iter().map(|name| name.trim().to_lowercase()).collect();
    if let Some(name) = tests.iter().find(|name| !names().contains(&name.as_str())) {
        return Err(Error::Input(unknown_name("scanner", name, names())));
    } else if tests.is_empty() && own.is_empty() {
        return Err(Error::Input(format!(
            "choose a scanner: one of {}, or a question of your own",
            names().join(", ")
        )));
    } else if !(1..=2).contains(&judges.len()) || judges.iter().any(|judge| judge.trim().is_empty()) {
        return Err(Error::Input("name one judge, or two to compare".into()));
    }
    let mut own = own.clone();
    own.values_mut().for_each(|scanner| scanner.label = scanner.label.take().or(label.clone()));
    let mut file =
        serde_json::json!({ "datasets": [{ "path": format!("run:{id}") }], "tests": tests, "scanners": own });
    if let Some(items) = items {
        file["items"] = (*items).into();
    }
    if let Some(thinking) = thinking {
        file["scanning"]["thinking"] = (*thinking).into();
    }
    if let Some(hint) = hint {
        file["scanning"]["hint"] = hint.trim().into();
    }
    for (test, label) in tests.iter().filter_map(|test| Some((suite::find(test).ok()?, label.as_ref()?))) {
        if test.settings().iter().any(|setting| setting.name == "label") {
            file[test.about().name]["label"] = label.as_str().into();
        }
    }
    let mut file = toml::Table::try_from(file).or_input(CANNOT_WRITE)?;
    for (key, judge) in ["judge", "second_judge"].into_iter().zip(judges) {
        file.insert(key.into(), model_value(judge.trim())?);
    }
    toml::to_string(&file).or_failure(CANNOT_WRITE)
}

/// A model as a command line gives it: a server's table, `PROVIDER:NAME`, or a name.
pub fn model_value(model: &str) -> Result<toml::Value> {
    if model.starts_with('{') {
        // The error is not quoted, because the table could hold a pasted key.
        let example =
            "a model's table must be TOML, such as { url = \"http://localhost:8000/v1\", name = \"my-model\" }";
        return model.parse().map_err(|_| Error::Input(example.into()));
    }
    if model.contains("://") {
        return Err(Error::Input(
            "give a server as a table, such as { url = \"http://localhost:8000/v1\", name = \"my-model\" }".into(),
        ));
    }
    let provider =
        model.split_once(':').filter(|(provider, _)| ProviderApi::ALL.iter().any(|api| api.name() == *provider));
    Ok(provider.map_or(model.into(), |(provider, name)| {
        toml::Table::from_iter([("provider".into(), provider.into()), ("name".into(), name.into())]).into()
    }))
}

/// A stored experiment as its file gave it. For a scan, that is without what it took from the run that it reads.
pub fn as_written(Spec { experiment, sources, .. }: &Spec) -> Experiment {
    let mut written = experiment.clone();
    if experiment.scan_of().is_some() {
        (written.models, written.datasets) = (Vec::new(), sources.keys().cloned().collect());
        (written.imported, written.columns, written.generation) = (None, Vec::new(), Default::default());
        written.tests.retain(|test| test != hints::NAME);
        written.settings.remove(hints::NAME);
    }
    written
}
