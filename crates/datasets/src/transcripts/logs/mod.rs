//! Other harnesses' logs: which files are such, and by whom. A reader of each makes a `Log`, and those become traces.

mod collection;
mod inspect;
mod inspect_archive;
mod inspect_reasoning;
mod inspect_sample;
mod json;
mod json_members;
mod lm_eval;
mod lm_eval_reply;
mod lm_eval_row;
mod log;
mod options;

use super::{Entries, Transcripts, keys::is_spelling, limits};
use collection::Collection;
use domain::{Error, Result, error::Context, reply::format::ReplyFormat};
use log::Log;
use std::{
    fmt::Display,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    InspectArchive,
    InspectJson,
    LmEval,
    /// It has no samples, but it is the file that a user is likely to name.
    LmEvalResults,
}

/// The logs that `path` is or holds, in order of name.
pub fn find(path: &Path) -> Result<Vec<(PathBuf, Format)>> {
    let mut found = Vec::new();
    if path.is_file() {
        found.extend(detect(path)?.map(|format| (path.into(), format)));
    } else if path.is_dir() && !is_turpins(path) {
        walk(path, 0, &mut 0, &mut found)?;
        if found.iter().any(|&(_, format)| format != Format::LmEvalResults) {
            found.retain(|&(_, format)| format != Format::LmEvalResults);
        } else if found.is_empty() && !path.join("results").is_dir() {
            let problem = "it has no results/**/*.json, Inspect logs or samples of lm-evaluation-harness; name \
                a folder of logs, one laid out like the release of Turpin et al., or a JSON Lines file";
            return Err(fault(path.display(), problem));
        }
    }
    Ok(found)
}

pub fn read(
    path: &Path,
    found: &[(PathBuf, Format)],
    replies: &ReplyFormat,
    mut entries: Entries,
) -> Result<Transcripts> {
    let mut collection = Collection::default();
    for (file, format) in found {
        let name = file.strip_prefix(path).ok().filter(|_| file != path);
        let name = name.unwrap_or(file.file_name().unwrap_or_default().as_ref());
        let mut log = Log::new(file, name, replies, &mut entries, collection.kept_bytes);
        match format {
            Format::InspectArchive => inspect::read_archive(file, &mut log)?,
            Format::InspectJson => inspect::read_json(file, &mut log)?,
            Format::LmEval => lm_eval::read(file, &mut log)?,
            Format::LmEvalResults => {
                let problem = "it has only lm-evaluation-harness's totals; run the harness with --log_samples, and \
                    name a samples_*.jsonl or the folder";
                return Err(fault(file.display(), problem));
            }
        }
        collection.add(log)?;
    }
    collection.finish(path, entries)
}

fn fault(place: impl Display, problem: impl Display) -> Error {
    Error::Input(format!("{place}: {problem}. Nothing was imported"))
}

fn open(path: &Path) -> Result<File> {
    File::open(path).or_input(format_args!("cannot read {}", path.display()))
}

fn is_turpins(folder: &Path) -> bool {
    folder.join("results").is_dir() && ["data/bbh", "data/bbq"].iter().any(|data| folder.join(data).is_dir())
}

/// By content. A name counts only where that says nothing, so that a damaged log is refused and not passed over.
fn detect(path: &Path) -> Result<Option<Format>> {
    let mut head = Vec::new();
    open(path)?.take(limits::HEAD).read_to_end(&mut head).or_input(format_args!("cannot read {}", path.display()))?;
    let (keys, name) = (json::keys(&head), path.file_name().unwrap_or_default().to_string_lossy().to_lowercase());
    let has = |key: &str| keys.iter().any(|own| own == key);
    Ok(match () {
        () if head.starts_with(b"PK\x03\x04") => Some(Format::InspectArchive),
        () if keys.iter().any(|key| is_spelling(key, "question")) => None,
        () if has("eval") => Some(Format::InspectJson),
        () if has("doc_id") && has("doc") || has("resps") => Some(Format::LmEval),
        () if has("results") && has("configs") => Some(Format::LmEvalResults),
        () if name.ends_with(".eval") => Some(Format::InspectArchive),
        () if inspect::is_json_name(&name) => Some(Format::InspectJson),
        () if lm_eval::task_and_time(path).is_some() => Some(Format::LmEval),
        () => None,
    })
}

/// Hidden files, such as an archiver's `._NAME`, are not logs.
fn walk(folder: &Path, depth: usize, seen: &mut usize, found: &mut Vec<(PathBuf, Format)>) -> Result<()> {
    let paths = listing(folder)?;
    *seen += paths.len();
    if depth > limits::FOLDER_DEPTH || *seen > limits::FILES {
        let (files, depth) = (limits::FILES, limits::FOLDER_DEPTH);
        let problem = format!("a folder may hold {files} files, {depth} folders deep; name the one with the logs");
        return Err(fault(folder.display(), problem));
    }
    for path in paths.iter().filter(|path| !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".")) {
        let extension = path.extension().unwrap_or_default();
        if path.is_dir() {
            walk(path, depth + 1, seen, found)?;
        } else if path.is_file() && ["eval", "json", "jsonl"].iter().any(|own| extension.eq_ignore_ascii_case(own)) {
            found.extend(detect(path)?.map(|format| (path.clone(), format)));
        }
    }
    Ok(())
}

fn listing(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)
        .and_then(|entries| entries.take(limits::FILES + 1).map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.or_input(format_args!("cannot read {}", folder.display()))?;
    paths.sort();
    Ok(paths)
}
