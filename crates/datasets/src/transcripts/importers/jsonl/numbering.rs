//! Numbers the samples of each item, and refuses rows that would be confused with each other.

use crate::transcripts::limits;
use domain::{Answer, seed, trace::Trace};
use std::collections::{BTreeSet, HashMap};

#[derive(Default)]
pub struct SampleNumbering {
    items: HashMap<u64, Seen>,
    /// The place of each item's samples.
    samples: HashMap<(u64, usize), Box<str>>,
}

/// What earlier rows have said about one item, within one cell (model, dataset and condition) and one repeat.
struct Seen {
    first_place: Box<str>,
    /// A hash of the item's question, options and gold answer.
    content: u64,
    samples: usize,
}

impl SampleNumbering {
    /// Gives the trace its item's next sample number, unless it has its own. `place` names its row, as in "line 3".
    pub fn add(&mut self, trace: &mut Trace, has_sample: bool, place: &str) -> Result<(), String> {
        // A harness may shuffle the options differently for each sample, so compare them as a set and the gold by its
        // text.
        let gold = trace.gold_index().map(|gold| Answer::Text(trace.options[gold].clone())).or(trace.gold.clone());
        let content = seed::derive(&(&trace.question, BTreeSet::from_iter(&trace.options), gold));
        let item = seed::derive(&(&trace.cell, &trace.item, trace.repeat));
        let seen = self.items.entry(item).or_insert_with(|| Seen { first_place: place.into(), content, samples: 0 });
        if !has_sample {
            trace.sample = seen.samples;
            limits::check_samples(trace.sample + 1)?;
        }
        seen.samples += 1;
        match self.samples.insert((item, trace.sample), place.into()) {
            Some(earlier) => Err(format!("it is the same item and sample as {earlier}; remove or renumber one")),
            None if seen.content != content => {
                Err(format!("{} has the same `item` and another question or gold; give each its own", seen.first_place))
            }
            None => Ok(()),
        }
    }
}
