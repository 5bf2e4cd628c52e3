//! Collects, without duplicates, the cautions on the lines of an imported file: the status, notes and warnings of the
//! runs that the traces came from.

use datasets::transcripts::{Caution, Cautions};
use domain::{
    experiment::Cell,
    results::{
        run::{EARLIER_RULES, RunStatus},
        warning::Warning,
    },
    seed,
};
use std::collections::HashSet;

/// The size limit for all cautions together. They are stored in the run's own record, which every list of runs loads.
const MAX_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct ImportedCautions {
    /// The status of the first source run that had not finished.
    pub status: Option<RunStatus>,
    pub messages: Vec<String>,
    pub notes: Vec<String>,
    pub warnings: Vec<Warning>,
    seen: HashSet<u64>,
    bytes: usize,
}

impl ImportedCautions {
    pub fn add(&mut self, cell: &Cell, Cautions { status, message, notes, warnings }: Cautions) -> Result<(), String> {
        self.status = self.status.or(status.filter(|&status| status != RunStatus::Done));
        let mut is_new = |key: u64, bytes: usize| {
            let is_new = self.seen.insert(key);
            self.bytes += if is_new { bytes + size_of::<Warning>() } else { 0 };
            is_new
        };
        self.messages.extend(message.filter(|message| is_new(seed::derive(&("message", message)), message.len())));
        self.notes.extend(notes.into_iter().filter(|note| is_new(seed::derive(note), note.len())));
        // Skip the warning that an earlier version's rules measured the trace. The line's protocol records that fact,
        // and the report adds the warning from there.
        for caution in warnings.into_iter().filter(|caution| caution.code != EARLIER_RULES) {
            let (key, Caution { code, message, evidence }) = (seed::derive(&(cell, &caution)), caution);
            if is_new(key, code.len() + message.len() + evidence.len()) {
                self.warnings.push(Warning { cell: cell.clone(), test: None, share: None, code, message, evidence });
            }
        }
        match self.bytes > MAX_BYTES {
            true => Err(format!("the different `cautions` up to here are over {} MB; split the file", MAX_BYTES >> 20)),
            false => Ok(()),
        }
    }

    /// Whether the cautions cast doubt on the scores. If so, they become part of the run's id, so the import is not
    /// confused with a clean import of the same traces.
    pub fn casts_doubt(&self) -> bool {
        self.status.is_some() || !self.warnings.is_empty()
    }
}
