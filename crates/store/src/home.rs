//! Keeps the home folder private to its account. On Windows, files take the permissions of the folder that they are in.

use std::{
    fs,
    io::{self, ErrorKind},
    path::Path,
};
use walkdir::WalkDir;

/// Holds the secret of a server with no sign-in.
pub const TOKEN_FILE: &str = "owner-token";

pub(crate) const LOCK_FILE: &str = "throughline.lock";

const FILES: [&str; 7] = [
    crate::open::FILE,
    "throughline.db-wal",
    "throughline.db-shm",
    "throughline.db-journal",
    LOCK_FILE,
    TOKEN_FILE,
    "server.toml",
];

/// What Throughline puts in these is named by a hash.
const FOLDERS: [&str; 3] = ["uploads", "adapters", "received"];

/// Public downloads, and what macOS leaves in any folder.
const OTHERS: [&str; 2] = ["datasets", ".DS_Store"];

/// Creates the home folder, or closes one that is there to other accounts.
///
/// `THROUGHLINE_HOME` may name a folder that has other uses, such as `.` or `/tmp`. That keeps its permissions, and only
/// what Throughline has put in it is closed.
pub fn prepare(home: &Path) -> io::Result<()> {
    create_folder(home)?;
    let is_ours = |name: &str| [&FILES[..], &FOLDERS, &OTHERS].concat().contains(&name) || is_draft(name);
    if names_in(home).iter().all(|name| is_ours(name)) && !is_for_everyone(home) {
        close(&home.canonicalize()?);
    } else {
        // What is written into these later is then private too.
        FOLDERS.iter().for_each(|name| drop(create_folder(&home.join(name))));
    }
    FILES.iter().for_each(|name| close(&home.join(name)));
    for folder in FOLDERS.map(|name| home.join(name)).iter().filter(|folder| is_open(folder)) {
        let (ours, others): (Vec<_>, Vec<_>) =
            names_in(folder).into_iter().partition(|own| is_hash(own) || is_draft(own));
        ours.iter().for_each(|name| close_all(&folder.join(name)));
        if others.is_empty() {
            close(folder);
        }
    }
    Ok(())
}

/// One that is there already stays as it is. Missing parents get the usual permissions.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    folder.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// One that is there already is not even opened: closing any handle of a file drops SQLite's locks on it.
pub(crate) fn create_file(path: &Path) -> io::Result<()> {
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Closes a file, or a folder with all in it, to other accounts. Links are not followed.
pub fn close_all(path: &Path) {
    WalkDir::new(path).follow_root_links(false).into_iter().flatten().for_each(|entry| close(entry.path()));
}

/// Whether other accounts can read the SQLite store in this folder, as on a file system that has no permissions.
pub fn is_exposed(home: &Path) -> bool {
    home.canonicalize().is_ok_and(|home| is_open(&home) && is_open(&home.join(crate::open::FILE)))
}

/// Whether it is there, and is not to be changed. Root could write to anything, so its permissions count too.
pub(crate) fn is_read_only(path: &Path) -> bool {
    let Ok(found) = fs::metadata(path) else { return false };
    #[cfg(unix)]
    return found.permissions().readonly() || rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_err();
    #[cfg(not(unix))]
    return found.is_file() && found.permissions().readonly();
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into()).collect()
}

fn is_hash(name: &str) -> bool {
    name.len() >= 16 && name.chars().all(|letter| letter.is_ascii_hexdigit())
}

/// As `tempfile` names them.
fn is_draft(name: &str) -> bool {
    name.strip_prefix(".tmp").is_some_and(|rest| rest.len() == 6)
}

/// `None` for a link, and where there are no Unix permissions.
fn mode(path: &Path) -> Option<u32> {
    let _found = fs::symlink_metadata(path).ok().filter(|found| !found.is_symlink())?;
    #[cfg(unix)]
    return Some(std::os::unix::fs::MetadataExt::mode(&_found) & 0o7777);
    #[cfg(not(unix))]
    return None;
}

fn is_open(path: &Path) -> bool {
    mode(path).is_some_and(|mode| mode & 0o077 != 0)
}

/// It has the sticky bit, as `/tmp` does.
fn is_for_everyone(folder: &Path) -> bool {
    folder.canonicalize().ok().and_then(|folder| mode(&folder)).is_some_and(|mode| mode & 0o1000 != 0)
}

/// It fails for another account's file, and on a file system with no permissions. `doctor` reports the result.
fn close(_path: &Path) {
    #[cfg(unix)]
    if let Some(mode) = mode(_path).filter(|mode| mode & 0o077 != 0) {
        let _refused = fs::set_permissions(_path, std::os::unix::fs::PermissionsExt::from_mode(mode & !0o077));
    }
}
