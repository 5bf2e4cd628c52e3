//! Reads seed inputs from the repository, and converts zip archives to and from plain text. Mutating a packed archive
//! would only break its checksum.

use std::{
    fs,
    io::{Cursor, Read, Write},
    path::{Path, PathBuf},
};
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

/// In an unpacked archive, this marker starts the line that has a member's name.
pub const MEMBER: &str = "\n=== ";

/// Reads every file with this ending at any depth below a folder of the repository, sorted by path.
pub fn under(folder: &str, ending: &str) -> Vec<Vec<u8>> {
    fn add(path: &Path, ending: &str, found: &mut Vec<PathBuf>) {
        fs::read_dir(path).into_iter().flatten().for_each(|entry| add(&entry.unwrap().path(), ending, found));
        found.extend((path.is_file() && path.to_string_lossy().ends_with(ending)).then(|| path.into()));
    }
    let mut paths = Vec::new();
    add(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder), ending, &mut paths);
    paths.sort();
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}

pub fn unpacked(archive: &[u8], is_wanted: fn(&str) -> bool) -> Vec<u8> {
    let (mut archive, mut text) = (ZipArchive::new(Cursor::new(archive)).unwrap(), Vec::new());
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).unwrap();
        if is_wanted(&member.name().unwrap()) {
            writeln!(text, "{MEMBER}{}", member.name().unwrap()).unwrap();
            member.read_to_end(&mut text).unwrap();
        }
    }
    text
}

/// Reverses [`unpacked`]. Bytes that are not an unpacked archive are returned unchanged.
pub fn packed(bytes: &[u8]) -> Vec<u8> {
    let Some(members) = bytes.strip_prefix(MEMBER.as_bytes()).map(String::from_utf8_lossy) else { return bytes.into() };
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in members.split(MEMBER).filter_map(|member| member.split_once('\n')) {
        // The zip writer refuses a duplicate name. Such a member is skipped.
        if archive.start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored)).is_ok()
        {
            archive.write_all(text.as_bytes()).unwrap();
        }
    }
    archive.finish().unwrap().into_inner()
}

/// Writes the bytes to a temporary file with this name, calls `read` with its path, and removes the file.
pub fn with_temp_file<T>(name: &str, bytes: &[u8], read: impl FnOnce(PathBuf) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    read(folder.path().join(name))
}
