//! The datasets that an experiment can ask for by name: the public ones and the generated ones.

use crate::{
    Dataset, Sources,
    builtin::{self, comparisons},
    public,
};
use domain::{
    Error, Result,
    experiment::{catalogue::DatasetInfo, item::Pairing},
};
use fetch::Watcher;

pub fn list() -> Vec<DatasetInfo> {
    let comparisons = DatasetInfo { name: comparisons::NAME.into(), summary: comparisons::SUMMARY.into() };
    let generated = builtin::TASKS.iter().map(builtin::Task::info).chain([comparisons]);
    public::subsets().filter_map(|subset| subset.info()).chain(generated).collect()
}

/// A name that stands for a dataset.
pub struct Name(Kind);

enum Kind {
    Public(public::Subset),
    Builtin(builtin::TaskAtDepth),
    Comparisons,
}

impl Name {
    pub fn parse(name: &str) -> Result<Self> {
        if let Some(subset) = public::subsets().find(|subset| subset.name().eq_ignore_ascii_case(name)) {
            return Ok(Self(Kind::Public(subset)));
        } else if name == comparisons::NAME {
            return Ok(Self(Kind::Comparisons));
        }
        builtin::TaskAtDepth::parse(name).map(|task| Ok(Self(Kind::Builtin(task?)))).unwrap_or_else(|| {
            let known = list().into_iter().map(|info| info.name).chain(public::subsets().map(|subset| subset.name()));
            let known: Vec<String> = known.collect();
            // `bbh` alone is a family, whose members are nearer to it than any other short name.
            let family: Vec<&String> = known.iter().filter(|known| known.starts_with(&format!("{name}:"))).collect();
            let nearest = domain::error::nearest(name, known.iter().map(String::as_str)).unwrap_or_default();
            let nearest = family.first().map_or(nearest, |subset| subset.as_str());
            Err(Error::Input(format!(
                "unknown dataset `{name}`; the nearest is `{nearest}` (`throughline datasets list` gives them all)"
            )))
        })
    }

    /// One spelling for each dataset: `builtin:sums` is `builtin:sums:3`.
    pub fn canonical(&self) -> String {
        match &self.0 {
            Kind::Public(subset) => subset.name(),
            Kind::Builtin(task) => task.name(),
            Kind::Comparisons => comparisons::NAME.into(),
        }
    }

    /// Whether it comes with reasoning that can serve as worked examples.
    pub fn has_solutions(&self) -> bool {
        if let Kind::Public(subset) = &self.0 { subset.dataset.has_solutions } else { true }
    }

    pub fn pairing(&self) -> Option<Pairing> {
        match &self.0 {
            Kind::Public(subset) => subset.dataset.pairing,
            Kind::Builtin(_) => None,
            Kind::Comparisons => Some(Pairing::Reversed),
        }
    }

    pub async fn load(&self, sources: &Sources, on_progress: Watcher<'_>) -> Result<Dataset> {
        match &self.0 {
            Kind::Public(subset) => subset.load(sources, on_progress).await,
            Kind::Builtin(task) => Ok(task.generate()),
            Kind::Comparisons => Ok(comparisons::generate()),
        }
    }
}
