//! Looks at the first rows of each file, to tell the files of replies from those that only add fields to them.

use super::{
    line::REQUIRED,
    mapping::{MappedRow, Mapping, REPLY},
    rows::{EXTENSIONS, Row, for_each_row},
};
use crate::transcripts::{detect::files_within_limits, error::import_error, helpers::files::to_name};
use domain::Result;
use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
};

const SAMPLE_ROWS: usize = 50;

pub struct InputFile {
    pub path: PathBuf,
    /// The file's name without its extension.
    pub stem: String,
    /// Whether its rows only add fields to the rows of other files, as a file of verdicts does.
    pub is_extra: bool,
    pub has_one_row: bool,
    /// The part of its name that sets it apart from the other files of replies.
    pub own_name: String,
}

/// The files that `paths` name, or that lie in the folders among them.
pub fn listed(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.extend((!files.contains(path)).then(|| path.clone()));
            continue;
        }
        let is_data = |file: &PathBuf| {
            file.extension().is_some_and(|given| EXTENSIONS.iter().any(|known| given.eq_ignore_ascii_case(known)))
        };
        let found: Vec<PathBuf> = files_within_limits(path)?.into_iter().filter(is_data).collect();
        if found.is_empty() {
            return Err(import_error(path.display(), "it holds no file of JSON, JSON Lines, CSV or Parquet"));
        }
        files.extend(found);
    }
    Ok(files)
}

/// Calls `visit` with each of a file's first rows.
pub fn for_first_rows(
    file: &Path,
    mapping: &Mapping,
    scratch: &Path,
    mut visit: impl FnMut(Row) -> Result<()> + Send,
) -> Result<()> {
    let mut count = 0;
    for_each_row(file, mapping, scratch, &mut |row| {
        count += 1;
        visit(row).map(|()| if count < SAMPLE_ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })
}

pub fn survey(paths: &[PathBuf], mapping: &Mapping, scratch: &Path) -> Result<Vec<InputFile>> {
    // A judge's reply may be under the same key as the model's. Its file is known by a verdict inside that reply.
    let is_inside_reply = |ours: &String| {
        let reply_paths = REPLY.iter().filter_map(|ours| mapping.path_of(ours));
        let is_within = |reply: &str| {
            mapping.path_of(ours).and_then(|path| path.strip_prefix(reply)).is_some_and(|rest| rest.starts_with('.'))
        };
        ours.contains('.') && reply_paths.into_iter().any(is_within)
    };
    let maps_reply = REPLY.iter().any(|ours| mapping.path_of(ours).is_some());
    let has_reply = |row: &MappedRow| {
        REPLY.iter().any(|ours| row.values.contains_key(*ours) && (!maps_reply || mapping.path_of(ours).is_some()))
    };

    let is_complete =
        |row: &MappedRow| REQUIRED.iter().all(|ours| mapping.path_of(ours).is_none() || row.values.contains_key(*ours));
    let (mut files, mut partial, mut has_complete_file) = (Vec::new(), Vec::new(), false);
    for path in listed(paths)? {
        let (mut rows, mut has_replies, mut has_verdicts) = (0, false, false);
        let (mut has_complete_row, mut has_labels) = (false, false);
        // One file is what it is, so it need not be read twice.
        if paths.len() > 1 || paths[0].is_dir() {
            for_first_rows(&path, mapping, scratch, |row| {
                let row = mapping.apply(row.value).unwrap_or_default();
                (rows, has_replies) = (rows + 1, has_replies || has_reply(&row));
                has_verdicts |= row.values.keys().any(is_inside_reply);
                has_complete_row |= has_reply(&row) && is_complete(&row);
                has_labels |= row.values.keys().any(|ours| ours.contains('.'));
                Ok(())
            })?;
        }
        has_complete_file |= has_complete_row;
        partial.push(has_labels && !has_complete_row);
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into();
        files.push(InputFile {
            path,
            stem,
            is_extra: has_verdicts || !has_replies,
            has_one_row: rows == 1,
            own_name: String::new(),
        });
    }
    // So is a file with verdicts that lacks fields which the files of replies have.
    files.iter_mut().zip(partial).for_each(|(file, is_partial)| file.is_extra |= is_partial && has_complete_file);
    if files.iter().all(|file| file.is_extra) {
        files.iter_mut().for_each(|file| file.is_extra = false);
    }
    name_apart(&mut files);
    Ok(files)
}

/// Sets `own_name` to each stem without the words that all the files of replies begin and end with.
fn name_apart(files: &mut [InputFile]) {
    let words = |file: &InputFile| Vec::from_iter(to_words(&file.stem));
    let all: Vec<Vec<String>> = files.iter().filter(|file| !file.is_extra).map(words).collect();
    let shortest = all.iter().map(Vec::len).min().unwrap_or(0);
    let start = (0..shortest).take_while(|&at| all.iter().all(|other| other[at] == all[0][at])).count();
    let is_shared =
        |back: &usize| all.iter().all(|other| other[other.len() - 1 - back] == all[0][all[0].len() - 1 - back]);
    let end = (0..shortest - start).take_while(is_shared).count();
    for (file, words) in files.iter_mut().filter(|file| !file.is_extra).zip(&all) {
        file.own_name = to_name(&words[start..words.len() - end].join("_"));
    }
}

fn to_words(stem: &str) -> impl Iterator<Item = String> {
    stem.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}
