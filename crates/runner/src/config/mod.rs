//! Reads and writes experiment files. Start at [`parse_within`], which turns TOML into a validated [`Spec`].
//!
//! Every error that can be found without a download is reported here, with its line number and its key.

mod access;
mod audit;
mod controls;
mod document;
mod interventions;
mod key_paths;
mod keys;
mod normalise;
mod numbers;
mod presets;
mod rules;
mod scanners;
mod server_settings;
mod setting_info;
pub(crate) mod stored;
mod tables;
mod templates;
mod training;
mod values;
mod variants;

pub use access::{AccessPolicy, Allowlist};
pub(crate) use presets::{CONTROLS, QUICKSTART_MODEL, TRAINED_CONTROLS};
pub use presets::{QUICKSTART, catalogue};
pub use variants::{Variant, check_monitorability};

pub(crate) use scanners::{is_scan, model_value};
pub(crate) use tables::{is_custom, located};

use datasets::read_text;
use document::Document;
use domain::{
    Error, Result,
    api::views::{DraftSummary, ScanRequest},
    error::Context,
    experiment::{
        Experiment,
        intervention::{Intervention, UserAdapter},
        scanning::OwnScanner,
    },
    model::{Ability, endpoint::Endpoint},
    results::{calibration::is_control, run::Spec},
};
use fetch::Hub;
use methods::suite;
use std::{collections::BTreeMap, path::Path};

const CANNOT_WRITE: &str = "cannot write the experiment";

pub fn read(path: &Path) -> Result<Spec> {
    parse(&read_text(path)?, &path.display().to_string(), path.parent().unwrap_or(Path::new("")))
}

/// Parses an experiment with no access restrictions. `origin` names the text in errors, and paths are relative to
/// `folder`.
pub fn parse(text: &str, origin: &str, folder: &Path) -> Result<Spec> {
    parse_within(text, origin, AccessPolicy::anywhere(folder))
}

/// Parses an experiment, resolves its paths, and refuses anything that `policy` does not allow.
pub fn parse_within(text: &str, origin: &str, policy: AccessPolicy) -> Result<Spec> {
    let text = normalise::spaces(text);
    let mut document = Document::parse(&text, origin)?;
    let Spec { endpoints, sources, .. } = tables::extract(&mut document, policy)?;
    keys::check(&document)?;
    interventions::check_types(&document)?;
    let mut experiment: Experiment = document.deserialize()?;
    scanners::fill_in(&document, &mut experiment, &sources);
    values::check(&document, &experiment, &sources)?;
    for model in &experiment.models {
        let abilities = abilities(&endpoints, model);
        let tests =
            suite::infos(&experiment).iter().try_for_each(|test| suite::check_abilities(test, model, abilities));
        let admitted = tests.and(methods::interventions::check_abilities(&experiment, model, abilities));
        admitted.map_err(|error| document.error_at_text("models", model, error))?;
    }
    controls::check(&document, &experiment)?;
    audit::check(&document, &experiment)?;
    // A scan is named after the run that it reads, once that has been looked up.
    if experiment.name.trim().is_empty() && !experiment.models.is_empty() {
        let models: Vec<&str> = experiment.models.iter().map(|model| experiment.short_model(model)).collect();
        experiment.name = format!("{} on {}", models.join(", "), experiment.datasets.join(", "));
    }
    for test in suite::of(&experiment) {
        for setting in test.settings() {
            let default = setting.default_in(&experiment).clone();
            experiment
                .settings
                .entry(test.about().name.into())
                .or_default()
                .entry(setting.name.into())
                .or_insert(default);
        }
    }
    let mut folders = BTreeMap::new();
    let role_models = [
        ("judge", &experiment.judge),
        ("second_judge", &experiment.second_judge),
        ("writer", &experiment.writer),
        ("embedder", &experiment.embedder),
    ];
    let role_models = role_models.into_iter().filter_map(|(key, name)| Some((key, name.as_ref()?)));
    for (key, model) in experiment
        .models
        .iter()
        .map(|model| ("models", model))
        .chain(role_models)
        .filter(|(key, model)| !is_control(model) && (*key == "embedder" || !endpoints.contains_key(*model)))
    {
        let folder = model_folder(model, policy).map_err(|problem| document.error_at_text(key, model, problem))?;
        folders.extend(folder.map(|folder| (model.clone(), folder)));
    }
    for (index, intervention) in experiment.interventions.iter().enumerate() {
        let Intervention::Adapter(UserAdapter { adapter, .. }) = intervention else { continue };
        let folder = policy.folder(adapter).map_err(|path| {
            let problem =
                format!("there is no adapter's folder at {path}; name the one that holds adapter_config.json");
            document.error(&["interventions", &index.to_string(), "adapter"], problem)
        })?;
        folders.insert(adapter.clone(), folder);
    }
    let templates = templates::read(&experiment, policy).map_err(|error| document.error(&["prompts"], error))?;
    // Make the path absolute, so that a copy of the experiment finds the same folder from anywhere.
    experiment.prompts = experiment.prompts.as_ref().and_then(|prompts| policy.folder(prompts).ok());
    let spec = Spec { experiment, templates, folders, endpoints, sources, from_bundle: false };
    policy.admit(&spec).map(|()| spec)
}

