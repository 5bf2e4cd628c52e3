//! Downloads a dataset's files from the Hugging Face hub, or finds them in the cache.

use crate::{
    Hub, Snapshot,
    download::ProgressCallback,
    http::root_cause,
    repository::{Repository, RepositoryKind, WhenBusy, is_hash, percent_encoded, write_atomically},
};
use domain::{Error, Result, error::Context};
use reqwest::{Method, StatusCode};
use serde_json::Value;
use std::{collections::BTreeMap, fs, path::PathBuf};

/// What a dataset's repository holds at one commit.
#[derive(Debug, Default)]
pub struct DatasetContents {
    /// The size of each file in bytes, by path. The size is 0 if the hub does not give it.
    pub files: BTreeMap<String, u64>,
    /// The dataset card: the YAML metadata at the top of the README.
    pub card: Value,
}

impl Hub {
    /// Downloads the files that `choose` picks, and returns their paths in the cache. If the hub cannot be reached, a
    /// cached copy is used.
    pub async fn dataset(
        &self,
        name: &str,
        revision: &str,
        choose: impl Fn(&DatasetContents) -> Result<Vec<String>>,
        on_progress: ProgressCallback<'_>,
    ) -> Result<Vec<PathBuf>> {
        let repository = Repository::new(self, RepositoryKind::Dataset, name, on_progress)?;
        if !stays_inside(revision) {
            return Err(Error::Input(format!("`{revision}` is not a revision; give a branch, a tag or a commit")));
        }
        let known = repository.cached_contents(revision);
        let cached = |otherwise: Error| {
            let (snapshot, contents) = known.as_ref().ok_or_else(|| otherwise.clone())?;
            let paths: Vec<PathBuf> = choose(contents)?.iter().map(|file| snapshot.folder.join(file)).collect();
            if paths.iter().all(|path| path.exists()) { Ok(paths) } else { Err(otherwise) }
        };
        if self.offline {
            return cached(repository.not_cached());
        }
        let when_busy = if cached(repository.not_cached()).is_ok() { WhenBusy::GiveUp } else { WhenBusy::Wait };
        let (snapshot, info) = match repository.info(revision, when_busy).await {
            Err(error @ Error::Failure(_)) => return cached(error),
            answer => answer?,
        };
        let mut paths = Vec::new();
        for file in choose(&contents(&info))? {
            if !repository.fetch(&snapshot, &file).await? {
                return Err(repository.unreachable(format!("it lists {file}, but does not serve it")));
            }
            paths.push(snapshot.folder.join(file));
        }
        let info_path = repository.info_path(&snapshot);
        if !info_path.exists() {
            write_atomically(&info_path, info.to_string()).or_failure(repository.unwritable())?;
        }
        repository.write_ref(revision, &snapshot).map(|()| paths)
    }
}

impl Repository<'_> {
    async fn info(&self, revision: &str, when_busy: WhenBusy) -> Result<(Snapshot, Value)> {
        let url = format!(
            "{}/api/datasets/{}/revision/{}?blobs=true",
            self.hub.endpoint,
            self.name,
            percent_encoded(revision)
        );
        let response = Some(self.send(Method::GET, &url, when_busy).await?)
            .filter(|response| response.status() != StatusCode::NOT_FOUND);
        let response = response.ok_or_else(|| match revision {
            "main" => self.not_found(),
            _ => Error::Input(format!("the hub has no `{}` at `revision = \"{revision}\"`; check both", self.name)),
        })?;
        let body = response.bytes().await.map_err(|error| self.unreachable(root_cause(&error)))?;
        let info: Value = serde_json::from_slice(&body).unwrap_or_default();
        let commit = info["sha"].as_str().filter(|commit| is_hash(commit));
        let commit = commit.ok_or_else(|| self.unreachable("the answer names no commit".into()))?;
        Ok((self.snapshot_at(commit.into()), info))
    }

    fn cached_contents(&self, revision: &str) -> Option<(Snapshot, DatasetContents)> {
        let snapshot = self.read_ref(revision)?;
        let info = serde_json::from_slice(&fs::read(self.info_path(&snapshot)).ok()?).ok()?;
        Some((snapshot, contents(&info)))
    }

    /// Where the hub's list of the dataset's files is cached. Offline, that list is the only way to tell whether a
    /// shard is missing from the snapshot's folder.
    fn info_path(&self, snapshot: &Snapshot) -> PathBuf {
        self.root.join(".contents").join(format!("{}.json", snapshot.commit))
    }
}

fn contents(info: &Value) -> DatasetContents {
    let file = |file: &Value| {
        let path = file["rfilename"].as_str().filter(|path| stays_inside(path))?;
        Some((path.to_string(), file["size"].as_u64().unwrap_or(0)))
    };
    let files = info["siblings"].as_array().into_iter().flatten().filter_map(file).collect();
    DatasetContents { files, card: info["cardData"].clone() }
}

/// Whether a relative path stays inside the folder that it is joined to.
fn stays_inside(path: &str) -> bool {
    let has_drive = cfg!(windows) && path.contains(':');
    !has_drive && path.split('/').all(|part| !matches!(part, "" | "." | "..") && !part.contains(['\\', '\0']))
}
