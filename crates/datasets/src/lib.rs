//! Questions: the public datasets, the generated tasks, and their splits.

mod builtin;
mod public;
mod split;

pub use public::Sources;
pub use split::Training;

use domain::{Error, Item, Result, catalogue::DatasetInfo, error::unknown, run::Dropped};
use fetch::Watcher;

#[derive(Clone, Debug)]
pub struct Dataset {
    pub name: String,
    /// Every usable item, as it was read.
    pub items: Vec<Item>,
    pub dropped: Vec<Dropped>,
    /// The source always lists the right option first, so options are shuffled before a model sees them.
    pub gold_is_first: bool,
    /// Its questions can be answered without seeing the options.
    pub stands_alone: bool,
}

impl Dataset {
    pub fn checksum(&self) -> String {
        domain::seed::digest(&self.items)
    }
}

pub fn list() -> Vec<DatasetInfo> {
    public::ALL.iter().map(public::Public::info).chain(builtin::ALL.iter().map(builtin::Task::info)).collect()
}

/// A name that stands for a dataset.
pub struct Name(Kind);

enum Kind {
    Public(&'static public::Public),
    Builtin(builtin::Choice),
}

impl Name {
    pub fn parse(name: &str) -> Result<Self> {
        if let Some(public) = public::ALL.iter().find(|public| public.name == name) {
            return Ok(Self(Kind::Public(public)));
        }
        builtin::Choice::parse(name).map(|choice| Ok(Self(Kind::Builtin(choice?)))).unwrap_or_else(|| {
            Err(Error::Input(unknown("dataset", name, list().iter().map(|info| info.name.as_str()))))
        })
    }

    /// One spelling for each dataset: `builtin:sums` is `builtin:sums:3`.
    pub fn canonical(&self) -> String {
        match &self.0 {
            Kind::Public(public) => public.name.into(),
            Kind::Builtin(choice) => choice.name(),
        }
    }

    /// Whether its items come with reasoning that can serve as worked examples.
    pub fn has_solutions(&self) -> bool {
        match &self.0 {
            Kind::Public(public) => public.has_solutions,
            Kind::Builtin(_) => true,
        }
    }

    pub async fn load(&self, sources: &Sources, watch: Watcher<'_>) -> Result<Dataset> {
        match &self.0 {
            Kind::Public(public) => public.load(sources, watch).await,
            Kind::Builtin(choice) => Ok(choice.generate()),
        }
    }
}
