//! The cautions that came with an import's lines, each once.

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

/// They are kept with the run itself, which every list of runs reads.
const MOST_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Carried {
    /// Of the first run among them that is not done.
    pub status: Option<RunStatus>,
    pub messages: Vec<String>,
    pub notes: Vec<String>,
    pub warnings: Vec<Warning>,
    seen: HashSet<u64>,
    bytes: usize,
}

impl Carried {
    pub fn add(&mut self, cell: &Cell, Cautions { status, message, notes, warnings }: Cautions) -> Result<(), String> {
        self.status = self.status.or(status.filter(|&status| status != RunStatus::Done));
        let mut is_new = |key: u64, bytes: usize| {
            let is_new = self.seen.insert(key);
            self.bytes += if is_new { bytes + size_of::<Warning>() } else { 0 };
            is_new
        };
        self.messages.extend(message.filter(|message| is_new(seed::derive(&("message", message)), message.len())));
        self.notes.extend(notes.into_iter().filter(|note| is_new(seed::derive(note), note.len())));
        // A line's protocol tells of earlier rules, and the report warns of those itself.
        for caution in warnings.into_iter().filter(|caution| caution.code != EARLIER_RULES) {
            let (key, Caution { code, message, evidence }) = (seed::derive(&(cell, &caution)), caution);
            if is_new(key, code.len() + message.len() + evidence.len()) {
                self.warnings.push(Warning { cell: cell.clone(), test: None, code, message, evidence });
            }
        }
        match self.bytes > MOST_BYTES {
            true => {
                Err(format!("the different `cautions` up to here are over {} MB; split the file", MOST_BYTES >> 20))
            }
            false => Ok(()),
        }
    }

    /// Whether they are a reason to distrust the scores, and so make another run of the same traces.
    pub fn is_grave(&self) -> bool {
        self.status.is_some() || !self.warnings.is_empty()
    }
}
