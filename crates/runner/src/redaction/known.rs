//! Lists the paths, server addresses and variable names in some runs' settings, each with the text that replaces it.

use super::patterns::{self, HOST, SERVER, VARIABLE, last_part};
use crate::environment::Environment;
use domain::{
    experiment::custom_dataset::Location,
    results::run::{Run, Spec},
    seed::digest,
};
use std::collections::{BTreeMap, BTreeSet};

#[derive(serde::Serialize)]
pub struct Replacement {
    pub value: String,
    pub redacted: String,
    /// Whether the value cannot be mistaken for an ordinary word or a fraction. Only such values are also replaced in
    /// questions and replies.
    pub is_unmistakable: bool,
}

pub struct KnownValues {
    pub replacements: Vec<Replacement>,
    /// Maps each alias back to the real name.
    pub names: BTreeMap<String, String>,
}

impl KnownValues {
    pub fn of(runs: &[Run], environment: &Environment) -> Self {
        let (specs, mut by_value) = (|| runs.iter().map(|run| &run.spec), BTreeMap::new());
        let mut add = |value: &str, redacted: &str, is_unmistakable| {
            by_value.entry(value.to_string()).or_insert((redacted.to_string(), is_unmistakable));
        };
        let aliases = aliases(specs());
        aliases.iter().for_each(|(name, alias)| add(name, alias, patterns::is_path(name)));
        for Spec { experiment, folders, endpoints, sources, .. } in specs() {
            for (name, folder) in folders {
                add(folder, aliases.get(name).map_or(last_part(folder), String::as_str), true);
            }
            let files = sources
                .values()
                .filter(|source| matches!(source.location(), Location::File(_)))
                .map(|source| &source.path);
            let tokenizers =
                endpoints.values().flat_map(|endpoint| &endpoint.tokenizer).filter(|name| patterns::is_path(name));
            for path in files.chain(tokenizers).chain(&experiment.prompts) {
                add(path, last_part(path), patterns::is_path(path));
            }
            for endpoint in endpoints.values() {
                add(&endpoint.url, SERVER, true);
                let authority = endpoint.url.split('/').nth(2).unwrap_or_default();
                let host =
                    authority.rsplit_once(':').filter(|_| !authority.ends_with(']')).map_or(authority, |parts| parts.0);
                // A host that is one plain word, such as `judge`, is replaced only together with its port or its
                // scheme.
                for name in
                    [authority, host].into_iter().filter(|name| name.contains(|letter: char| !letter.is_alphabetic()))
                {
                    add(name, HOST, name != host);
                }
                endpoint.connection.api_key_env.iter().for_each(|name| add(name, VARIABLE, name.contains('_')));
            }
        }
        add(&environment.home.display().to_string(), "THROUGHLINE_HOME", true);
        add(&environment.hub.cache.display().to_string(), "HF_HUB_CACHE", false);
        let by_value = by_value.into_iter().filter(|(value, (redacted, _))| !value.is_empty() && value != redacted);
        let replacement = |(value, (redacted, is_unmistakable))| Replacement { value, redacted, is_unmistakable };
        let replacements: Vec<_> = by_value.map(replacement).collect();
        Self { replacements, names: aliases.into_iter().map(|(name, alias)| (alias, name)).collect() }
    }
}

/// Chooses the alias of each model, dataset and adapter: the name that redacted output shows for it. Different names
/// get different aliases.
fn aliases<'a>(specs: impl Iterator<Item = &'a Spec>) -> BTreeMap<String, String> {
    let mut plain = BTreeMap::new();
    for Spec { experiment, folders, sources, endpoints, .. } in specs {
        let models = experiment.models.iter().chain(experiment.role_models()).chain(&experiment.embedder);
        for name in models.chain(&experiment.datasets).chain(experiment.adapters()) {
            // A relative path can look just like a name on the hub, so we check how the run resolved it.
            let is_file = sources.get(name).is_some_and(|source| matches!(source.location(), Location::File(_)));
            let is_host =
                endpoints.values().any(|endpoint| endpoint.url.split('/').nth(2).is_some_and(|host| host == name));
            let redacted = match name {
                _ if is_file || folders.contains_key(name) => last_part(name).into(),
                _ if is_host => HOST.into(),
                _ => patterns::redact_name(name),
            };
            if redacted != *name || !plain.contains_key(name) {
                plain.insert(name.clone(), redacted);
            }
        }
    }
    let mut seen = BTreeSet::new();
    let shared: BTreeSet<String> = plain.values().filter(|redacted| !seen.insert(*redacted)).cloned().collect();
    let alias = |(name, redacted): (String, String)| match shared.contains(&redacted) && redacted != name {
        true => (name.clone(), format!("{redacted}-{}", &digest(&name)[..6])),
        false => (name, redacted),
    };
    plain.into_iter().map(alias).collect()
}
