//! Decides which models, servers and files an experiment may use. The command line may use anything. A shared server
//! allows only what its owner lists in `server.toml`.

use domain::{
    Error, Result,
    experiment::{
        DEFAULT_EMBEDDER,
        catalogue::AllowedResources,
        custom_dataset::{CustomDataset, Location},
        intervention::{Intervention, UserAdapter},
    },
    model::{
        endpoint::{DEFAULT_CONCURRENCY, Endpoint},
        gguf,
    },
    results::{calibration::is_control, run::Spec},
};
use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

const ADVICE: &str = "the New run page lists what is, and an owner can add to that in server.toml";

/// Resolves the paths in an experiment, and enforces the allowlist if there is one.
#[derive(Clone, Copy)]
pub struct AccessPolicy<'a> {
    /// The folder that paths are relative to when there is no allowlist.
    pub base: &'a Path,
    pub allowlist: Option<&'a Allowlist>,
}

/// The allowlist of a shared server, parsed from its `server.toml`.
pub struct Allowlist {
    pub(super) models: Vec<String>,
    pub(super) hub_datasets: Vec<String>,
    /// Each allowed folder twice: as it was written, and with its symbolic links resolved.
    pub(super) folders: Vec<[PathBuf; 2]>,
    pub(crate) endpoints: BTreeMap<String, Endpoint>,
}

impl Allowlist {
    /// Whether a path is inside an allowed folder, both as written and after following its symbolic links.
    fn contains_path(&self, path: &Path) -> bool {
        let is_within = |path: &Path| self.folders.iter().flatten().any(|folder| path.starts_with(folder));
        is_within(path)
            && path.components().all(|part| part != Component::ParentDir)
            && path.canonicalize().is_ok_and(|resolved| is_within(&resolved))
    }

    /// Whether a hub name matches any of the patterns. A pattern is an exact name or `OWNER/*`.
    fn matches_any(patterns: &[String], name: &str) -> bool {
        let fits = |pattern: &String| match pattern.strip_suffix("/*") {
            Some(owner) => name.split_once('/').is_some_and(|(prefix, _)| prefix.eq_ignore_ascii_case(owner)),
            None => pattern.eq_ignore_ascii_case(name),
        };
        fetch::Hub::is_model_name(name) && patterns.iter().any(fits)
    }

    /// Whether an endpoint in the allowlist has the URL, model and API key variable of `asked`, and `asked` stays
    /// within that endpoint's concurrency and budget. If `asked` names a tokenizer, that must match too.
    fn allows_endpoint(&self, asked: &Endpoint) -> bool {
        self.endpoints.values().any(|listed| {
            (listed.provider, &listed.url, &listed.name, &listed.connection.api_key_env)
                == (asked.provider, &asked.url, &asked.name, &asked.connection.api_key_env)
                && (asked.tokenizer.is_none() || asked.tokenizer == listed.tokenizer)
                && (asked.connection.concurrency == listed.connection.concurrency
                    || asked
                        .connection
                        .concurrency
                        .is_some_and(|most| most <= listed.connection.concurrency.unwrap_or(DEFAULT_CONCURRENCY)))
                && (listed.connection.batch || !asked.connection.batch)
                && asked.connection.budget.unwrap_or(u64::MAX) <= listed.connection.budget.unwrap_or(u64::MAX)
        })
    }
}

impl<'a> AccessPolicy<'a> {
    /// The policy for requests to a server. With no allowlist, paths are relative to the working directory.
    pub(crate) fn of_server(allowlist: Option<&'a Allowlist>) -> Self {
        Self { base: Path::new(""), allowlist }
    }

    /// A policy that allows everything, and resolves paths against `base`.
    pub fn anywhere(base: &'a Path) -> Self {
        Self { base, allowlist: None }
    }

