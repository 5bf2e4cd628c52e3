//! Downloads a model's files from the Hugging Face hub, or finds them in the cache.

use crate::{
    download::ProgressCallback,
    hub::Hub,
    repository::{Repository, RepositoryKind, Snapshot, WhenBusy},
};
use domain::{Error, Result};
use std::{collections::BTreeSet, fs, path::Path};

const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";
const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
const TEMPLATE: &str = "chat_template.jinja";
const VISION_TEMPLATE: &str = "chat_template.json";
const GENERATION_CONFIG: &str = "generation_config.json";
const OPTIONAL_FILES: [&str; 5] =
    [TOKENIZER_CONFIG, GENERATION_CONFIG, "special_tokens_map.json", TEMPLATE, VISION_TEMPLATE];

impl Hub {
    /// Downloads a whole model: [`Self::describe`], then [`Self::add_weights`].
    pub async fn snapshot(
        &self,
        name: &str,
        check_config: impl Fn(&Path) -> Result<()>,
        on_progress: ProgressCallback<'_>,
    ) -> Result<Snapshot> {
        let snapshot = self.describe(name, check_config, on_progress).await?;
        self.add_weights(name, &snapshot, on_progress).await.map(|()| snapshot)
    }

    /// Downloads the configuration and tokenizer from the model's main branch, but not its weights. If the hub cannot
    /// be reached, a cached copy is used.
    ///
    /// `check_config` is called with the folder as soon as it has `config.json`, and can reject the model before
    /// anything else is downloaded. For a GGUF file, it is called with the file's path as soon as its header is there.
    pub async fn describe(
        &self,
        name: &str,
        check_config: impl Fn(&Path) -> Result<()>,
        on_progress: ProgressCallback<'_>,
    ) -> Result<Snapshot> {
        if let Some(file) = Self::split_gguf_name(name) {
            let model = self.describe_gguf(file, on_progress).await?;
            return check_config(&model.folder).map(|()| model);
        }
        let repository = Repository::new(self, RepositoryKind::Model, name, on_progress)?;
        if self.offline {
            return repository.cached().ok_or_else(|| repository.not_cached());
        }
        let when_busy = if repository.cached().is_some() { WhenBusy::GiveUp } else { WhenBusy::Wait };
        match repository.file_metadata("main", "config.json", when_busy).await {
            Ok(Some(metadata)) => repository.fetch_metadata_files(metadata.commit, check_config).await,
            Ok(None) if name.to_lowercase().contains("gguf") => Err(Error::Input(format!(
                "the hub has no config.json in `{name}`; name one of its GGUF files, as in `{name}/FILE.gguf`"
            ))),
            Ok(None) => Err(repository.not_found()),
            Err(error) => repository.cached().ok_or(error),
        }
    }

    /// Checks that the hub can be reached and has this model. Nothing is downloaded.
    pub async fn check_reachable(&self, name: &str) -> Result<()> {
        let repository = Repository::new(self, RepositoryKind::Model, name, &|_| ())?;
        repository
            .file_metadata("main", "config.json", WhenBusy::GiveUp)
            .await?
            .map(drop)
            .ok_or_else(|| repository.not_found())
    }

    /// Downloads the weights into a snapshot from [`Self::describe`], unless they are already cached.
    pub async fn add_weights(&self, name: &str, snapshot: &Snapshot, on_progress: ProgressCallback<'_>) -> Result<()> {
        if let Some(file) = Self::split_gguf_name(name) {
            return self.add_gguf(file, snapshot, on_progress).await;
        }
        let repository = Repository::new(self, RepositoryKind::Model, name, on_progress)?;
        if !has_weights(snapshot) {
            if self.offline {
                return Err(repository.not_cached());
            }
            repository.fetch_weights(snapshot).await?;
        }
        repository.write_ref("main", snapshot)
    }
}

impl Repository<'_> {
    async fn fetch_metadata_files(
        &self,
        commit: String,
        check_config: impl Fn(&Path) -> Result<()>,
    ) -> Result<Snapshot> {
        let snapshot = self.snapshot_at(commit);
        self.require(&snapshot, "config.json").await?;
        check_config(&snapshot.folder)?;
        self.require(&snapshot, "tokenizer.json").await?;
        for file in OPTIONAL_FILES {
            self.fetch(&snapshot, file).await?;
        }
        // If an earlier commit is cached with its weights, leave `main` pointing to that commit until the new commit
        // has weights too, so that the model still loads offline.
        if !self.cached().as_ref().is_some_and(has_weights) {
            self.write_ref("main", &snapshot)?;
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

    /// The cached snapshot of the main branch, if it has every file that we need, apart from the weights.
    fn cached(&self) -> Option<Snapshot> {
        let snapshot = self.read_ref("main")?;
        let has = |file: &str| snapshot.folder.join(file).exists();
        // An optional file must be either cached or known not to exist. Otherwise the chat template, an end token or
        // the sampling settings could be silently missing.
        let is_present_or_known_absent =
            |file: &str| has(file) || self.absence_markers(&snapshot, file).iter().any(|marker| marker.exists());
        let is_inline = fs::read_to_string(snapshot.folder.join(TOKENIZER_CONFIG))
            .is_ok_and(|config| config.contains("\"chat_template\""));
        let has_template = is_inline
            || has(TEMPLATE)
            || is_present_or_known_absent(TEMPLATE) && is_present_or_known_absent(VISION_TEMPLATE);
        let has_settings =
            is_present_or_known_absent(TOKENIZER_CONFIG) && is_present_or_known_absent(GENERATION_CONFIG);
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
