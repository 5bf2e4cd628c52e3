//! Lists the paths, server addresses and variable names in some runs' settings, each with the text that replaces it.

use super::patterns::{self, HOST, SERVER, VARIABLE, last_part};
use crate::Environment;
use domain::{
    experiment::custom_dataset::Location,
    results::run::{Run, Spec},
    seed::digest,
};
use std::collections::{BTreeMap, BTreeSet};

pub struct Replacement {
    pub value: String,
    pub shown: String,
    /// Whether the value cannot be mistaken for an ordinary word or a fraction. Only such values are also replaced in
    /// questions and replies.
    pub is_unmistakable: bool,
}

pub struct Known {
    pub replacements: Vec<Replacement>,
    /// Maps each alias back to the real name.
    pub names: BTreeMap<String, String>,
}

impl Known {
    pub fn of(runs: &[Run], environment: &Environment) -> Self {
        let (specs, mut found) = (|| runs.iter().map(|run| &run.spec), BTreeMap::new());
        let mut add = |value: &str, shown: &str, is_unmistakable| {
            found.entry(value.to_string()).or_insert((shown.to_string(), is_unmistakable));
        };
        let aliases = aliases(specs());
        aliases.iter().for_each(|(name, alias)| add(name, alias, patterns::is_path(name)));
        for Spec { experiment, folders, endpoints, sources, .. } in specs() {
            for (name, folder) in folders {
                add(folder, aliases.get(name).map_or(last_part(folder), String::as_str), true);
            }
            let files = sources.values().filter(|own| matches!(own.location(), Location::File(_))).map(|own| &own.path);
            let tokenizers = endpoints.values().flat_map(|own| &own.tokenizer).filter(|own| patterns::is_path(own));
            for path in files.chain(tokenizers).chain(&experiment.prompts) {
                add(path, last_part(path), patterns::is_path(path));
            }
            for endpoint in endpoints.values() {
                add(&endpoint.url, SERVER, true);
                let authority = endpoint.url.split('/').nth(2).unwrap_or_default();
                let host =
                    authority.rsplit_once(':').filter(|_| !authority.ends_with(']')).map_or(authority, |own| own.0);
                // A host that is one plain word, such as `judge`, is replaced only together with its port or its
                // scheme.
                for name in [authority, host].into_iter().filter(|own| own.contains(|own: char| !own.is_alphabetic())) {
                    add(name, HOST, name != host);
                }
                endpoint.connection.api_key_env.iter().for_each(|name| add(name, VARIABLE, name.contains('_')));
            }
        }
        add(&environment.home.display().to_string(), "THROUGHLINE_HOME", true);
        add(&environment.hub.cache.display().to_string(), "HF_HUB_CACHE", false);
        let found = found.into_iter().filter(|(value, (shown, _))| !value.is_empty() && value != shown);
        let replacement = |(value, (shown, is_unmistakable))| Replacement { value, shown, is_unmistakable };
        let replacements: Vec<_> = found.map(replacement).collect();
        Self { replacements, names: aliases.into_iter().map(|(name, alias)| (alias, name)).collect() }
    }
}

/// Chooses the alias of each model, dataset and adapter. Different names get different aliases.
fn aliases<'a>(specs: impl Iterator<Item = &'a Spec>) -> BTreeMap<String, String> {
    let mut plain = BTreeMap::new();
    for Spec { experiment, folders, sources, endpoints, .. } in specs {
        let models = experiment.models.iter().chain(experiment.role_models()).chain(&experiment.embedder);
        for name in models.chain(&experiment.datasets).chain(experiment.adapters()) {
            // A relative path can look just like a name on the hub, so we check how the run resolved it.
            let is_file = sources.get(name).is_some_and(|own| matches!(own.location(), Location::File(_)));
            let is_host = endpoints.values().any(|own| own.url.split('/').nth(2).is_some_and(|own| own == name));
            let shown = match name {
                _ if is_file || folders.contains_key(name) => last_part(name).into(),
                _ if is_host => HOST.into(),
                _ => patterns::in_name(name),
            };
            if shown != *name || !plain.contains_key(name) {
                plain.insert(name.clone(), shown);
            }
        }
    }
    let mut seen = BTreeSet::new();
    let shared: BTreeSet<String> = plain.values().filter(|shown| !seen.insert(*shown)).cloned().collect();
    let alias = |(name, shown): (String, String)| match shared.contains(&shown) && shown != name {
        true => (name.clone(), format!("{shown}-{}", &digest(&name)[..6])),
        false => (name, shown),
    };
    plain.into_iter().map(alias).collect()
}
