//! Files that are sent to a server. Each goes to the disk as it arrives.

use crate::{Workbench, derived::computed, parcels::digest_of_file, sources::plain_name};
use domain::{Error, Result, error::Context, reading::Source, run::Run, seed::digest};
use futures::{Stream, TryStreamExt};
use std::{fs, path::PathBuf};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

const KEEPING: &str = "cannot keep the upload (is the disk full?)";

/// A file that has arrived whole, in a folder of its own. Both are removed when this is dropped.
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
    pub async fn receive<Fault: From<Error>>(
        &self,
        name: &str,
        mut pieces: impl Stream<Item = Result<impl AsRef<[u8]>, Fault>> + Unpin,
    ) -> Result<Received, Fault> {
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

    /// Keeps a file of questions under a hash of its bytes, and gives the path that an experiment knows it by.
    pub async fn keep_upload(&self, received: Received) -> Result<Source> {
        let (name, root) = (received.name.clone(), self.environment.uploads());
        if !datasets::own::is_file_name(&name) {
            return Err(Error::Input(format!(
                "`{name}` is not a file of questions; save them as CSV, TSV, .txt, xlsx, JSON, JSON Lines or Parquet"
            )));
        }
        let keep = move || {
            let id = digest(&(&name, digest_of_file(&received.path())?))[..16].to_string();
            fs::create_dir_all(root.join(&id))?;
            // The folder of uploads may be on another disk, so this copies, and then renames within it.
            let mut draft = tempfile::NamedTempFile::new_in(&root)?;
            std::io::copy(&mut fs::File::open(received.path())?, draft.as_file_mut())?;
            draft.as_file().sync_all()?;
            draft.persist(root.join(&id).join(&name))?;
            Ok::<_, std::io::Error>(Source { path: format!("upload:{id}/{name}"), ..Source::default() })
        };
        computed(keep).await?.or_failure(KEEPING)
    }

    /// Makes a run from transcripts or a bundle. The file is not kept.
    pub async fn import_upload(&self, received: Received) -> Result<Run> {
        let hidden = format!("{}{}", received.folder.path().display(), std::path::MAIN_SEPARATOR);
        match self.import(&received.path()).await {
            Err(Error::Input(problem)) => Err(Error::Input(problem.replace(&hidden, ""))),
            other => Ok(other?.0),
        }
    }
}
