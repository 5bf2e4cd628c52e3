//! Decides which models, servers and files an experiment may use. The command line may use anything. A shared server
//! allows only what its owner lists in `server.toml`.

use super::{QUICKSTART_MODEL, document::Document, tables, tidy};
use domain::{
    Error, Result,
    experiment::{
        EMBEDDER,
        catalogue::AllowedResources,
        custom_dataset::{CustomDataset, Location},
    },
    model::endpoint::Endpoint,
    results::{calibration::is_control, run::Spec},
};
use serde::{Deserialize, de::IgnoredAny};
use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

const ASK: &str = "the New run page lists what is, and an owner can add to that in server.toml";

/// Resolves the paths in an experiment, and enforces the allowlist if there is one.
#[derive(Clone, Copy)]
pub struct Reach<'a> {
    /// The folder that paths are relative to when there is no allowlist.
    pub base: &'a Path,
    pub offer: Option<&'a Offer>,
}

/// The allowlist of a shared server, parsed from its `server.toml`.
pub struct Offer {
    models: Vec<String>,
    hub_datasets: Vec<String>,
    /// Each allowed folder twice: as it was written, and with its symbolic links resolved.
    folders: Vec<[PathBuf; 2]>,
    pub(crate) endpoints: BTreeMap<String, Endpoint>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    models: Vec<String>,
    hub_datasets: Vec<String>,
    folders: Vec<String>,
    endpoints: Vec<IgnoredAny>,
}

impl Default for Written {
    /// By default, only the quickstart's model is allowed.
    fn default() -> Self {
        let models = vec![QUICKSTART_MODEL.into()];
        Self { models, hub_datasets: Vec::new(), folders: Vec::new(), endpoints: Vec::new() }
    }
}

impl Offer {
    /// Parses `server.toml`. `origin` names the file in errors, and its paths are relative to `base`.
    pub fn parse(text: &str, origin: &str, base: &Path) -> Result<Self> {
        let (text, reach) = (tidy::spaces(text), Reach::anywhere(base));
        let document = Document::parse(&text, origin)?;
        let Written { models, hub_datasets, folders, .. } = document.deserialize()?;
        let hub_datasets: Vec<String> = hub_datasets.iter().map(|name| name.trim_start_matches("hf:").into()).collect();
        for (key, names) in [("models", &models), ("hub_datasets", &hub_datasets)] {
            if let Some(name) = names.iter().find(|name| {
                !fetch::Hub::is_name(&name.strip_suffix("/*").map_or(name.to_string(), |owner| format!("{owner}/any")))
            }) {
                let problem =
                    format!("`{name}` is neither OWNER/NAME nor OWNER/* on the hub; a folder goes in `folders`");
                return Err(document.fault_at_text(key, name, problem));
            }
        }
        let folder = |name: &String| {
            let missing =
                |path| document.fault_at_text("folders", name, format!("there is no folder at {path}; check the path"));
            let resolved = PathBuf::from(reach.folder(name).map_err(missing)?);
            Ok([reach.find(name).and_then(|path| std::path::absolute(path).ok()).unwrap_or(resolved.clone()), resolved])
        };
        let folders = folders.iter().map(folder).collect::<Result<_>>()?;
        Ok(Self { models, hub_datasets, folders, endpoints: tables::endpoints(&document, reach)? })
    }

    /// Whether a path is inside an allowed folder, both as written and after following its symbolic links.
    fn holds(&self, path: &Path) -> bool {
        let is_within = |path: &Path| self.folders.iter().flatten().any(|folder| path.starts_with(folder));
        is_within(path)
            && path.components().all(|part| part != Component::ParentDir)
            && path.canonicalize().is_ok_and(|resolved| is_within(&resolved))
    }

    /// Whether a hub name matches any of the patterns. A pattern is an exact name or `OWNER/*`.
    fn lists(patterns: &[String], name: &str) -> bool {
        let fits = |pattern: &String| match pattern.strip_suffix("/*") {
            Some(owner) => name.split_once('/').is_some_and(|(own, _)| own.eq_ignore_ascii_case(owner)),
            None => pattern.eq_ignore_ascii_case(name),
        };
        fetch::Hub::is_name(name) && patterns.iter().any(fits)
    }

