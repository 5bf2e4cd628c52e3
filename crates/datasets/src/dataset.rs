//! A loaded dataset, whatever its source.

use domain::{Item, experiment::custom_dataset::DroppedRow};

#[derive(Clone, Debug, Default)]
pub struct Dataset {
    pub name: String,
    /// Every usable item, as it was read.
    pub items: Vec<Item>,
    /// The rows that could not be used, each with the reason.
    pub dropped: Vec<DroppedRow>,
    /// Worked examples that the dataset's authors provide separately from the items.
    pub exemplars: Vec<Item>,
    /// The source always lists the right option first, so options are shuffled before a model sees them.
    pub gold_is_first: bool,
    /// Whether the questions can be answered without seeing the options.
    pub stands_alone: bool,
}

impl Dataset {
    /// A hash of the items and the worked examples.
    pub fn checksum(&self) -> String {
        domain::seed::digest(&self.items.iter().chain(&self.exemplars).collect::<Vec<_>>())
    }
}
