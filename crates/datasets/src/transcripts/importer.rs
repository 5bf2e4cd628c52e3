//! The trait that each importer implements, and what an importer sees when it detects its format.

use super::{
    helpers::{files::open, json, log::Log},
    limits,
};
use domain::{Result, error::Context};
use std::{io::Read, path::Path};

/// Reads one format of transcripts. To add a format, implement this trait in a new file under `importers/`, and list
/// it in [`IMPORTERS`](super::importers::IMPORTERS). `toy_importer.rs` is a complete example.
pub trait Importer: Sync {
    /// The name of the program that writes this format. It appears in the imported run's source and notes.
    fn name(&self) -> &'static str;

    /// Says how well a file or folder matches this format, or `None` if it does not match.
    fn detect(&self, candidate: &Candidate) -> Option<Match>;

    /// Reads `path` into `log`. Most importers set the log's model and dataset, then call [`Log::add`] for each sample.
    fn read(&self, path: &Path, log: &mut Log) -> Result<()>;

    /// The extensions of the files that this importer takes when the user imports a whole folder. If the list is
    /// empty, the importer reads only a path that the user names.
    fn extensions_in_folders(&self) -> &[&str] {
        &["eval", "json", "jsonl"]
    }
}

/// How well a path matches a format, from weakest to strongest. The importer with the strongest match reads the path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    /// Nothing identifies the format, but this importer should try if no other matches.
    Fallback,
    /// Only the file's name matches. This lets a damaged log be reported as an error instead of being skipped.
    FileName,
    /// The file belongs to this format but holds no samples. In a folder that also has logs, it is skipped.
    Companion,
    /// The contents identify the format.
    Content,
}

/// A file or folder whose format is being detected. For anything but a regular file, only `path` is filled in.
pub struct Candidate<'a> {
    pub path: &'a Path,
    /// The file's name, in lower case.
    pub file_name: String,
    /// The first megabyte of the file.
    pub head: Vec<u8>,
    /// If the file begins with a JSON object, the keys of that object that lie within `head`.
    pub json_keys: Vec<String>,
}

impl<'a> Candidate<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let (mut file_name, mut head) = (String::new(), Vec::new());
        if path.is_file() {
            file_name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let read = open(path)?.take(limits::HEAD_BYTES).read_to_end(&mut head);
            read.or_input(format_args!("cannot read {}", path.display()))?;
        }
        Ok(Self { path, file_name, json_keys: json::keys(&head), head })
    }

    pub fn has_json_key(&self, key: &str) -> bool {
        self.json_keys.iter().any(|json_key| json_key == key)
    }
}
