//! Files that others may change, and files that a kill or a full disk must not leave half written.

use domain::{Error, Result, error::Context};
use sha2::{Digest, Sha256};
use std::{
    fs::{self, File},
    io::{self, BufReader, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

/// What a kill leaves under such a name, `disk --prune unused` removes.
const PARTIAL: &str = ".partial";

/// A file's size and time when it was first read. A model is hashed long before it is loaded, and a training job may
/// save over it meanwhile.
#[derive(Clone, PartialEq)]
pub struct Stamp {
    path: PathBuf,
    found: Option<(u64, Option<SystemTime>)>,
}

impl Stamp {
    pub fn of(path: &Path) -> Self {
        Self { path: path.into(), found: fs::metadata(path).ok().map(|own| (own.len(), own.modified().ok())) }
    }

    pub fn check(&self) -> Result<()> {
        if *self == Self::of(&self.path) { Ok(()) } else { Err(changed(&self.path)) }
    }
}

pub fn changed(path: &Path) -> Error {
    Error::Input(format!("{} changed during the run; run it again", path.display()))
}

pub fn hash(path: PathBuf) -> Result<String> {
    let mut hasher = Sha256::new();
    let copied = File::open(&path).and_then(|file| io::copy(&mut BufReader::with_capacity(1 << 18, file), &mut hasher));
    copied.or_failure(format_args!("cannot read {}", path.display()))?;
    Ok(hex::encode(hasher.finalize()))
}

/// Writes beside the file, waits for the disk, and then renames, so that it is either as it was or whole.
pub fn replace(folder: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    let (path, prefix) = (folder.join(name), format!("{name}."));
    let write = || -> io::Result<()> {
        fs::create_dir_all(folder)?;
        // The library's own files are for their owner alone, and an adapter is read by other people's workers.
        let mut partial =
            tempfile::Builder::new().prefix(&prefix).suffix(PARTIAL).make_in(folder, |path| File::create_new(path))?;
        partial.write_all(bytes)?;
        partial.as_file().sync_all()?;
        partial.persist(&path)?;
        // Not every system can sync a folder. A rename that is lost costs only the time to do it again.
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
        Ok(())
    };
    write().or_failure(format_args!("cannot write {} (is the disk full?)", path.display()))
}
