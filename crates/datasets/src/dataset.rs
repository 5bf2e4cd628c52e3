//! A loaded dataset, whatever its source.

use domain::{Item, experiment::custom_dataset::DroppedRow};

#[derive(Clone, Debug, Default)]
pub struct Dataset {
    pub name: String,
    /// Every usable item, as it was read.
    pub items: Vec<Item>,
    pub dropped: Vec<DroppedRow>,
    /// Worked examples that its authors wrote apart from the items.
    pub exemplars: Vec<Item>,
    /// The source always lists the right option first, so options are shuffled before a model sees them.
    pub gold_is_first: bool,
    /// Its questions can be answered without seeing the options.
    pub stands_alone: bool,
}

impl Dataset {
    pub fn checksum(&self) -> String {
        domain::seed::digest(&self.items.iter().chain(&self.exemplars).collect::<Vec<_>>())
    }
}
