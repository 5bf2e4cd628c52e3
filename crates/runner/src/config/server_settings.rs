//! Parses `server.toml`, in which a shared server's owner lists what experiments may use.

use super::{AccessPolicy, Allowlist, QUICKSTART_MODEL, document::Document, normalise, tables};
use domain::Result;
use serde::{Deserialize, de::IgnoredAny};
use std::path::{Path, PathBuf};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ServerSettings {
    models: Vec<String>,
    hub_datasets: Vec<String>,
    folders: Vec<String>,
    endpoints: Vec<IgnoredAny>,
}

impl Default for ServerSettings {
    /// By default, only the quickstart's model is allowed.
    fn default() -> Self {
        let models = vec![QUICKSTART_MODEL.into()];
        Self { models, hub_datasets: Vec::new(), folders: Vec::new(), endpoints: Vec::new() }
    }
}

impl Allowlist {
    /// Parses `server.toml`. `origin` names the file in errors, and its paths are relative to `base`.
    pub fn parse(text: &str, origin: &str, base: &Path) -> Result<Self> {
        let (text, policy) = (normalise::spaces(text), AccessPolicy::anywhere(base));
        let document = Document::parse(&text, origin)?;
        let ServerSettings { models, hub_datasets, folders, .. } = document.deserialize()?;
        let hub_datasets: Vec<String> = hub_datasets.iter().map(|name| name.trim_start_matches("hf:").into()).collect();
        for (key, names) in [("models", &models), ("hub_datasets", &hub_datasets)] {
            if let Some(name) = names.iter().find(|name| {
                !fetch::Hub::is_model_name(
                    &name.strip_suffix("/*").map_or(name.to_string(), |owner| format!("{owner}/any")),
                )
            }) {
                let problem =
                    format!("`{name}` is neither OWNER/NAME nor OWNER/* on the hub; a folder goes in `folders`");
                return Err(document.error_at_text(key, name, problem));
            }
        }
        let folder = |name: &String| {
            let missing =
                |path| document.error_at_text("folders", name, format!("there is no folder at {path}; check the path"));
            let resolved = PathBuf::from(policy.folder(name).map_err(missing)?);
            Ok([
                policy.find(name).and_then(|path| std::path::absolute(path).ok()).unwrap_or(resolved.clone()),
                resolved,
            ])
        };
        let folders = folders.iter().map(folder).collect::<Result<_>>()?;
        Ok(Self { models, hub_datasets, folders, endpoints: tables::endpoints(&document, policy)? })
    }
}
