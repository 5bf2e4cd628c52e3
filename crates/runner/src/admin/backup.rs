//! Copies a whole installation, either into a backup folder or into PostgreSQL.

use super::Admin;
use crate::{artifacts::has_adapter, blocking::run_blocking, environment::SERVER_SETTINGS, files::list_folder};
use domain::{Error, Result, error::Context};
use std::{fs, io, path::Path};
use store::{Store, home};
use walkdir::WalkDir;

impl Admin {
    /// Writes a backup that can serve as a `THROUGHLINE_HOME`. The folder appears only once the backup is complete.
    /// Downloaded models and datasets are left out.
    pub async fn back_up(&self, folder: &Path) -> Result<()> {
        let doing = format!("cannot write a backup to {}", folder.display());
        let (folder, home) = (std::path::absolute(folder).or_input(&doing)?, &self.context.environment.home);
        let parts = [
            self.context.environment.trained_adapters(),
            self.context.environment.received(),
            self.context.environment.uploads(),
            home.join(SERVER_SETTINGS),
        ];
        if folder.symlink_metadata().is_ok() {
            return Err(Error::Input(format!("{} is there already; name a new folder", folder.display())));
        }
        let parent = folder.parent().unwrap_or(&folder);
        let parent = fs::create_dir_all(parent).and_then(|()| parent.canonicalize()).or_input(&doing)?;
        if parts.iter().any(|part| part.canonicalize().is_ok_and(|part| parent.starts_with(part))) {
            return Err(Error::Input(format!("{} is among what is to be copied; choose another", folder.display())));
        }
        let staging = tempfile::Builder::new().suffix(".partial").tempdir_in(parent).or_input(&doing)?;
        home::make_tree_private(staging.path());
        // The store is copied before the files. Every file that the copied store refers to is already complete, so
        // copying the folders afterwards misses none of them.
        self.context.store.back_up(staging.path()).await.map_err(|error| error.prefixed(&doing))?;
        let finish = move || {
            parts.iter().try_for_each(|part| copy_into(staging.path(), part))?;
            home::make_tree_private(staging.path());
            for entry in WalkDir::new(&staging).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
                fs::File::open(entry.path())?.sync_all()?;
            }
            fs::rename(staging.path(), folder)
        };
        run_blocking(finish).await?.or_failure(doing)
    }

    /// Copies this installation's SQLite store and trained adapters into its PostgreSQL database. Returns the number of
    /// rows copied into each table.
    pub async fn copy_store(&self) -> Result<Vec<(&'static str, usize)>> {
        let home = &self.context.environment.home;
        if !self.context.store.is_shared() {
            return Err(Error::Input("set THROUGHLINE_DATABASE_URL to the PostgreSQL database to copy into".into()));
        } else if !Store::exists_in(home) {
            return Err(Error::Input(format!("there is no SQLite store in {}; set THROUGHLINE_HOME", home.display())));
        }
        let counts = self.context.store.copy_from(&Store::open(home).await?).await?;
        for folder in list_folder(&self.context.environment.trained_adapters()).filter(|folder| has_adapter(folder)) {
            self.context.artifacts().send_adapter(&folder).await?;
        }
        for run in self.context.store.queued_runs().await? {
            self.context.artifacts().publish(&run, false).await?;
        }
        Ok(counts)
    }
}

/// Copies a file, or a folder and its contents, into `target`.
fn copy_into(target: &Path, source: &Path) -> io::Result<()> {
    for entry in WalkDir::new(source) {
        let copied = entry.map_err(io::Error::from).and_then(|entry| {
            let to =
                target.join(entry.path().strip_prefix(source.parent().unwrap_or(source)).map_err(io::Error::other)?);
            if entry.path().is_dir() { fs::create_dir_all(to) } else { fs::copy(entry.path(), to).map(drop) }
        });
        // A missing file is no error: the folder may not exist yet, and training may delete a checkpoint during the
        // copy.
        copied.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}
