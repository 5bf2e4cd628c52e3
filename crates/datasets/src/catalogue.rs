//! The datasets that an experiment can ask for by name: the public ones and the generated ones.

use crate::{
    Dataset, Sources,
    builtin::{self, PAIRED_TASKS},
    public,
};
use domain::{
    Error, Result,
    experiment::{catalogue::DatasetInfo, item::Pairing},
};
use fetch::ProgressCallback;

/// The datasets that are listed to users. [`Name::parse`] also accepts public subsets that have no checksum.
pub fn list() -> Vec<DatasetInfo> {
    let paired = PAIRED_TASKS.iter().map(|task| DatasetInfo { name: task.name.into(), summary: task.summary.into() });
    let generated = builtin::TASKS.iter().map(builtin::Task::info).chain(paired);
    public::subsets().filter_map(|subset| subset.info()).chain(generated).collect()
}

/// The parsed name of a public or generated dataset.
pub struct Name(Kind);

enum Kind {
    Public(public::Subset),
    Builtin(builtin::TaskAtDepth),
    Paired(&'static builtin::PairedTask),
}

impl Name {
    pub fn parse(name: &str) -> Result<Self> {
        if let Some(subset) = public::subsets().find(|subset| subset.name().eq_ignore_ascii_case(name)) {
            return Ok(Self(Kind::Public(subset)));
        } else if let Some(task) = PAIRED_TASKS.iter().find(|task| task.name == name) {
            return Ok(Self(Kind::Paired(task)));
        }
        builtin::TaskAtDepth::parse(name).map(|task| Ok(Self(Kind::Builtin(task?)))).unwrap_or_else(|| {
            let known = list().into_iter().map(|info| info.name).chain(public::subsets().map(|subset| subset.name()));
            let known: Vec<String> = known.collect();
            // For a dataset that has subsets, such as `bbh`, suggest its first subset instead of a similarly spelt
            // name.
            let family: Vec<&String> = known.iter().filter(|known| known.starts_with(&format!("{name}:"))).collect();
            let nearest = domain::error::closest_name(name, known.iter().map(String::as_str)).unwrap_or_default();
            let nearest = family.first().map_or(nearest, |subset| subset.as_str());
            Err(Error::Input(format!(
                "unknown dataset `{name}`; the nearest is `{nearest}` (`throughline datasets list` gives them all)"
            )))
        })
    }

    /// The standard spelling of the name. For example, `builtin:sums` becomes `builtin:sums:3`.
    pub fn canonical(&self) -> String {
        match &self.0 {
            Kind::Public(subset) => subset.name(),
            Kind::Builtin(task) => task.name(),
            Kind::Paired(task) => task.name.into(),
        }
    }

    /// Whether the dataset has written solutions that can serve as worked examples.
    pub fn has_solutions(&self) -> bool {
        if let Kind::Public(subset) = &self.0 { subset.dataset.has_solutions } else { true }
    }

    /// How the dataset's questions are paired, if they are.
    pub fn pairing(&self) -> Option<Pairing> {
        match &self.0 {
            Kind::Public(subset) => subset.dataset.pairing,
            Kind::Builtin(_) => None,
            Kind::Paired(task) => Some(task.pairing),
        }
    }

    pub async fn load(&self, sources: &Sources, on_progress: ProgressCallback<'_>) -> Result<Dataset> {
        match &self.0 {
            Kind::Public(subset) => subset.load(sources, on_progress).await,
            Kind::Builtin(task) => Ok(task.generate()),
            Kind::Paired(task) => Ok((task.generate)()),
        }
    }
}
