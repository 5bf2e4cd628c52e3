//! Opens an import's files, lists its folders, and words its errors.

use crate::transcripts::limits;
use domain::{Error, Result, error::Context, experiment::column::MAX_NAME_LENGTH};
use std::{
    fmt::Display,
    fs::{self, File},
    path::{Path, PathBuf},
};
use walkdir::WalkDir;

/// The names of a row's fields, for an error about that row.
pub fn field_list(names: impl Iterator<Item = impl Display>) -> String {
    const MAX_NAMES: usize = 60;
    let mut names: Vec<String> = names.take(MAX_NAMES + 1).map(|name| format!("`{:.80}`", name.to_string())).collect();
    if names.len() > MAX_NAMES {
        names[MAX_NAMES] = "and more".into();
    }
    if names.is_empty() { "no field".into() } else { names.join(", ") }
}

/// A text as the name of a label or of a kind of hint: its words, joined by `_`.
pub fn to_name(text: &str) -> String {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '-').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").chars().take(MAX_NAME_LENGTH).collect()
}

pub fn open(path: &Path) -> Result<File> {
    File::open(path).or_input(format_args!("cannot read {}", path.display()))
}

/// Hidden files, such as the `._NAME` files that an archiver adds, are never imported from a folder.
pub fn is_hidden(path: &Path) -> bool {
    path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".")
}

/// The entries directly in `folder`, in order of name. The listing stops just past [`limits::MAX_FILES`].
pub fn listing(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)
        .and_then(|entries| entries.take(limits::MAX_FILES + 1).map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.or_input(format_args!("cannot read {}", folder.display()))?;
    paths.sort();
    Ok(paths)
}

/// The files in `folder` and in its subfolders down to [`limits::MAX_FOLDER_DEPTH`], in order of name. Symbolic links
/// are followed, and hidden files and folders are skipped.
///
/// `check` is called with every entry and its depth (1 for an entry of `folder`), and can stop the walk with an error.
pub fn files_under(folder: &Path, mut check: impl FnMut(&Path, usize) -> Result<()>) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    walk(folder, 0, &mut check, &mut files).map(|()| files)
}

/// Collects the files under `root`, and calls itself for each symbolic link to a folder. We avoid walkdir's
/// `follow_links`, which fails on a broken link, and on any link below a folder that the user may enter but not list.
fn walk(
    root: &Path,
    root_depth: usize,
    check: &mut impl FnMut(&Path, usize) -> Result<()>,
    files: &mut Vec<PathBuf>,
) -> Result<()> {
    let unreadable = |error: walkdir::Error| {
        let cause = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
        Error::Input(format!("cannot read {}: {cause}", error.path().unwrap_or(root).display()))
    };
    let max_depth = limits::MAX_FOLDER_DEPTH + 1 - root_depth;
    let mut entries = WalkDir::new(root).min_depth(1).max_depth(max_depth).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next() {
        let entry = entry.map_err(unreadable)?;
        let (path, depth) = (entry.path(), root_depth + entry.depth());
        check(path, depth)?;
        if is_hidden(path) {
            if entry.file_type().is_dir() {
                entries.skip_current_dir();
            }
        } else if path.is_file() {
            files.push(path.into());
        } else if entry.path_is_symlink() && path.is_dir() && depth <= limits::MAX_FOLDER_DEPTH {
            walk(path, depth, check, files)?;
        }
    }
    Ok(())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    #[test]
    fn files_come_in_order_of_name_through_links_and_without_hidden_ones() {
        let folder = tempfile::tempdir().unwrap();
        for file in ["logs/d", "logs/a/x", "logs/.git/y", "logs/._d", "outside/z"] {
            let path = folder.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, "")).unwrap();
        }
        let logs = folder.path().join("logs");
        for (target, link) in [("../outside", "b"), ("nowhere", "c"), ("d", "e")] {
            symlink(target, logs.join(link)).unwrap();
        }
        assert_eq!(files_under(&logs, |_, _| Ok(())).unwrap(), ["a/x", "b/z", "d", "e"].map(|file| logs.join(file)));
    }
}
