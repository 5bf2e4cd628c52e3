//! One repository on the hub, and its folder in the cache that we share with Hugging Face's own clients.
//!
//! The folder is `models--OWNER--NAME/` or `datasets--OWNER--NAME/`. It holds file contents in `blobs/CHECKSUM`, links
//! to them in `snapshots/COMMIT/`, and each branch's commit in `refs/BRANCH`.

use crate::{
    Hub,
    checksum::Checksum,
    download::{Client, ProgressCallback},
    http::root_cause,
    retry::send_with_retries,
};
use domain::{Error, Result, error::Context};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, Response, StatusCode};
use std::{
    fs,
    path::{Path, PathBuf},
};

#[derive(Clone, Copy, PartialEq)]
pub enum RepositoryKind {
    Model,
    Dataset,
}

impl RepositoryKind {
    fn noun(self) -> &'static str {
        if self == Self::Model { "model" } else { "dataset" }
    }
}

pub struct Repository<'a> {
    pub hub: &'a Hub,
    pub name: &'a str,
    pub root: PathBuf,
    kind: RepositoryKind,
    client: Client,
    same_host_client: Client,
    on_progress: ProgressCallback<'a>,
}

/// What to do if the hub answers 429 or 5xx. There is no need to wait if a cached copy can be used.
#[derive(Clone, Copy)]
pub enum WhenBusy {
    Wait,
    GiveUp,
}

/// The commit and the checksum that the hub reports for one file.
pub struct FileMetadata {
    pub commit: String,
    etag: String,
}

impl<'a> Repository<'a> {
    pub fn new(hub: &'a Hub, kind: RepositoryKind, name: &'a str, on_progress: ProgressCallback<'a>) -> Result<Self> {
        if !Hub::is_name(name) {
            return Err(Error::Input(format!("`{name}` is not a hub name; write it as owner/{}", kind.noun())));
        }
        let client = Client::new(hub.token.clone())?;
        let root = hub.cache.join(format!("{}s--{}", kind.noun(), name.replace('/', "--")));
        Ok(Self { hub, name, root, kind, same_host_client: client.same_host_only()?, client, on_progress })
    }

    /// Downloads a file into the snapshot unless it is already there. Returns false if the repository has no such file.
    pub async fn fetch(&self, snapshot: &Snapshot, file: &str) -> Result<bool> {
        let link = snapshot.folder.join(file);
        if link.exists() {
            return Ok(true);
        }
        // Ask the hub even if a marker says that the file is absent, because the earlier 404 may have come from a
        // proxy.
        let ([shared_marker, private_marker], url) =
            (self.absence_markers(snapshot, file), self.url(&snapshot.commit, file));
        let response = match self.send(Method::HEAD, &url, WhenBusy::Wait).await {
            Err(Error::Failure(_)) if shared_marker.exists() => return Ok(false),
            answer => answer?,
        };
        // The absence markers only help offline use, so errors in writing or removing them (as in a read-only cache)
        // are ignored.
        if response.status() == StatusCode::NOT_FOUND {
            let header = |key: &str| response.headers().get(key);
            let is_certain = header("x-error-code").is_some_and(|code| code == "EntryNotFound")
                && header("x-repo-commit").is_some_and(|commit| *commit == snapshot.commit);
            let _ = write_atomically(if is_certain { &shared_marker } else { &private_marker }, "");
            return Ok(false);
        }
        let _ = [shared_marker, private_marker].map(fs::remove_file);
        let FileMetadata { etag, .. } = self.parse_metadata(&response, file)?;
        let blob = self.root.join("blobs").join(&etag);
        if !blob.exists() {
            let checksum =
                if etag.len() == 64 { Checksum::Sha256(etag.clone()) } else { Checksum::GitBlob(etag.clone()) };
            self.client.download(&self.url(&snapshot.commit, file), &blob, &checksum, self.on_progress).await?;
        }
        fs::create_dir_all(link.parent().unwrap_or(&snapshot.folder)).or_failure(self.unwritable())?;
        #[cfg(unix)]
        let linked =
            std::os::unix::fs::symlink(format!("{}../blobs/{etag}", "../".repeat(file.split('/').count())), &link);
        #[cfg(not(unix))]
        let linked = fs::hard_link(&blob, &link);
        // Ignore a linking error if the link now resolves. Another process may have just made it, or it may be an old
        // link that dangled until its blob was downloaded again.
        if link.exists() { Ok(true) } else { linked.map(|()| true).or_failure(self.unwritable()) }
    }

    /// Downloads at most the first `bytes` of a file.
    pub async fn fetch_start(&self, commit: &str, file: &str, bytes: u64) -> Result<Vec<u8>> {
        let start = self.client.download_start(&self.url(commit, file), bytes).await;
        start.map_err(|error| self.unreachable(root_cause(&error)))
    }

    pub async fn file_metadata(&self, revision: &str, file: &str, when_busy: WhenBusy) -> Result<Option<FileMetadata>> {
        let response = self.send(Method::HEAD, &self.url(revision, file), when_busy).await?;
        (response.status() != StatusCode::NOT_FOUND).then(|| self.parse_metadata(&response, file)).transpose()
    }

