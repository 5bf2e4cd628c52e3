//! Joins logs into one set of transcripts, and refuses logs or samples that would be confused with each other.

use super::{
    Entries, EntryHeader, Transcripts, columns,
    error::import_error,
    helpers::{
        log::{Log, RunTitle},
        repeated_logs::EarlierLogs,
    },
};
use domain::{Result, seed};
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::PathBuf,
};

#[derive(Default)]
pub struct Collection {
    /// The bytes of text in all the logs so far.
    pub text_bytes: u64,
    pub earlier: EarlierLogs,
    title: Option<RunTitle>,
    notes: Vec<String>,
    harnesses: BTreeSet<&'static str>,
    /// The file that each model and dataset came from.
    files: HashMap<(String, String), PathBuf>,
}

impl Collection {
    pub fn add(&mut self, mut log: Log) -> Result<()> {
        self.earlier = std::mem::take(&mut log.earlier);
        self.earlier.end_log();
        if log.title.is_some() {
            self.title = log.title;
            self.notes.extend(log.notes);
            return Ok(());
        }
        self.notes.extend(log.all_notes().iter().map(|sentence| format!("{}: {sentence}", log.name)));
        if log.traces == 0 {
            self.notes.push(format!("{}: it has no sample to import", log.name));
            return Ok(());
        }
        // Logs that say nothing of their settings cannot be told from copies of one log.
        if !log.model.is_empty()
            && !log.may_repeat
            && let Some(other) = self.files.insert((log.model, log.dataset), log.path.clone())
        {
            let both = format!("{} and {}", other.display(), log.path.display());
            return Err(import_error(both, "they have the same model and task; move one out, or import them apart"));
        }
        self.text_bytes = log.text_bytes;
        self.harnesses.insert(log.harness);
        Ok(())
    }

    pub fn finish(mut self, paths: &[PathBuf], mut entries: Entries) -> Result<Transcripts> {
        entries.columns.check()?;
        self.notes.extend(columns::note(&entries.columns()));
        if let Some(RunTitle { name, source }) = self.title {
            return Ok(Transcripts { name, source, entries, notes: self.notes });
        } else if entries.is_empty() {
            let problem =
                format!("there is no chain of thought to test; import another log. {}", self.notes.join(". "));
            return Err(import_error(paths[0].display(), problem));
        }
        let with_options = check_items(&entries)?;
        entries.set_free_answers_apart(with_options);
        let name = super::name_of(paths);
        Ok(Transcripts {
            source: format!("{name}, written by {}", Vec::from_iter(self.harnesses).join(" and ")),
            name,
            entries,
            notes: self.notes,
        })
    }
}

/// Checks that each item id means one question, and that no sample appears twice. Confidence intervals group traces by
/// item id, and comparisons of models pair traces by it. Returns the datasets that have multiple-choice questions.
fn check_items(entries: &Entries) -> Result<HashSet<String>> {
    let (mut questions, mut samples, mut with_options) = (HashMap::new(), HashMap::new(), HashSet::new());
    for index in 0..entries.len() {
        let EntryHeader { origin, cell, item, sample, question, options, .. } = entries.header(index)?;
        let content = seed::derive(&(&question, BTreeSet::from_iter(&options)));
        let (first, known) = *questions.entry(seed::derive(&item)).or_insert((index, content));
        if known != content {
            let first = entries.header(first)?.origin;
            return Err(import_error(
                origin,
                format!("{first} has the same id and another question; import them apart"),
            ));
        } else if let Some(other) = samples.insert(seed::derive(&(&cell, &item, sample)), index) {
            let other = entries.header(other)?.origin;
            return Err(import_error(origin, format!("it has the same id and epoch as {other}; remove one")));
        }
        with_options.extend((!options.is_empty()).then_some(cell.dataset));
    }
    Ok(with_options)
}
