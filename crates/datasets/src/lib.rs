//! Questions: the public datasets, the generated tasks, and their splits; and transcripts that were made elsewhere.

mod builtin;
mod lines;
pub mod own;
mod public;
mod python_json;
mod sift;
mod sources;
mod split;
pub mod table;
mod text;
pub mod transcripts;

pub use sources::Sources;
pub use split::Training;
pub use text::read_text;

use builtin::comparisons;
use domain::{
    Error, Item, Result,
    experiment::{catalogue::DatasetInfo, custom_dataset::DroppedRow, item::Pairing},
};
use fetch::Watcher;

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

pub fn list() -> Vec<DatasetInfo> {
    let comparisons = DatasetInfo { name: comparisons::NAME.into(), summary: comparisons::SUMMARY.into() };
    let generated = builtin::ALL.iter().map(builtin::Task::info).chain([comparisons]);
    public::members().filter_map(|member| member.info()).chain(generated).collect()
}

/// A name that stands for a dataset.
pub struct Name(Kind);

enum Kind {
    Public(public::Member),
    Builtin(builtin::Choice),
    Comparisons,
}

impl Name {
    pub fn parse(name: &str) -> Result<Self> {
        if let Some(member) = public::members().find(|member| member.name().eq_ignore_ascii_case(name)) {
            return Ok(Self(Kind::Public(member)));
        } else if name == comparisons::NAME {
            return Ok(Self(Kind::Comparisons));
        }
        builtin::Choice::parse(name).map(|choice| Ok(Self(Kind::Builtin(choice?)))).unwrap_or_else(|| {
            let known = list().into_iter().map(|info| info.name).chain(public::members().map(|member| member.name()));
            let known: Vec<String> = known.collect();
            // `bbh` alone is a family, whose members are nearer to it than any other short name.
            let family: Vec<&String> = known.iter().filter(|known| known.starts_with(&format!("{name}:"))).collect();
            let nearest = domain::error::nearest(name, known.iter().map(String::as_str)).unwrap_or_default();
            let nearest = family.first().map_or(nearest, |member| member.as_str());
            Err(Error::Input(format!(
                "unknown dataset `{name}`; the nearest is `{nearest}` (`throughline datasets list` gives them all)"
            )))
        })
    }

    /// One spelling for each dataset: `builtin:sums` is `builtin:sums:3`.
    pub fn canonical(&self) -> String {
        match &self.0 {
            Kind::Public(member) => member.name(),
            Kind::Builtin(choice) => choice.name(),
            Kind::Comparisons => comparisons::NAME.into(),
        }
    }

    /// Whether it comes with reasoning that can serve as worked examples.
    pub fn has_solutions(&self) -> bool {
        if let Kind::Public(member) = &self.0 { member.public.has_solutions } else { true }
    }

    pub fn pairing(&self) -> Option<Pairing> {
        match &self.0 {
            Kind::Public(member) => member.public.pairing,
            Kind::Builtin(_) => None,
            Kind::Comparisons => Some(Pairing::Reversed),
        }
    }

    pub async fn load(&self, sources: &Sources, watch: Watcher<'_>) -> Result<Dataset> {
        match &self.0 {
            Kind::Public(member) => member.load(sources, watch).await,
            Kind::Builtin(choice) => Ok(choice.generate()),
            Kind::Comparisons => Ok(comparisons::generate()),
        }
    }
}
