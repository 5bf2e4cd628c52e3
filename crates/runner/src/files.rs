//! Small helpers for files and folders.

use sha2::{Digest, Sha256};
use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// The paths in a folder. The iterator is empty if the folder cannot be read.
pub fn list_folder(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The last component of a path, or an empty string if it has none.
pub fn name_of(folder: &Path) -> String {
    folder.file_name().unwrap_or_default().to_string_lossy().into()
}

/// Makes an uploaded file's name safe: keeps its last component, and replaces any character that is special to a file
/// system.
pub fn safe_file_name(name: &str) -> String {
    let last = name.rsplit(['/', '\\']).next().unwrap_or_default().trim().trim_start_matches('.');
    let plain = last.replace(|letter: char| !letter.is_alphanumeric() && !" .-_()".contains(letter), "_");
    plain[plain.ceil_char_boundary(plain.len().saturating_sub(120))..].trim_start_matches(['.', ' ']).into()
}

/// The SHA-256 of a file, in hex.
pub fn file_sha256(path: &Path) -> io::Result<String> {
    let mut hash = Sha256::new();
    io::copy(&mut fs::File::open(path)?, &mut hash).map(|_| format!("{:x}", hash.finalize()))
}