    /// Whether a listed endpoint has the same URL, model and key, and the request stays within its concurrency and
    /// budget.
    fn serves(&self, asked: &Endpoint) -> bool {
        self.endpoints.values().any(|own| {
            (&own.url, &own.name, &own.connection.api_key_env)
                == (&asked.url, &asked.name, &asked.connection.api_key_env)
                && (asked.tokenizer.is_none() || asked.tokenizer == own.tokenizer)
                && asked.connection.concurrency <= own.connection.concurrency
                && asked.connection.budget.unwrap_or(u64::MAX) <= own.connection.budget.unwrap_or(u64::MAX)
        })
    }
}

impl<'a> Reach<'a> {
    pub fn anywhere(base: &'a Path) -> Self {
        Self { base, offer: None }
    }

    /// The allowlist as the New run page shows it. `None` if everything is allowed.
    pub fn offered(self) -> Option<AllowedResources> {
        let Offer { models, hub_datasets, folders, endpoints } = self.offer?;
        let folders = folders.iter().map(|[folder, _]| folder.display().to_string()).collect();
        Some(AllowedResources {
            models: models.clone(),
            endpoints: endpoints.keys().cloned().collect(),
            folders,
            hub_datasets: hub_datasets.clone(),
        })
    }

    /// Resolves a path. Under an allowlist, a missing path and a forbidden one both give `None`, so a caller cannot
    /// discover which files exist.
    pub fn find(self, name: &str) -> Option<PathBuf> {
        match self.offer {
            None => name
                .strip_prefix("~/")
                .and_then(|rest| Some(dirs::home_dir()?.join(rest)))
                .or(Some(self.base.join(name))),
            Some(offer) => offer.folders.iter().map(|[folder, _]| folder.join(name)).find(|path| offer.holds(path)),
        }
    }

    /// Describes where a path was looked for, for an error message.
    pub(super) fn place(self, name: &str) -> String {
        match self.find(name).filter(|_| self.offer.is_none()) {
            Some(path) => path.display().to_string(),
            None => format!("{name} in the folders that this server offers"),
        }
    }

    /// Resolves a path to an absolute folder. The error describes where it was looked for.
    pub(super) fn folder(self, name: &str) -> Result<String, String> {
        let found =
            self.find(name).and_then(|path| path.canonicalize().ok()).filter(|own| own.is_dir() && !name.is_empty());
        found.map(|folder| folder.display().to_string()).ok_or_else(|| self.place(name))
    }

    pub(super) fn admit_source(self, source: &CustomDataset) -> Result<(), String> {
        let is_offered = self.offer.is_none_or(|offer| match source.location() {
            Location::File(path) => offer.holds(path.as_ref()),
            Location::Hub(name) => Offer::lists(&offer.hub_datasets, name),
            Location::Upload(_) | Location::Run(_) => true,
        });
        is_offered.then_some(()).ok_or_else(|| format!("the dataset `{}` is not offered here; {ASK}", source.path))
    }

    /// Refuses a spec that uses anything outside the allowlist. Every spec must pass this check before any file is read
    /// or any server is called for it, including a stored spec and one from a bundle.
    pub fn admit(self, Spec { experiment, folders, endpoints, sources, .. }: &Spec) -> Result<()> {
        let Some(offer) = self.offer else { return Ok(()) };
        let refuse =
            |what: &str, name: &str| Err(Error::Forbidden(format!("the {what} `{name}` is not offered here; {ASK}")));
        if let Some((name, _)) = endpoints.iter().find(|(_, endpoint)| !offer.serves(endpoint)) {
            return refuse("server, with these settings, of the model", name);
        }
        let is_in_folder = |name: &String| folders.get(name).map(|folder| offer.holds(folder.as_ref()));
        let run_here =
            experiment.models.iter().chain(experiment.role_models()).filter(|name| !endpoints.contains_key(*name));
        for name in run_here.chain(&experiment.embedder).filter(|name| !is_control(name)) {
            if !is_in_folder(name).unwrap_or(name == EMBEDDER || Offer::lists(&offer.models, name)) {
                return refuse("model", name);
            }
        }
        if let Some(name) = experiment.adapters().find(|name| is_in_folder(name) != Some(true)) {
            return refuse("adapter", name);
        }
        sources.values().try_for_each(|source| self.admit_source(source)).map_err(Error::Forbidden)
    }
}