    fn parse_metadata(&self, response: &Response, file: &str) -> Result<FileMetadata> {
        let header = |key: &str| response.headers().get(key).and_then(|value| value.to_str().ok());
        // The commit and the etag become file names, so we accept them only if they are hashes.
        let hash = |value: &str| {
            let value = value.trim_start_matches("W/").trim_matches('"');
            is_hash(value).then(|| value.to_string())
        };
        let metadata =
            header("x-repo-commit").and_then(hash).zip(header("x-linked-etag").or(header("etag")).and_then(hash));
        let (commit, etag) =
            metadata.ok_or_else(|| self.unreachable(format!("the answer has no checksum for {file}")))?;
        Ok(FileMetadata { commit, etag })
    }

    /// Sends a request to the hub. Any response but a success, a redirect or a 404 becomes an error.
    pub async fn send(&self, method: Method, url: &str, when_busy: WhenBusy) -> Result<Response> {
        let request = || self.same_host_client.request(method.clone(), url);
        let response = match when_busy {
            WhenBusy::Wait => send_with_retries(request).await,
            WhenBusy::GiveUp => request().send().await,
        };
        let response = response.map_err(|error| self.unreachable(root_cause(&error)))?;
        match response.status() {
            StatusCode::NOT_FOUND => Ok(response),
            _ if response.headers().get("x-error-code").is_some_and(|code| code == "GatedRepo") => {
                Err(Error::Input(format!(
                    "`{}` is gated; accept its terms at https://huggingface.co/{}, then set HF_TOKEN to a token of that account",
                    self.name,
                    self.url_path()
                )))
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(self.not_found()),
            status if status.is_success() || status.is_redirection() => Ok(response),
            status => Err(self.unreachable(format!("status {status}"))),
        }
    }

    /// Records which commit a branch or tag points to, for use when the hub cannot be reached.
    pub fn write_ref(&self, revision: &str, snapshot: &Snapshot) -> Result<()> {
        if self.read_ref(revision).is_some_and(|cached| cached.commit == snapshot.commit) {
            return Ok(());
        }
        write_atomically(&self.root.join("refs").join(revision), &snapshot.commit).or_failure(self.unwritable())
    }

    /// The snapshot for a commit, or for a branch or tag that [`Self::write_ref`] has recorded.
    pub fn read_ref(&self, revision: &str) -> Option<Snapshot> {
        let cached_commit = || Some(fs::read_to_string(self.root.join("refs").join(revision)).ok()?.trim().into());
        Some(self.snapshot_at(if is_hash(revision) { revision.into() } else { cached_commit()? }))
    }

    pub fn snapshot_at(&self, commit: String) -> Snapshot {
        Snapshot { folder: self.root.join("snapshots").join(&commit), commit }
    }

    /// The paths of the two marker files that record that a commit lacks `file`.
    ///
    /// Hugging Face's own clients trust the first marker forever, so we write it only when the hub itself confirms the
    /// absence. The second is for a bare 404, as mirrors send, and is read only when the hub cannot be reached.
    pub fn absence_markers(&self, snapshot: &Snapshot, file: &str) -> [PathBuf; 2] {
        [".no_exist", ".not_served"].map(|folder| self.root.join(folder).join(&snapshot.commit).join(file))
    }

    fn url(&self, revision: &str, file: &str) -> String {
        let file: Vec<String> = file.split('/').map(percent_encoded).collect();
        format!("{}/{}/resolve/{revision}/{}", self.hub.endpoint, self.url_path(), file.join("/"))
    }

    /// The repository's URL on the hub, without the host.
    fn url_path(&self) -> String {
        if self.kind == RepositoryKind::Model { self.name.into() } else { format!("datasets/{}", self.name) }
    }

    pub fn unreachable(&self, cause: String) -> Error {
        let local = if self.kind == RepositoryKind::Model { "folder" } else { "file" };
        Error::Failure(format!(
            "cannot get `{}` from {} ({cause}); check the connection and run again, or name a local {local}",
            self.name, self.hub.endpoint
        ))
    }

    pub fn not_found(&self) -> Error {
        let problem = match self.kind {
            RepositoryKind::Model => "is not a folder here, and the hub offers no such model",
            RepositoryKind::Dataset => "is not a dataset that the hub offers",
        };
        Error::Input(format!(
            "`{}` {problem}; check the spelling, and set HF_TOKEN if it is private or gated",
            self.name
        ))
    }

    pub fn not_cached(&self) -> Error {
        Error::Input(format!(
            "`{}` is not wholly in the cache, and HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set; unset it to download the {}",
            self.name,
            self.kind.noun()
        ))
    }

    pub fn unwritable(&self) -> String {
        format!("cannot write to {}; free some space, or set HF_HOME", self.root.display())
    }
}

pub fn is_hash(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.chars().all(|c| c.is_ascii_hexdigit())
}

/// Encodes text as one segment of a URL's path.
pub fn percent_encoded(part: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(part, RESERVED).to_string()
}

/// Writes a small file through a temporary one, so that no reader sees it half written.
pub fn write_atomically(path: &Path, contents: impl AsRef<[u8]>) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let partial = folder.join(format!(".{}.partial", std::process::id()));
    fs::write(&partial, contents)?;
    fs::rename(partial, path)
}

/// A repository's files at one commit.
#[derive(Debug)]
pub struct Snapshot {
    /// For a model that is one GGUF file, this is that file.
    pub folder: PathBuf,
    pub commit: String,
}
