//! Hashes files, detects files that change during a run, and writes files atomically.

use domain::{Error, Result, error::Context};
use sha2::{Digest, Sha256};
use std::{
    fs::{self, File},
    io::{self, BufReader, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

/// The suffix of a temporary file. If a killed process leaves one behind, `disk --prune unused` removes it.
const PARTIAL: &str = ".partial";

/// A file's size and modification time when it was first read. A model is hashed long before it is loaded, and a
/// training job may overwrite it in between.
#[derive(Clone, PartialEq)]
pub struct FileStamp {
    path: PathBuf,
    size_and_time: Option<(u64, Option<SystemTime>)>,
}

impl FileStamp {
    pub fn of(path: &Path) -> Self {
        Self {
            path: path.into(),
            size_and_time: fs::metadata(path).ok().map(|file| (file.len(), file.modified().ok())),
        }
    }

    /// Fails if the file has changed since the stamp was taken.
    pub fn check(&self) -> Result<()> {
        if *self == Self::of(&self.path) { Ok(()) } else { Err(changed(&self.path)) }
    }
}

pub fn changed(path: &Path) -> Error {
    Error::Input(format!("{} changed during the run; run it again", path.display()))
}

/// The SHA-256 of a file's contents, in hexadecimal.
pub fn hash(path: PathBuf) -> Result<String> {
    let mut hasher = Sha256::new();
    let copied = File::open(&path).and_then(|file| io::copy(&mut BufReader::with_capacity(1 << 18, file), &mut hasher));
    copied.or_failure(format_args!("cannot read {}", path.display()))?;
    Ok(hex::encode(hasher.finalize()))
}

/// Replaces a file atomically: writes a temporary file beside it, syncs that to disk, and renames it. A kill or a full
/// disk leaves either the old file or the complete new one.
pub fn replace(folder: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    let (path, prefix) = (folder.join(name), format!("{name}."));
    let write = || -> io::Result<()> {
        fs::create_dir_all(folder)?;
        // By default `tempfile` makes files that only their owner can read, but other users' workers must read
        // adapters.
        let mut partial =
            tempfile::Builder::new().prefix(&prefix).suffix(PARTIAL).make_in(folder, |path| File::create_new(path))?;
        partial.write_all(bytes)?;
        partial.as_file().sync_all()?;
        partial.persist(&path)?;
        // Not every system can sync a folder. If a crash loses the rename, the only cost is doing the work again.
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
        Ok(())
    };
    write().or_failure(format_args!("cannot write {} (is the disk full?)", path.display()))
}
