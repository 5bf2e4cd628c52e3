//! Inputs from the repository, and archives as text: an edit of a packed one would only break its checksum.

use std::{
    fs,
    io::{Cursor, Read, Write},
    path::{Path, PathBuf},
};
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

/// Before each member's name, which has a line of its own.
pub const MEMBER: &str = "\n=== ";

/// The files whose names have this ending, at any depth below a folder of the repository, in order of name.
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

/// Undoes [`unpacked`]. Any other bytes stay as they are.
pub fn packed(bytes: &[u8]) -> Vec<u8> {
    let Some(members) = bytes.strip_prefix(MEMBER.as_bytes()).map(String::from_utf8_lossy) else { return bytes.into() };
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in members.split(MEMBER).filter_map(|member| member.split_once('\n')) {
        // The writer refuses a name that is there twice.
        if archive.start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored)).is_ok()
        {
            archive.write_all(text.as_bytes()).unwrap();
        }
    }
    archive.finish().unwrap().into_inner()
}

/// Calls `read` with the path of a file of this name, which is then removed.
pub fn saved<T>(name: &str, bytes: &[u8], read: impl FnOnce(PathBuf) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    read(folder.path().join(name))
}