    /// The allowlist as the New run page shows it. `None` if everything is allowed.
    pub fn offered(self) -> Option<AllowedResources> {
        let Allowlist { models, hub_datasets, folders, endpoints } = self.allowlist?;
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
        match self.allowlist {
            None => name
                .strip_prefix("~/")
                .and_then(|rest| Some(dirs::home_dir()?.join(rest)))
                .or(Some(self.base.join(name))),
            Some(allowlist) => {
                allowlist.folders.iter().map(|[folder, _]| folder.join(name)).find(|path| allowlist.contains_path(path))
            }
        }
    }

    /// Describes where a path was looked for, for an error message.
    pub(super) fn describe_location(self, name: &str) -> String {
        match self.find(name).filter(|_| self.allowlist.is_none()) {
            Some(path) => path.display().to_string(),
            None => format!("{name} in the folders that this server offers"),
        }
    }

    /// Resolves a path to an absolute folder. The error describes where it was looked for.
    pub(super) fn folder(self, name: &str) -> Result<String, String> {
        let resolved =
            self.find(name).and_then(|path| path.canonicalize().ok()).filter(|path| path.is_dir() && !name.is_empty());
        resolved.map(|folder| folder.display().to_string()).ok_or_else(|| self.describe_location(name))
    }

    /// Like [`Self::folder`], but a GGUF file is accepted too.
    pub(super) fn model_path(self, name: &str) -> Result<String, String> {
        let file = self.find(name).filter(|path| gguf::has_extension(path) && path.is_file());
        // Only the folder's links are resolved. The file may link to a name without the extension, as in the hub's
        // cache.
        let resolved = file.and_then(|file| {
            Some(std::path::absolute(&file).ok()?.parent()?.canonicalize().ok()?.join(file.file_name()?))
        });
        resolved.map_or_else(|| self.folder(name), |file| Ok(file.display().to_string()))
    }

    pub(super) fn admit_source(self, source: &CustomDataset) -> Result<(), String> {
        let is_offered = self.allowlist.is_none_or(|allowlist| match source.location() {
            Location::File(path) => allowlist.contains_path(path.as_ref()),
            Location::Hub(name) => Allowlist::matches_any(&allowlist.hub_datasets, name),
            Location::Upload(_) | Location::Run(_) => true,
        });
        is_offered.then_some(()).ok_or_else(|| format!("the dataset `{}` is not offered here; {ADVICE}", source.path))
    }

    /// Refuses a spec that uses anything outside the allowlist. Every spec must pass this check before any file is read
    /// or any server is called for it, including a stored spec and one from a bundle.
    pub fn admit(self, Spec { experiment, folders, endpoints, sources, .. }: &Spec) -> Result<()> {
        let Some(allowlist) = self.allowlist else { return Ok(()) };
        let refuse = |key: &str, what: &str, name: &str| {
            Err(Error::Forbidden(format!("the {what} `{name}` is not offered here; {ADVICE}")).at_key(key))
        };
        if let Some((name, _)) = endpoints.iter().find(|(_, endpoint)| !allowlist.allows_endpoint(endpoint)) {
            return refuse(experiment.key_of_model(name), "server, with these settings, of the model", name);
        }
        let is_in_folder = |name: &String| folders.get(name).map(|folder| allowlist.contains_path(folder.as_ref()));
        let run_here = experiment
            .tested_models()
            .iter()
            .chain(experiment.role_models())
            .filter(|name| !endpoints.contains_key(*name));
        for name in run_here.chain(&experiment.embedder).filter(|name| !is_control(name)) {
            if !is_in_folder(name)
                .unwrap_or(name == DEFAULT_EMBEDDER || Allowlist::matches_any(&allowlist.models, name))
            {
                return refuse(experiment.key_of_model(name), "model", name);
            }
        }
        for (index, intervention) in experiment.interventions.iter().enumerate() {
            if let Intervention::Adapter(UserAdapter { adapter, .. }) = intervention
                && is_in_folder(adapter) != Some(true)
            {
                return refuse(&format!("interventions.{index}.adapter"), "adapter", adapter);
            }
        }
        let admitted = sources.values().try_for_each(|source| self.admit_source(source));
        admitted.map_err(|problem| Error::Forbidden(problem).at_key("datasets"))
    }
}
