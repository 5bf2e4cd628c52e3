//! Decides which files an import reads, and with which importer.

use super::{
    error::import_error,
    helpers::files::{self},
    importer::{Candidate, Importer, Match},
    limits,
};
use domain::Result;
use std::{
    cmp::Reverse,
    path::{Path, PathBuf},
};

const NOTHING_TO_IMPORT: &str = "it has no results/**/*.json, Inspect logs or samples of lm-evaluation-harness; name \
    a folder of logs, one laid out like the release of Turpin et al., or a JSON Lines file. For other files, say what \
    their fields hold with --field";

/// A file or folder, and the importer that is to read it.
pub struct Detected<'a> {
    pub path: PathBuf,
    pub importer: &'a dyn Importer,
    strength: Match,
}

/// Returns what to read for `path`: the path itself or, for a folder that no importer recognises, the logs in it.
pub fn detect<'a>(importers: &[&'a dyn Importer], path: &Path) -> Result<Vec<Detected<'a>>> {
    let best = best_match(importers, path)?;
    if path.is_dir() && best.as_ref().is_none_or(|best| best.strength == Match::Fallback) {
        let logs = logs_in_folder(importers, path)?;
        if !logs.is_empty() {
            return Ok(logs);
        }
    }
    best.map(|best| vec![best]).ok_or_else(|| import_error(path.display(), NOTHING_TO_IMPORT))
}

/// Of two importers that match equally well, the earlier in the list wins.
fn best_match<'a>(importers: &[&'a dyn Importer], path: &Path) -> Result<Option<Detected<'a>>> {
    let candidate = Candidate::open(path)?;
    let matches = importers
        .iter()
        .filter_map(|&importer| Some(Detected { strength: importer.detect(&candidate)?, importer, path: path.into() }));
    Ok(matches.min_by_key(|detected| Reverse(detected.strength)))
}

/// The logs in a folder and its subfolders, in order of name. Files that no importer takes are skipped.
fn logs_in_folder<'a>(importers: &[&'a dyn Importer], folder: &Path) -> Result<Vec<Detected<'a>>> {
    let mut logs = Vec::new();
    for path in files_within_limits(folder)? {
        let extension = path.extension().unwrap_or_default();
        let takes_file = |importer: &dyn Importer| {
            importer.extensions_in_folders().iter().any(|listed| extension.eq_ignore_ascii_case(listed))
        };
        if importers.iter().any(|&importer| takes_file(importer)) {
            logs.extend(best_match(importers, &path)?.filter(|best| takes_file(best.importer)));
        }
    }
    // Drop companion files, which hold no samples, unless there is nothing else. In that case they stay, so that their
    // importer can say what is missing.
    if logs.iter().any(|log| log.strength != Match::Companion) {
        logs.retain(|log| log.strength != Match::Companion);
    }
    Ok(logs)
}

/// Lists the files under a folder, and refuses a folder that is too large or too deep to be a folder of logs.
pub(super) fn files_within_limits(folder: &Path) -> Result<Vec<PathBuf>> {
    let over_limit = |folder: &Path| {
        let (files, depth) = (limits::MAX_FILES, limits::MAX_FOLDER_DEPTH);
        let problem = format!("a folder may hold {files} files, {depth} folders deep; name the one with the logs");
        Err(import_error(folder.display(), problem))
    };
    let mut count = 0;
    files::files_under(folder, |path, depth| {
        count += 1;
        if count > limits::MAX_FILES {
            over_limit(path.parent().unwrap_or(folder))
        } else if depth > limits::MAX_FOLDER_DEPTH && path.is_dir() && !files::is_hidden(path) {
            over_limit(path)
        } else {
            Ok(())
        }
    })
}
