//! Reads an experiment file into a [`Spec`]. Whatever can be refused without a download is refused here, by line.

mod document;
mod keys;
mod values;

use document::Document;
use domain::{
    Error, Result,
    catalogue::{Catalogue, Preset},
    error::{Context, unknown},
    experiment::Experiment,
    run::Spec,
    view::Checked,
};
use fetch::Hub;
use methods::{Layout, Prompts, TEMPLATES, suite};
use std::{collections::BTreeMap, fs, path::Path};

pub const QUICKSTART: &str = include_str!("../../../../experiments/quickstart.toml");

const PRESETS: [(&str, &str, &str); 3] = [
    ("quickstart", "Quickstart", QUICKSTART),
    ("depth", "Depth", include_str!("../../../../experiments/depth.toml")),
    ("public-datasets", "Public datasets", include_str!("../../../../experiments/public-datasets.toml")),
];

pub fn catalogue() -> Catalogue {
    let presets =
        PRESETS.map(|(name, title, toml)| Preset { name: name.into(), title: title.into(), toml: toml.into() });
    Catalogue { tests: suite::ALL.map(|test| test.info()).into(), datasets: datasets::list(), presets: presets.into() }
}

pub fn read(path: &Path) -> Result<Spec> {
    parse(&read_text(path)?, &path.display().to_string(), path.parent().unwrap_or(Path::new("")))
}

/// `origin` names the text in errors, and its paths are relative to `folder`.
pub fn parse(text: &str, origin: &str, folder: &Path) -> Result<Spec> {
    let document = Document::parse(text, origin)?;
    keys::check(&document)?;
    let mut experiment: Experiment = document.deserialize()?;
    values::check(&document, &experiment)?;
    if experiment.name.trim().is_empty() {
        let models: Vec<&str> = experiment.models.iter().map(|model| experiment.short_model(model)).collect();
        experiment.name = format!("{} on {}", models.join(", "), experiment.datasets.join(", "));
    }
    for test in suite::infos(&experiment).into_iter().filter(|test| !test.settings.is_empty()) {
        let settings = experiment.settings.entry(test.name).or_default();
        for setting in test.settings {
            settings.entry(setting.name).or_insert(setting.default);
        }
    }
    let mut folders = BTreeMap::new();
    for model in &experiment.models {
        let found = model_folder(model, folder).map_err(|problem| document.fault_at_text("models", model, problem))?;
        folders.extend(found.map(|found| (model.clone(), found)));
    }
    let templates = templates(&experiment, folder).map_err(|error| document.fault(&["prompts"], error))?;
    // Absolute, so that a copy of the experiment finds the same folder from anywhere.
    let absolute = |prompts: &String| Some(folder.join(prompts).canonicalize().ok()?.display().to_string());
    experiment.prompts = experiment.prompts.as_ref().and_then(absolute);
    Ok(Spec { experiment, templates, folders })
}

/// The spec as an experiment file, with every default spelt out, and its folders absolute.
pub fn write(spec: &Spec) -> Result<String> {
    let located = |model| spec.folders.get(model).unwrap_or(model).clone();
    let models = spec.experiment.models.iter().map(located).collect();
    toml::to_string(&Experiment { models, ..spec.experiment.clone() }).or_failure("cannot write the experiment")
}

/// What a spec would do.
pub fn describe(spec: Spec) -> Checked {
    let experiment = spec.experiment;
    let cells = experiment.cells().len();
    let takes = |model: &String| {
        let tests = suite::ALL
            .iter()
            .map(|test| test.info())
            .filter(|test| suite::admit(test, model, &engine::ABILITIES).is_ok());
        (model.clone(), tests.map(|test| test.name).collect())
    };
    let traces = [cells, experiment.items, experiment.generation.samples].map(|count| count as u64).iter().product();
    Checked { cells, traces, tests_by_model: experiment.models.iter().map(takes).collect(), experiment }
}

/// A model's absolute folder, or `None` for a name on the hub.
fn model_folder(name: &str, base: &Path) -> Result<Option<String>, String> {
    let path =
        name.strip_prefix("~/").and_then(|rest| Some(dirs::home_dir()?.join(rest))).unwrap_or_else(|| base.join(name));
    match path.canonicalize() {
        Ok(folder) if folder.is_dir() && !name.is_empty() => Ok(Some(folder.display().to_string())),
        _ if Hub::is_name(name) => Ok(None),
        _ => Err(format!(
            "the model `{name}` is neither a hub name (owner/model) nor a folder (there is none at {}); check the spelling",
            path.display()
        )),
    }
}

fn templates(experiment: &Experiment, base: &Path) -> Result<BTreeMap<String, String>> {
    let mut templates: BTreeMap<String, String> = TEMPLATES.map(|(name, source)| (name.into(), source.into())).into();
    if let Some(folder) = experiment.prompts.as_ref().map(|folder| base.join(folder)) {
        let unreadable = format!("cannot read the folder of templates {}", folder.display());
        let mut replaced = 0;
        for entry in fs::read_dir(&folder).or_input(&unreadable)? {
            let path = entry.or_input(&unreadable)?.path();
            let file = path.file_name().unwrap_or_default().to_string_lossy();
            let Some(name) = file.strip_suffix(".jinja").filter(|name| !name.starts_with('.')) else { continue };
            let known = templates
                .get_mut(name)
                .ok_or_else(|| Error::Input(unknown("template", name, TEMPLATES.map(|(name, _)| name))))?;
            *known = read_text(&path)?;
            replaced += 1;
        }
        if replaced == 0 {
            return Err(Error::Input(format!(
                "{} holds no template; name one question.jinja, for example",
                folder.display()
            )));
        }
    }
    Prompts::new(&templates, Layout { readout: experiment.generation.readout, show_options: true })?;
    Ok(templates)
}

/// A text file as any editor saves it: UTF-8, or UTF-16 with its byte order mark; with any line endings.
fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path)
        .map_err(|error| Error::Input(format!("cannot read {} ({error}); check the path", path.display())))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        _ => Err(Error::Input(format!("{} is not UTF-8 text; save it again as UTF-8", path.display()))),
    }
}