/// Like [`parse_within`], for a request to scan the run `id`.
pub fn parse_scan(id: &str, request: &ScanRequest, policy: AccessPolicy) -> Result<Spec> {
    parse_generated(&scanners::scan_file(id, request)?, "the scan", policy)
}

/// Like [`parse_within`], for text that was written from a request. The user has seen no file, so errors name no line.
fn parse_generated(text: &str, origin: &str, policy: AccessPolicy) -> Result<Spec> {
    parse_within(text, origin, policy).map_err(|error| match error.without_key() {
        Error::Input(problem) if problem.starts_with(origin) => {
            Error::Input(problem.split_once(": ").map_or(&*problem, |(_, rest)| rest).into())
        }
        other => other,
    })
}

/// Like [`parse_generated`], for a file that was built or edited as a table.
pub(crate) fn parse_table(file: &toml::Table, origin: &str, policy: AccessPolicy) -> Result<Spec> {
    parse_generated(&toml::to_string(file).or_failure(CANNOT_WRITE)?, origin, policy)
}

/// Reads a file that holds only `[scanners.NAME]` tables.
pub fn read_scanners(path: &Path) -> Result<BTreeMap<String, OwnScanner>> {
    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        scanners: BTreeMap<String, OwnScanner>,
    }
    let (text, origin) = (normalise::spaces(&read_text(path)?), path.display().to_string());
    let document = Document::parse(&text, &origin)?;
    keys::check(&document)?;
    let experiment = Experiment { scanners: document.deserialize::<File>()?.scanners, ..Experiment::default() };
    scanners::check_tables(&document, &experiment).map(|()| experiment.scanners)
}

/// Writes a spec as an experiment file, with every default spelt out and every folder absolute.
pub fn write(spec: &Spec) -> Result<String> {
    toml::to_string(&to_table(spec)?).or_failure(CANNOT_WRITE)
}

/// The file that [`write`] writes, for editing.
pub(crate) fn to_table(spec: &Spec) -> Result<toml::Table> {
    let spec = &Spec { experiment: scanners::as_written(spec), ..spec.clone() };
    let located = |model: &String| spec.folders.get(model).unwrap_or(model).clone();
    let models = spec.experiment.models.iter().map(located).collect();
    let Experiment { judge, second_judge, writer, embedder, .. } = &spec.experiment;
    let [judge, second_judge, writer, embedder] =
        [judge, second_judge, writer, embedder].map(|name| name.as_ref().map(located));
    let relocated = |intervention: &'_ Intervention| match intervention {
        Intervention::Adapter(settings) => {
            Intervention::Adapter(UserAdapter { adapter: located(&settings.adapter), ..settings.clone() })
        }
        other => other.clone(),
    };
    let interventions = spec.experiment.interventions.iter().map(relocated).collect();
    let experiment = Experiment {
        models,
        interventions,
        judge,
        second_judge,
        writer,
        embedder,
        own: Vec::new(),
        ..spec.experiment.clone()
    };
    let file = toml::Table::try_from(experiment).and_then(|mut file| tables::embed(spec, &mut file).map(|()| file));
    file.or_failure(CANNOT_WRITE)
}

/// One of a spec's models, as an entry of an experiment file's `models`.
pub(crate) fn model_entry(spec: &Spec, model: &str) -> Result<toml::Value> {
    let mut file = toml::Table::from_iter([("judge".into(), model.into())]);
    tables::embed(spec, &mut file).map(|()| file["judge"].clone()).or_failure(CANNOT_WRITE)
}

fn abilities(endpoints: &BTreeMap<String, Endpoint>, model: &str) -> &'static [Ability] {
    match endpoints.get(model) {
        Some(endpoint) => remote::abilities(endpoint),
        None if is_control(model) => &methods::controls::ABILITIES,
        None => &engine::ABILITIES,
    }
}

/// Summarises a spec: its number of cells (models × datasets × conditions) and of traces, and which tests each model
/// supports.
pub fn describe(spec: Spec) -> DraftSummary {
    let Spec { experiment, endpoints, .. } = spec;
    let cells = experiment.cells().len();
    let takes = |model: &String| {
        let tests = suite::catalogue()
            .into_iter()
            .filter(|test| suite::check_abilities(test, model, abilities(&endpoints, model)).is_ok());
        (model.clone(), tests.map(|test| test.name).collect())
    };
    let traces = [experiment.models.len(), experiment.datasets.len(), experiment.items, experiment.traces_per_item()]
        .map(|count| count as u64)
        .iter()
        .product();
    DraftSummary { cells, traces, tests_by_model: experiment.models.iter().map(takes).collect(), experiment }
}

/// Resolves a model's name to an absolute folder or GGUF file. Returns `None` for a name on the hub.
fn model_folder(name: &str, policy: AccessPolicy) -> Result<Option<String>, String> {
    match policy.model_path(name) {
        Ok(folder) => Ok(Some(folder)),
        Err(_) if Hub::is_model_name(name) => Ok(None),
        Err(path) => Err(format!(
            "the model `{name}` is neither a hub name (owner/model) nor a folder or a .gguf file (there is none at {path}); check the spelling"
        )),
    }
}
