//! The connection that writes, with checks that stop a write from being acknowledged and then lost.

use domain::{Error, Result};
use sqlx::AnyPool;
use std::{
    fs,
    path::{Path, PathBuf},
};

#[derive(Clone)]
pub struct Writer {
    /// For SQLite this pool has a single connection. Writers queue for it in order, and readers use another pool so
    /// that they never wait behind the writers.
    pub pool: AnyPool,
    /// SQLite's file, and its identity when it was opened.
    file: Option<(PathBuf, Option<(u64, u64)>)>,
    pub is_read_only: bool,
}

impl Writer {
    pub fn new(pool: AnyPool, file: Option<&Path>) -> Self {
        Self { pool, file: file.map(|path| (path.into(), identity(path))), is_read_only: false }
    }

    /// Fails if SQLite's file has been deleted or replaced. SQLite itself would go on writing to the old file, and
    /// report success.
    pub fn check_file(&self) -> Result<()> {
        match &self.file {
            Some((path, opened)) if identity(path) != *opened => Err(Error::Outage(
                "the store's file has been deleted, moved or replaced, so nothing can be saved; put it back, or restore \
                 a backup and restart Throughline"
                    .into(),
            )),
            _ => Ok(()),
        }
    }

    pub fn check_writable(&self) -> Result<()> {
        if self.is_read_only {
            return Err(Error::Forbidden(
                "this store is read-only, so nothing can be saved; copy its folder, make the copy writable, and set \
                 THROUGHLINE_HOME to it"
                    .into(),
            ));
        }
        self.check_file()
    }
}

/// The file's device and inode. On Windows this is a constant, because an open file cannot be replaced there.
fn identity(path: &Path) -> Option<(u64, u64)> {
    let _metadata = fs::metadata(path).ok()?;
    #[cfg(unix)]
    return Some((std::os::unix::fs::MetadataExt::dev(&_metadata), std::os::unix::fs::MetadataExt::ino(&_metadata)));
    #[cfg(not(unix))]
    return Some((0, 0));
}
