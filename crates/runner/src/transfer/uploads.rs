//! Receives uploaded files. Each is streamed to disk, and then saved as a dataset or imported as a run.

use super::Transfer;
use crate::{
    blocking::run_blocking,
    files::{file_sha256, list_folder, safe_file_name},
};
use domain::{
    Error, Result,
    api::views::{ImportPreview, ImportRequest},
    error::Context,
    experiment::{GenerationConfig, custom_dataset::CustomDataset},
    humanize::format_count,
    results::run::Run,
    seed::digest,
};
use futures::{Stream, TryStreamExt};
use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};
use store::home::create_folder;
use tempfile::{NamedTempFile, TempDir};
use tokio::io::AsyncWriteExt;

const MAX_FILES: usize = 1_000;
const MAX_FILES_IN_IMPORT: usize = 50;
const MAX_BYTES: u64 = 10 << 30;

const CANNOT_SAVE: &str = "cannot keep the upload (is the disk full?)";

/// A complete upload in a temporary folder. The folder is removed when this is dropped.
pub struct ReceivedFile {
    folder: TempDir,
    name: String,
}

impl ReceivedFile {
    fn path(&self) -> PathBuf {
        self.folder.path().join(&self.name)
    }
}

impl Transfer {
    /// Streams an upload into a temporary file.
    pub async fn receive<E: From<Error>>(
        &self,
        name: &str,
        mut chunks: impl Stream<Item = Result<impl AsRef<[u8]>, E>> + Unpin,
    ) -> Result<ReceivedFile, E> {
        self.context.store.check_writable()?;
        let name = Some(safe_file_name(name)).filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| Error::Input("give the file's `name`".into()))?;
        let received = ReceivedFile {
            folder: tempfile::tempdir_in(&self.context.environment.home).or_failure(CANNOT_SAVE)?,
            name,
        };
        let mut file = tokio::fs::File::create(received.path()).await.or_failure(CANNOT_SAVE)?;
        while let Some(chunk) = chunks.try_next().await? {
            file.write_all(chunk.as_ref()).await.or_failure(CANNOT_SAVE)?;
        }
        file.flush().await.or_failure(CANNOT_SAVE)?;
        Ok(received)
    }

    /// Saves a file of questions under a hash of its contents. Returns the `upload:` path by which experiments refer to
    /// it.
    pub async fn save_upload(&self, received: ReceivedFile) -> Result<CustomDataset> {
        let (name, root) = (received.name.clone(), self.context.environment.uploads());
        if !datasets::custom::is_file_name(&name) {
            return Err(Error::Input(format!(
                "`{name}` is not a file of questions; save them as CSV, TSV, .txt, xlsx, JSON, JSON Lines or Parquet"
            )));
        }
        let persist = move || {
            let id = digest(&(&name, file_sha256(&received.path()).or_failure(CANNOT_SAVE)?))[..16].to_string();
            // The uploads folder may be on another disk, so the file is copied there first and then renamed.
            let mut temporary =
                create_folder(&root).and_then(|()| NamedTempFile::new_in(&root)).or_failure(CANNOT_SAVE)?;
            File::open(received.path())
                .and_then(|mut file| io::copy(&mut file, &mut temporary))
                .or_failure(CANNOT_SAVE)?;
            persist(temporary, &root, &id, &name)
                .map(|()| CustomDataset { path: format!("upload:{id}/{name}"), ..CustomDataset::default() })
        };
        run_blocking(persist).await?
    }

    /// Makes a run from uploaded transcripts or a bundle. The upload is deleted afterwards.
    pub async fn import_upload(&self, received: ReceivedFile) -> Result<Run> {
        let path = received.path();
        self.import(&path).await.map(|(run, _)| run).map_err(|error| without_folders(error, &[path]))
    }

    /// Makes a run from files that were saved with [`Self::save_upload`], by a mapping of their fields.
    pub async fn import_saved(&self, request: &ImportRequest) -> Result<Run> {
        let paths = self.saved_paths(request)?;
        let imported = self.import_with(&paths, &request.fields, GenerationConfig::default()).await;
        imported.map(|(run, _)| run).map_err(|error| without_folders(error, &paths))
    }

    /// Shows what [`Self::import_saved`] would read from the files' first rows.
    pub async fn preview_import(&self, request: &ImportRequest) -> Result<ImportPreview> {
        let (paths, fields, home) =
            (self.saved_paths(request)?, request.fields.clone(), self.context.environment.home.clone());
        run_blocking(move || {
            datasets::transcripts::preview(&paths, &fields, &home).map_err(|error| without_folders(error, &paths))
        })
        .await?
    }

    fn saved_paths(&self, ImportRequest { files, .. }: &ImportRequest) -> Result<Vec<PathBuf>> {
        if !(1..=MAX_FILES_IN_IMPORT).contains(&files.len()) {
            return Err(Error::Input(format!("`files` must list from 1 to {MAX_FILES_IN_IMPORT} uploads")));
        }
        files.iter().map(|file| self.context.environment.find_upload(file.trim_start_matches("upload:"))).collect()
    }
}

/// Takes the folders of these files out of an error, since the user knows the files by their names alone.
fn without_folders(error: Error, paths: &[PathBuf]) -> Error {
    let Error::Input(problem) = error else { return error };
    let folders = paths.iter().filter_map(|path| path.parent());
    Error::Input(folders.fold(problem, |problem, folder| {
        problem.replace(&format!("{}{}", folder.display(), std::path::MAIN_SEPARATOR), "")
    }))
}

/// Moves a complete temporary file to `root/id/name`, unless that would exceed the quota. A file that is already there
/// does not count again.
fn persist(temporary: NamedTempFile, root: &Path, id: &str, name: &str) -> Result<()> {
    // Concurrent uploads take turns, so that they cannot exceed the quota together.
    static QUOTA_LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let (_guard, path) = (QUOTA_LOCK.lock(), root.join(id).join(name));
    if !path.is_file() {
        let stored = list_folder(root).flat_map(|folder| list_folder(&folder)).filter_map(|file| file.metadata().ok());
        let sizes: Vec<u64> =
            stored.chain([temporary.as_file().metadata().or_failure(CANNOT_SAVE)?]).map(|file| file.len()).collect();
        if sizes.len() > MAX_FILES || sizes.iter().sum::<u64>() > MAX_BYTES {
            return Err(Error::Input(format!(
                "this server keeps at most {} uploads and {} GiB of them, so this one was not kept; `throughline disk \
                 --prune unused` removes those that no run names, once they are a day old",
                format_count(MAX_FILES as u64),
                MAX_BYTES >> 30
            )));
        }
    }
    create_folder(&root.join(id)).and_then(|()| File::sync_all(temporary.as_file())).or_failure(CANNOT_SAVE)?;
    temporary.persist(path).map(drop).or_failure(CANNOT_SAVE)
}
