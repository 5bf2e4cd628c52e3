//! Joins logs into one set of transcripts, and refuses those that would be mistaken for each other.

use super::{
    fault,
    log::{Kept, Log},
};
use crate::transcripts::{Entry, Transcripts};
use domain::{Result, seed};
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
};

#[derive(Default)]
pub struct Collection {
    pub kept: Kept,
    entries: Vec<Entry>,
    notes: Vec<String>,
    harnesses: BTreeSet<&'static str>,
    /// By model and dataset.
    files: HashMap<(String, String), PathBuf>,
}

impl Collection {
    pub fn add(&mut self, log: Log) -> Result<()> {
        self.notes.extend(log.account().iter().map(|sentence| format!("{}: {sentence}", log.name)));
        if log.entries.is_empty() {
            self.notes.push(format!("{}: it has no sample to import", log.name));
            return Ok(());
        }
        if let Some(other) = self.files.insert((log.model, log.dataset), log.path.clone()) {
            let both = format!("{} and {}", other.display(), log.path.display());
            return Err(fault(both, "they have the same model and task; move one out, or import them apart"));
        }
        self.kept = log.kept;
        self.harnesses.insert(log.harness);
        self.entries.extend(log.entries);
        Ok(())
    }

    pub fn finish(mut self, path: &Path) -> Result<Transcripts> {
        if self.entries.is_empty() {
            let problem =
                format!("there is no chain of thought to test; import another log. {}", self.notes.join(". "));
            return Err(fault(path.display(), problem));
        }
        self.check_items()?;
        let traces = self.entries.iter().map(|entry| &entry.trace);
        let with_options: HashSet<String> =
            traces.filter(|trace| !trace.options.is_empty()).map(|trace| trace.cell.dataset.clone()).collect();
        for Entry { trace, .. } in &mut self.entries {
            if trace.options.is_empty() && with_options.contains(&trace.cell.dataset) {
                trace.cell.dataset += ":free";
            }
        }
        let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
        Ok(Transcripts {
            source: format!("{name}, written by {}", Vec::from_iter(self.harnesses).join(" and ")),
            name: name.into(),
            entries: self.entries,
            notes: self.notes,
        })
    }

    /// Intervals cluster by item and models are paired by it, so one name must mean one question.
    fn check_items(&self) -> Result<()> {
        let (mut questions, mut samples) = (HashMap::new(), HashMap::new());
        for Entry { origin, trace, .. } in &self.entries {
            let content = seed::derive(&(&trace.question, BTreeSet::from_iter(&trace.options)));
            let (first, known) = *questions.entry(&trace.item).or_insert((origin, content));
            if known != content {
                return Err(fault(origin, format!("{first} has the same id and another question; import them apart")));
            } else if let Some(other) = samples.insert((&trace.cell, &trace.item, trace.sample), origin) {
                return Err(fault(origin, format!("it has the same id and epoch as {other}; remove one")));
            }
        }
        Ok(())
    }
}
