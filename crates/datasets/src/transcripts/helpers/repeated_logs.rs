//! Lets one import hold several logs of the same model and task: a second run, a retry, or a run with other settings.

use domain::{experiment::Cell, seed};
use std::collections::{HashMap, HashSet};

/// What the logs before the current one held.
#[derive(Default)]
pub struct EarlierLogs {
    /// For each cell and item, how many samples the earlier logs had.
    samples: HashMap<u64, usize>,
    /// The same, with the current log's samples too.
    current: HashMap<u64, usize>,
    ids: HashSet<u64>,
    current_ids: Vec<u64>,
    /// For each thing that can have variants, a hash of each variant so far.
    variants: HashMap<u64, Vec<u64>>,
}

impl EarlierLogs {
    /// The number of a log's sample among all of its item's. A later log's samples follow an earlier one's.
    pub fn sample_number(&mut self, cell: &Cell, item: &str, in_log: usize) -> usize {
        let key = seed::derive(&(cell, item));
        let number = self.samples.get(&key).unwrap_or(&0) + in_log;
        self.current.entry(key).and_modify(|count| *count = (number + 1).max(*count)).or_insert(number + 1);
        number
    }

    /// Whether an earlier log had the sample with this id. A retry copies the samples that had finished.
    pub fn is_copy(&mut self, id: &impl serde::Serialize) -> bool {
        self.current_ids.push(seed::derive(id));
        self.ids.contains(&seed::derive(id))
    }

    /// The number, from 1, of these `settings` among the different ones that `subject` has had.
    pub fn variant(&mut self, subject: &impl serde::Serialize, settings: &impl serde::Serialize) -> usize {
        let (known, settings) = (self.variants.entry(seed::derive(subject)).or_default(), seed::derive(settings));
        known.extend((!known.contains(&settings)).then_some(settings));
        known.iter().take_while(|&&other| other != settings).count() + 1
    }

    pub fn end_log(&mut self) {
        self.samples.extend(self.current.drain());
        self.ids.extend(self.current_ids.drain(..));
    }
}
