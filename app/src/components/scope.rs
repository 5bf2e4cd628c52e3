//! The subtitle that names a chart's models, datasets and condition. It stays with a chart that is pinned to a review,
//! saved as a figure or put in a review's minutes.

use domain::experiment::{BASELINE, Cell, Experiment, POOLED};

/// A list with more names than this is shown as a count.
const MAX_NAMES: usize = 4;

/// The subtitle's text. A page provides one as context, and each of its charts uses it by default.
#[derive(Clone, Default)]
pub struct Scope(pub String);

impl Scope {
    pub fn new(models: &[impl AsRef<str>], datasets: &[impl AsRef<str>], condition: &str) -> Self {
        let on = (!datasets.is_empty()).then(|| format!(" on {}", names_or_count(datasets, "datasets")));
        let under = (!["", BASELINE].contains(&condition)).then(|| format!(", under {condition}"));
        Self(names_or_count(models, "models") + &on.unwrap_or_default() + &under.unwrap_or_default())
    }

    /// The subtitle for a cell (a model, a dataset and a condition). An empty model means all of the experiment's
    /// models; an empty or pooled dataset means all of its datasets.
    pub fn of(experiment: &Experiment, Cell { model, dataset, condition }: &Cell) -> Self {
        let models = experiment.models.iter().filter(|name| model.is_empty() || *name == model);
        let datasets = experiment.datasets.iter().filter(|name| ["", POOLED, name].contains(&dataset.as_str()));
        let models: Vec<&str> = models.map(|name| experiment.short_model(name)).collect();
        // An absolute path is too long for a figure, so only the file name is kept.
        let datasets = datasets
            .map(|name| name.rsplit_once('/').filter(|_| name.starts_with('/')).map_or(&**name, |parts| parts.1));
        let datasets: Vec<&str> = datasets.collect();
        // A pooled score leaves out the datasets that it does not apply to, so a count could be wrong.
        let is_uncounted = dataset == POOLED && datasets.len() > MAX_NAMES;
        Self::new(&models, if is_uncounted { &["its datasets, pooled"] } else { &datasets[..] }, condition)
    }
}

fn names_or_count(names: &[impl AsRef<str>], plural: &str) -> String {
    match names.len() {
        ..=MAX_NAMES => names.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", "),
        count => format!("{count} {plural}"),
    }
}
