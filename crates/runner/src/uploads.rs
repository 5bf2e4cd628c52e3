//! Receives uploaded files. Each is streamed to disk, and then saved as a dataset or imported as a run.

use crate::{Workbench, derived::computed, disk::entries, parcels::digest_of_file, sources::plain_name};
use domain::{
    Error, Result, error::Context, experiment::custom_dataset::CustomDataset, results::run::Run, seed::digest,
    words::grouped,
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

const MOST_FILES: usize = 1_000;
const MOST_BYTES: u64 = 10 << 30;

const KEEPING: &str = "cannot keep the upload (is the disk full?)";

/// A complete upload in a temporary folder. The folder is removed when this is dropped.
pub struct Received {
    folder: TempDir,
    name: String,
}

impl Received {
    fn path(&self) -> PathBuf {
        self.folder.path().join(&self.name)
    }
}

impl Workbench {
    /// Streams an upload into a temporary file.
    pub async fn receive<Fault: From<Error>>(
        &self,
        name: &str,
        mut pieces: impl Stream<Item = Result<impl AsRef<[u8]>, Fault>> + Unpin,
    ) -> Result<Received, Fault> {
        self.store.check_writable()?;
        let name = Some(plain_name(name)).filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| Error::Input("give the file's `name`".into()))?;
        let received = Received { folder: tempfile::tempdir_in(&self.environment.home).or_failure(KEEPING)?, name };
        let mut file = tokio::fs::File::create(received.path()).await.or_failure(KEEPING)?;
        while let Some(piece) = pieces.try_next().await? {
            file.write_all(piece.as_ref()).await.or_failure(KEEPING)?;
        }
        file.flush().await.or_failure(KEEPING)?;
        Ok(received)
    }

    /// Saves a file of questions under a hash of its contents. Returns the `upload:` path by which experiments refer to
    /// it.
    pub async fn keep_upload(&self, received: Received) -> Result<CustomDataset> {
        let (name, root) = (received.name.clone(), self.environment.uploads());
        if !datasets::own::is_file_name(&name) {
            return Err(Error::Input(format!(
                "`{name}` is not a file of questions; save them as CSV, TSV, .txt, xlsx, JSON, JSON Lines or Parquet"
            )));
        }
        let keep = move || {
            let id = digest(&(&name, digest_of_file(&received.path()).or_failure(KEEPING)?))[..16].to_string();
            // The uploads folder may be on another disk, so the file is copied there first and then renamed.
            let mut draft = create_folder(&root).and_then(|()| NamedTempFile::new_in(&root)).or_failure(KEEPING)?;
            File::open(received.path()).and_then(|mut file| io::copy(&mut file, &mut draft)).or_failure(KEEPING)?;
            keep(draft, &root, &id, &name)
                .map(|()| CustomDataset { path: format!("upload:{id}/{name}"), ..CustomDataset::default() })
        };
        computed(keep).await?
    }

    /// Makes a run from uploaded transcripts or a bundle. The upload is deleted afterwards.
    pub async fn import_upload(&self, received: Received) -> Result<Run> {
        let hidden = format!("{}{}", received.folder.path().display(), std::path::MAIN_SEPARATOR);
        match self.import(&received.path()).await {
            Err(Error::Input(problem)) => Err(Error::Input(problem.replace(&hidden, ""))),
            other => Ok(other?.0),
        }
    }
}

/// Moves a complete temporary file to `root/id/name`, unless that would exceed the quota. A file that is already there
/// does not count again.
fn keep(draft: NamedTempFile, root: &Path, id: &str, name: &str) -> Result<()> {
    // Concurrent uploads take turns, so that they cannot exceed the quota together.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let (_turn, path) = (TURN.lock(), root.join(id).join(name));
    if !path.is_file() {
        let kept = entries(root).flat_map(|folder| entries(&folder)).filter_map(|file| file.metadata().ok());
        let sizes: Vec<u64> =
            kept.chain([draft.as_file().metadata().or_failure(KEEPING)?]).map(|own| own.len()).collect();
        if sizes.len() > MOST_FILES || sizes.iter().sum::<u64>() > MOST_BYTES {
            return Err(Error::Input(format!(
                "this server keeps at most {} uploads and {} GiB of them, so this one was not kept; `throughline disk \
                 --prune unused` removes those that no run names, once they are a day old",
                grouped(MOST_FILES as u64),
                MOST_BYTES >> 30
            )));
        }
    }
    create_folder(&root.join(id)).and_then(|()| File::sync_all(draft.as_file())).or_failure(KEEPING)?;
    draft.persist(path).map(drop).or_failure(KEEPING)
}
