//! The settings of the Hugging Face hub: its address, cache folder, token and offline mode.

use domain::{Error, Result};
use std::{fs, path::PathBuf};

/// A client for the Hugging Face hub. It shares its cache with Hugging Face's own clients.
#[derive(Clone)]
pub struct Hub {
    pub endpoint: String,
    pub cache: PathBuf,
    pub token: Option<String>,
    pub offline: bool,
}

impl Hub {
    pub fn from_env() -> Result<Self> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    /// Reads the same environment variables as Hugging Face's own clients, with the same precedence. `~` and `$NAME`
    /// are expanded in paths.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let first = |names: &[&str]| names.iter().find_map(|name| variable(name).filter(|value| !value.is_empty()));
        let user = || dirs::home_dir()?.into_os_string().into_string().ok();
        let expanded = |path: String| PathBuf::from(&*shellexpand::full_with_context_no_errors(&path, user, &variable));
        let path = |names: &[&str]| first(names).map(expanded);
        let caches = path(&["XDG_CACHE_HOME"]).or_else(|| Some(dirs::home_dir()?.join(".cache")));
        let home = path(&["HF_HOME"]).or_else(|| Some(caches?.join("huggingface")));
        let home = home.ok_or_else(|| Error::Input("there is no home folder to keep models in; set HF_HOME".into()))?;
        let saved = || fs::read_to_string(path(&["HF_TOKEN_PATH"]).unwrap_or(home.join("token"))).ok();
        let token = first(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]).or_else(saved);
        Ok(Self {
            endpoint: first(&["HF_ENDPOINT"]).unwrap_or("https://huggingface.co".into()).trim_end_matches('/').into(),
            cache: path(&["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"]).unwrap_or(home.join("hub")),
            token: token.map(|token| token.trim().to_string()).filter(|token| !token.is_empty()),
            offline: first(&["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])
                .is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str())),
        })
    }

    /// Whether `name` has the form `owner/model`, or `model`.
    pub fn is_name(name: &str) -> bool {
        let is_part = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        name.split('/').count() <= 2 && name.split('/').all(is_part)
    }
}
