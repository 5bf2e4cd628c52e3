//! Models from the Hugging Face hub, kept in the cache that its own clients use.

use crate::{
    download::Watcher,
    repository::{Kind, Repository, WhenBusy},
};
use domain::{Error, Result};
use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";
const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
const TEMPLATE: &str = "chat_template.jinja";
const VISION_TEMPLATE: &str = "chat_template.json";
const GENERATION_CONFIG: &str = "generation_config.json";
const OPTIONAL: [&str; 5] = [TOKENIZER_CONFIG, GENERATION_CONFIG, "special_tokens_map.json", TEMPLATE, VISION_TEMPLATE];

#[derive(Clone)]
pub struct Hub {
    pub endpoint: String,
    pub cache: PathBuf,
    pub token: Option<String>,
    pub offline: bool,
}

/// A repository's files at one commit.
#[derive(Debug)]
pub struct Snapshot {
    pub folder: PathBuf,
    pub commit: String,
}

impl Hub {
    pub fn from_env() -> Result<Self> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    /// Reads the variables that Hugging Face's own clients do, in their order, with `~` and `$NAME` expanded in paths.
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

    /// [`Self::describe`], then [`Self::add_weights`].
    pub async fn snapshot(
        &self,
        name: &str,
        vet: impl Fn(&Path) -> Result<()>,
        watch: Watcher<'_>,
    ) -> Result<Snapshot> {
        let snapshot = self.describe(name, vet, watch).await?;
        self.add_weights(name, &snapshot, watch).await.map(|()| snapshot)
    }

    /// The model's main branch, without its weights. `vet` sees the folder when it has only `config.json`, and can
    /// spare the rest. When the hub cannot be reached, a cached copy serves.
    pub async fn describe(
        &self,
        name: &str,
        vet: impl Fn(&Path) -> Result<()>,
        watch: Watcher<'_>,
    ) -> Result<Snapshot> {
        let repository = Repository::new(self, Kind::Model, name, watch)?;
        if self.offline {
            return repository.cached().ok_or_else(|| repository.not_cached());
        }
        let when_busy = if repository.cached().is_some() { WhenBusy::GiveUp } else { WhenBusy::Wait };
        match repository.list("main", "config.json", when_busy).await {
            Ok(Some(listing)) => repository.fetch_description(listing.commit, vet).await,
            Ok(None) => Err(repository.missing()),
            Err(error) => repository.cached().ok_or(error),
        }
    }

    /// Whether the hub answers for this model. Nothing is downloaded.
    pub async fn reach(&self, name: &str) -> Result<()> {
        let repository = Repository::new(self, Kind::Model, name, &|_| ())?;
        repository.list("main", "config.json", WhenBusy::GiveUp).await?.map(drop).ok_or_else(|| repository.missing())
    }

    pub async fn add_weights(&self, name: &str, snapshot: &Snapshot, watch: Watcher<'_>) -> Result<()> {
        let repository = Repository::new(self, Kind::Model, name, watch)?;
        if !has_weights(snapshot) {
            if self.offline {
                return Err(repository.not_cached());
            }
            repository.fetch_weights(snapshot).await?;
        }
        repository.mark("main", snapshot)
    }
}

impl Repository<'_> {
    async fn fetch_description(&self, commit: String, vet: impl Fn(&Path) -> Result<()>) -> Result<Snapshot> {
        let snapshot = self.at(commit);
        self.require(&snapshot, "config.json").await?;
        vet(&snapshot.folder)?;
        self.require(&snapshot, "tokenizer.json").await?;
        for file in OPTIONAL {
            self.fetch(&snapshot, file).await?;
        }
        // An earlier commit that is here whole stays the one to use offline, until this one has its weights too.
        if !self.cached().as_ref().is_some_and(has_weights) {
            self.mark("main", &snapshot)?;
        }
        Ok(snapshot)
    }

    async fn fetch_weights(&self, snapshot: &Snapshot) -> Result<()> {
        if !self.fetch(snapshot, WEIGHTS).await? {
            let shards = if self.fetch(snapshot, INDEX).await? { shards(&snapshot.folder) } else { None };
            for shard in shards.unwrap_or([WEIGHTS.into()].into()) {
                self.require(snapshot, &shard).await?;
            }
        }
        Ok(())
    }

    async fn require(&self, snapshot: &Snapshot, file: &str) -> Result<()> {
        self.fetch(snapshot, file).await?.then_some(()).ok_or_else(|| {
            Error::Input(format!(
                "`{}` has no {file} on the hub; choose a model with safetensors weights and a tokenizer.json",
                self.name
            ))
        })
    }

    /// The cached main branch, if nothing but its weights is missing.
    fn cached(&self) -> Option<Snapshot> {
        let snapshot = self.marked("main")?;
        let has = |file: &str| snapshot.folder.join(file).exists();
        // Without these the chat template, an end token or the sampling settings would be missed without a sign.
        let is_settled = |file: &str| has(file) || self.absence_notes(&snapshot, file).iter().any(|note| note.exists());
        let is_inline = fs::read_to_string(snapshot.folder.join(TOKENIZER_CONFIG))
            .is_ok_and(|config| config.contains("\"chat_template\""));
        let has_template = is_inline || has(TEMPLATE) || is_settled(TEMPLATE) && is_settled(VISION_TEMPLATE);
        let has_settings = is_settled(TOKENIZER_CONFIG) && is_settled(GENERATION_CONFIG);
        (has("config.json") && has("tokenizer.json") && has_template && has_settings).then_some(snapshot)
    }
}

fn has_weights(snapshot: &Snapshot) -> bool {
    let has = |file: &str| snapshot.folder.join(file).exists();
    has(WEIGHTS) || shards(&snapshot.folder).is_some_and(|shards| shards.iter().all(|shard| has(shard)))
}

fn shards(folder: &Path) -> Option<BTreeSet<String>> {
    let index: serde_json::Value = serde_json::from_slice(&fs::read(folder.join(INDEX)).ok()?).ok()?;
    let plain = |file: &serde_json::Value| file.as_str().filter(|file| !file.contains(['/', '\\'])).map(String::from);
    index["weight_map"].as_object()?.values().map(plain).collect()
}
