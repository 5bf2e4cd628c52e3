//! Copies a whole installation, either into a backup folder or into PostgreSQL.

use crate::{Workbench, derived::computed, disk::entries, environment::SETTINGS, parcels::has_adapter};
use domain::{Error, Result, error::Context};
use std::{fs, io, path::Path};
use store::{Store, home};
use walkdir::WalkDir;

impl Workbench {
    /// Writes a backup that can serve as a `THROUGHLINE_HOME`. The folder appears only once the backup is complete.
    /// Downloaded models and datasets are left out.
    pub async fn back_up(&self, folder: &Path) -> Result<()> {
        let doing = format!("cannot write a backup to {}", folder.display());
        let (folder, home) = (std::path::absolute(folder).or_input(&doing)?, &self.environment.home);
        let parts = [self.trained_adapters(), self.received(), self.environment.uploads(), home.join(SETTINGS)];
        if folder.symlink_metadata().is_ok() {
            return Err(Error::Input(format!("{} is there already; name a new folder", folder.display())));
        }
        let beside = folder.parent().unwrap_or(&folder);
        let beside = fs::create_dir_all(beside).and_then(|()| beside.canonicalize()).or_input(&doing)?;
        if parts.iter().any(|part| part.canonicalize().is_ok_and(|part| beside.starts_with(part))) {
            return Err(Error::Input(format!("{} is among what is to be copied; choose another", folder.display())));
        }
        let draft = tempfile::Builder::new().suffix(".partial").tempdir_in(beside).or_input(&doing)?;
        home::close_all(draft.path());
        // The store is copied first. Every file that it refers to was complete by then, so the later copy has them all.
        self.store.back_up(draft.path()).await.map_err(|error| error.about(&doing))?;
        let finish = move || {
            parts.iter().try_for_each(|part| copy_into(draft.path(), part))?;
            home::close_all(draft.path());
            for entry in WalkDir::new(&draft).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
                fs::File::open(entry.path())?.sync_all()?;
            }
            fs::rename(draft.path(), folder)
        };
        computed(finish).await?.or_failure(doing)
    }

    /// Copies this installation's SQLite store and trained adapters into its PostgreSQL database. Returns the number of
    /// rows copied into each table.
    pub async fn copy_store(&self) -> Result<Vec<(&'static str, usize)>> {
        let home = &self.environment.home;
        if !self.store.is_shared() {
            return Err(Error::Input("set THROUGHLINE_DATABASE_URL to the PostgreSQL database to copy into".into()));
        } else if !Store::exists_in(home) {
            return Err(Error::Input(format!("there is no SQLite store in {}; set THROUGHLINE_HOME", home.display())));
        }
        let counts = self.store.copy_from(&Store::open(home).await?).await?;
        for folder in entries(&self.trained_adapters()).filter(|folder| has_adapter(folder)) {
            self.send_adapter(&folder).await?;
        }
        for run in self.store.queue().await? {
            self.give(&run).await?;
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
