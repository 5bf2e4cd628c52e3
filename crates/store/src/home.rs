//! Keeps Throughline's home folder private to the account that owns it.
//!
//! This changes only Unix permissions. On Windows, files inherit the permissions of their folder.

use std::{
    fs,
    io::{self, ErrorKind},
    path::Path,
};
use walkdir::WalkDir;

/// The file that holds the owner's secret, for a server that runs without sign-in.
pub const TOKEN_FILE: &str = "owner-token";

pub(crate) const DATABASE_FILE: &str = "throughline.db";

pub(crate) const LOCK_FILE: &str = "throughline.lock";

const FILES: [&str; 7] = [
    DATABASE_FILE,
    "throughline.db-wal",
    "throughline.db-shm",
    "throughline.db-journal",
    LOCK_FILE,
    TOKEN_FILE,
    "server.toml",
];

/// Subfolders in which Throughline names every entry by a hash.
const FOLDERS: [&str; 3] = ["uploads", "adapters", "received"];

/// Other names that may appear in a folder used only by Throughline: public downloads, and a file that macOS leaves
/// everywhere.
const OTHERS: [&str; 2] = ["datasets", ".DS_Store"];

/// Creates the home folder, or makes an existing one private.
///
/// `THROUGHLINE_HOME` may name a folder that has other uses, such as `.` or `/tmp`. Such a folder keeps its
/// permissions, and only Throughline's own files in it are made private.
pub fn prepare(home: &Path) -> io::Result<()> {
    create_folder(home)?;
    let is_ours = |name: &str| [&FILES[..], &FOLDERS, &OTHERS].concat().contains(&name) || is_temporary(name);
    if names_in(home).iter().all(|name| is_ours(name)) && !is_sticky(home) {
        make_private(&home.canonicalize()?);
    } else {
        // Create the subfolders as private now, so that whatever is written into them later is private too.
        FOLDERS.iter().for_each(|name| drop(create_folder(&home.join(name))));
    }
    FILES.iter().for_each(|name| make_private(&home.join(name)));
    for folder in FOLDERS.map(|name| home.join(name)).iter().filter(|folder| others_have_access(folder)) {
        let (ours, others): (Vec<_>, Vec<_>) =
            names_in(folder).into_iter().partition(|name| is_hash(name) || is_temporary(name));
        ours.iter().for_each(|name| make_tree_private(&folder.join(name)));
        if others.is_empty() {
            make_private(folder);
        }
    }
    Ok(())
}

/// Creates a private folder. An existing folder is left as it is, and missing parents get the usual permissions.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    folder.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Creates a private file. An existing file is not even opened, because closing any handle to a file drops SQLite's
/// locks on it.
pub(crate) fn create_file(path: &Path) -> io::Result<()> {
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Makes a file private, or a folder and everything in it. Symbolic links are not followed.
pub fn make_tree_private(path: &Path) {
    WalkDir::new(path).follow_root_links(false).into_iter().flatten().for_each(|entry| make_private(entry.path()));
}

/// Whether other accounts can read the SQLite store in this folder, as happens on a file system without permissions.
pub fn is_exposed(home: &Path) -> bool {
    home.canonicalize().is_ok_and(|home| others_have_access(&home) && others_have_access(&home.join(DATABASE_FILE)))
}

/// Whether the path exists and must not be written. The root user passes any access check, so the permission bits are
/// checked too.
pub(crate) fn is_read_only(path: &Path) -> bool {
    let Ok(metadata) = fs::metadata(path) else { return false };
    #[cfg(unix)]
    return metadata.permissions().readonly() || rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_err();
    #[cfg(not(unix))]
    return metadata.is_file() && metadata.permissions().readonly();
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into()).collect()
}

fn is_hash(name: &str) -> bool {
    name.len() >= 16 && name.chars().all(|letter| letter.is_ascii_hexdigit())
}

/// Whether this is a name that the `tempfile` crate gives to a temporary file.
fn is_temporary(name: &str) -> bool {
    name.strip_prefix(".tmp").is_some_and(|rest| rest.len() == 6)
}

/// The Unix permission bits. `None` for a symbolic link, and on other systems.
fn mode(path: &Path) -> Option<u32> {
    let _metadata = fs::symlink_metadata(path).ok().filter(|metadata| !metadata.is_symlink())?;
    #[cfg(unix)]
    return Some(std::os::unix::fs::MetadataExt::mode(&_metadata) & 0o7777);
    #[cfg(not(unix))]
    return None;
}

fn others_have_access(path: &Path) -> bool {
    mode(path).is_some_and(|mode| mode & 0o077 != 0)
}

/// Whether the folder has the sticky bit, as a shared folder such as `/tmp` does.
fn is_sticky(folder: &Path) -> bool {
    folder.canonicalize().ok().and_then(|folder| mode(&folder)).is_some_and(|mode| mode & 0o1000 != 0)
}

/// Removes the permissions of the group and of others. This fails for another account's file, and on a file system
/// without permissions. The failure is ignored here, and `throughline doctor` reports what is left exposed.
fn make_private(_path: &Path) {
    #[cfg(unix)]
    if let Some(mode) = mode(_path).filter(|mode| mode & 0o077 != 0) {
        let _refused = fs::set_permissions(_path, std::os::unix::fs::PermissionsExt::from_mode(mode & !0o077));
    }
}
