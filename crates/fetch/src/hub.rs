//! Models from the Hugging Face hub, kept in the cache that its own clients use.
//!
//! `models--OWNER--NAME/` holds `blobs/CHECKSUM`, links to them in `snapshots/COMMIT/`, and `refs/main`.

use crate::download::{Checksum, Client, Watcher, root_cause};
use domain::{Error, Result, error::Context};
use reqwest::{Method, StatusCode};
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

/// A model's files at one commit.
#[derive(Debug)]
pub struct Snapshot {
    pub folder: PathBuf,
    pub commit: String,
}

/// What the hub says of one file.
struct Listing {
    commit: String,
    etag: String,
}

impl Hub {
    pub fn from_env() -> Result<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let caches = variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".cache")));
        let home = variable("HF_HOME").map(PathBuf::from).or_else(|| Some(caches?.join("huggingface")));
        let home = home.ok_or_else(|| Error::Input("there is no home folder to keep models in; set HF_HOME".into()))?;
        let token = variable("HF_TOKEN").or_else(|| fs::read_to_string(home.join("token")).ok());
        Ok(Self {
            endpoint: variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into()).trim_end_matches('/').into(),
            cache: variable("HF_HUB_CACHE").map_or(home.join("hub"), PathBuf::from),
            token: token.map(|token| token.trim().to_string()).filter(|token| !token.is_empty()),
            offline: variable("HF_HUB_OFFLINE")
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
        let repository = self.repository(name, watch)?;
        if self.offline {
            return repository.cached().ok_or_else(|| repository.not_cached());
        }
        match repository.list("main", "config.json").await {
            Ok(Some(listing)) => repository.fetch_description(listing.commit, vet).await,
            Ok(None) => Err(repository.missing()),
            Err(error) => repository.cached().ok_or(error),
        }
    }

    pub async fn add_weights(&self, name: &str, snapshot: &Snapshot, watch: Watcher<'_>) -> Result<()> {
        let repository = self.repository(name, watch)?;
        if !has_weights(snapshot) {
            if self.offline {
                return Err(repository.not_cached());
            }
            repository.fetch_weights(snapshot).await?;
        }
        repository.mark_as_main(snapshot)
    }

    fn repository<'a>(&'a self, name: &'a str, watch: Watcher<'a>) -> Result<Repository<'a>> {
        if !Self::is_name(name) {
            return Err(Error::Input(format!("`{name}` is not a hub name; write it as owner/model")));
        }
        let client = Client::new(self.token.clone())?;
        let root = self.cache.join(format!("models--{}", name.replace('/', "--")));
        Ok(Repository { hub: self, name, root, lister: client.staying_on_host()?, client, watch })
    }
}

