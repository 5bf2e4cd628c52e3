//! Holds an import's traces in a temporary file, so that memory use does not grow with their number.

use super::{Cautions, Protocol, columns::ColumnGuesser, error::import_error, spool::Spool};
use domain::{
    Result,
    experiment::{Cell, column::Column, condition::AppliedIntervention},
    trace::Trace,
};
use serde::{Deserialize, Serialize};
use std::{
    collections::HashSet,
    ops::Range,
    path::{Path, PathBuf},
};

/// One imported trace. An importer may leave the trace's `steps` empty, because they are rebuilt from the byte ranges
/// in its `reasoning.spans`.
pub struct Entry {
    /// The file and the row, for errors.
    pub origin: String,
    pub trace: Trace,
    pub protocol: Protocol,
    pub cautions: Cautions,
}

/// An entry without its reply and evidence. It is much quicker to read than the whole trace.
#[derive(Serialize, Deserialize)]
pub struct EntryHeader {
    pub origin: String,
    pub protocol: Protocol,
    pub cautions: Cautions,
    pub cell: Cell,
    pub intervention: Option<AppliedIntervention>,
    pub item: String,
    pub sample: usize,
    pub repeat: usize,
    pub question: String,
    pub options: Vec<String>,
}

/// The imported traces, which are read back by index.
pub struct Entries {
    spool: Spool,
    /// The folder for temporary files.
    pub(super) scratch: PathBuf,
    pub(super) columns: ColumnGuesser,
    /// For each entry, the byte ranges of its [`EntryHeader`] and its trace in the file.
    spans: Vec<[Range<u64>; 2]>,
    /// The datasets whose free-answer questions are reported under `DATASET:free`.
    mixed_datasets: HashSet<String>,
}

impl Entries {
    pub(super) fn new(scratch: &Path) -> Result<Self> {
        let (spool, columns) = (Spool::new(scratch)?, ColumnGuesser::default());
        Ok(Self { spool, scratch: scratch.into(), columns, spans: Vec::new(), mixed_datasets: HashSet::new() })
    }

    /// The traces' labels and verdicts, each with the kind that its values suggest.
    pub fn columns(&self) -> Vec<Column> {
        self.columns.columns()
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    pub fn header(&self, index: usize) -> Result<EntryHeader> {
        let mut heading: EntryHeader = self.spool.read(&self.spans[index][0])?;
        self.rename_if_free(&mut heading.cell, &heading.options);
        Ok(heading)
    }

    pub fn trace(&self, index: usize) -> Result<Trace> {
        let mut trace: Trace = self.spool.read(&self.spans[index][1])?;
        trace.steps = trace.reasoning.steps().map(String::from).collect();
        self.rename_if_free(&mut trace.cell, &trace.options);
        Ok(trace)
    }

    pub fn traces(&self) -> impl Iterator<Item = Result<Trace>> {
        (0..self.len()).map(|index| self.trace(index))
    }

    pub(super) fn push(&mut self, Entry { origin, mut trace, protocol, cautions }: Entry) -> Result<()> {
        trace.steps.clear();
        trace.set_reasoning_apart();
        self.columns.add(&trace, &origin).map_err(|problem| import_error(&origin, problem))?;
        let trace_span = self.spool.write(&trace)?;
        let Trace { cell, intervention, item, sample, repeat, question, options, .. } = trace;
        let heading =
            EntryHeader { origin, protocol, cautions, cell, intervention, item, sample, repeat, question, options };
        let heading = self.spool.write(&heading)?;
        self.spans.push([heading, trace_span]);
        Ok(())
    }

    /// Sorts the last `keys.len()` entries by their keys.
    pub(super) fn sort_last<Key: Ord>(&mut self, keys: Vec<Key>) {
        let last = self.spans.split_off(self.len() - keys.len());
        let mut keyed: Vec<_> = keys.into_iter().zip(last).collect();
        keyed.sort_by(|a, b| a.0.cmp(&b.0));
        self.spans.extend(keyed.into_iter().map(|(_, spans)| spans));
    }

    /// Moves the free-answer questions of these datasets to `DATASET:free`.
    pub(super) fn set_free_answers_apart(&mut self, datasets: HashSet<String>) {
        self.mixed_datasets = datasets;
    }

    fn rename_if_free(&self, cell: &mut Cell, options: &[String]) {
        if options.is_empty() && self.mixed_datasets.contains(&cell.dataset) {
            cell.dataset += ":free";
        }
    }
}