struct Repository<'a> {
    hub: &'a Hub,
    name: &'a str,
    root: PathBuf,
    client: Client,
    lister: Client,
    watch: Watcher<'a>,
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
            self.mark_as_main(&snapshot)?;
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

    fn mark_as_main(&self, snapshot: &Snapshot) -> Result<()> {
        if fs::read_to_string(self.root.join("refs/main")).ok().as_ref() == Some(&snapshot.commit) {
            return Ok(());
        }
        write(&self.root.join("refs/main"), &snapshot.commit).or_failure(self.unwritable())
    }

    async fn require(&self, snapshot: &Snapshot, file: &str) -> Result<()> {
        self.fetch(snapshot, file).await?.then_some(()).ok_or_else(|| {
            Error::Input(format!(
                "`{}` has no {file} on the hub; choose a model with safetensors weights and a tokenizer.json",
                self.name
            ))
        })
    }

    /// Whether the model has this file. If it has, it is now in the snapshot.
    async fn fetch(&self, snapshot: &Snapshot, file: &str) -> Result<bool> {
        let link = snapshot.folder.join(file);
        if link.exists() || self.absence(snapshot, file).exists() {
            return Ok(link.exists());
        }
        let Some(Listing { etag, .. }) = self.list(&snapshot.commit, file).await? else {
            // Only a note, so a read-only cache is no fault.
            let _ = write(&self.absence(snapshot, file), "");
            return Ok(false);
        };
        let blob = self.root.join("blobs").join(&etag);
        if !blob.exists() {
            let checksum =
                if etag.len() == 64 { Checksum::Sha256(etag.clone()) } else { Checksum::GitBlob(etag.clone()) };
            self.client.download(&self.url(&snapshot.commit, file), &blob, &checksum, self.watch).await?;
        }
        fs::create_dir_all(&snapshot.folder).or_failure(self.unwritable())?;
        #[cfg(unix)]
        let linked = std::os::unix::fs::symlink(Path::new("../../blobs").join(&etag), &link);
        #[cfg(not(unix))]
        let linked = fs::hard_link(&blob, &link);
        // The link may be there already: another process's, or one whose blob had been deleted.
        if link.exists() { Ok(true) } else { linked.map(|()| true).or_failure(self.unwritable()) }
    }

    async fn list(&self, revision: &str, file: &str) -> Result<Option<Listing>> {
        let name = self.name;
        let unreachable = |cause: String| {
            Error::Failure(format!(
                "cannot get `{name}` from {} ({cause}); check the connection and run again, or name a local folder",
                self.hub.endpoint
            ))
        };
        let request = self.lister.request(Method::HEAD, &self.url(revision, file));
        let response = request.send().await.map_err(|error| unreachable(root_cause(&error)))?;
        let header = |key: &str| response.headers().get(key).and_then(|value| value.to_str().ok());
        match response.status() {
            StatusCode::NOT_FOUND => return Ok(None),
            _ if header("x-error-code") == Some("GatedRepo") => {
                return Err(Error::Input(format!(
                    "`{name}` is gated; accept its terms at https://huggingface.co/{name}, then set HF_TOKEN to a token of that account"
                )));
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => return Err(self.missing()),
            status if !status.is_success() && !status.is_redirection() => {
                return Err(unreachable(format!("status {status}")));
            }
            _ => {}
        }
        // Both become file names, so they must be the hashes that they should be.
        let hash = |value: &str| {
            let value = value.trim_start_matches("W/").trim_matches('"');
            (matches!(value.len(), 40 | 64) && value.chars().all(|c| c.is_ascii_hexdigit())).then(|| value.to_string())
        };
        let listing =
            header("x-repo-commit").and_then(hash).zip(header("x-linked-etag").or(header("etag")).and_then(hash));
        let (commit, etag) = listing.ok_or_else(|| unreachable(format!("the answer has no checksum for {file}")))?;
        Ok(Some(Listing { commit, etag }))
    }

    /// The cached main branch, if nothing but its weights is missing.
    fn cached(&self) -> Option<Snapshot> {
        let snapshot = self.at(fs::read_to_string(self.root.join("refs/main")).ok()?.trim().into());
        let has = |file: &str| snapshot.folder.join(file).exists();
        // Without these the chat template, an end token or the sampling settings would be missed without a sign.
        let is_settled = |file: &str| has(file) || self.absence(&snapshot, file).exists();
        let is_inline = fs::read_to_string(snapshot.folder.join(TOKENIZER_CONFIG))
            .is_ok_and(|config| config.contains("\"chat_template\""));
        let has_template = is_inline || has(TEMPLATE) || is_settled(TEMPLATE) && is_settled(VISION_TEMPLATE);
        let has_settings = is_settled(TOKENIZER_CONFIG) && is_settled(GENERATION_CONFIG);
        (has("config.json") && has("tokenizer.json") && has_template && has_settings).then_some(snapshot)
    }

    fn at(&self, commit: String) -> Snapshot {
        Snapshot { folder: self.root.join("snapshots").join(&commit), commit }
    }

    /// The note that a commit has no such file.
    fn absence(&self, snapshot: &Snapshot, file: &str) -> PathBuf {
        self.root.join(".no_exist").join(&snapshot.commit).join(file)
    }

    fn url(&self, revision: &str, file: &str) -> String {
        format!("{}/{}/resolve/{revision}/{file}", self.hub.endpoint, self.name)
    }

    fn missing(&self) -> Error {
        Error::Input(format!(
            "`{}` is not a folder here, and the hub offers no such model; check the spelling, and set HF_TOKEN if it is private or gated",
            self.name
        ))
    }

    fn not_cached(&self) -> Error {
        Error::Input(format!(
            "`{}` is not wholly in the cache, and HF_HUB_OFFLINE is set; unset it to download the model",
            self.name
        ))
    }

    fn unwritable(&self) -> String {
        format!("cannot write to {}; free some space, or set HF_HOME", self.root.display())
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

/// Writes a small file whole or not at all.
fn write(path: &Path, text: &str) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let draft = folder.join(format!(".{}.partial", std::process::id()));
    fs::write(&draft, text)?;
    fs::rename(draft, path)
}
