//! The models and datasets that a chart is about. They go with it into a review, a figure and the minutes.

use domain::experiment::{BASELINE, Cell, Experiment, POOLED};

/// A longer list is given as a count.
const MOST_NAMED: usize = 4;

/// A page provides one as context, and each of its charts takes it.
#[derive(Clone, Default)]
pub struct Scope(pub String);

impl Scope {
    pub fn new(models: &[impl AsRef<str>], datasets: &[impl AsRef<str>], condition: &str) -> Self {
        let on = (!datasets.is_empty()).then(|| format!(" on {}", listed(datasets, "datasets")));
        let under = (!["", BASELINE].contains(&condition)).then(|| format!(", under {condition}"));
        Self(listed(models, "models") + &on.unwrap_or_default() + &under.unwrap_or_default())
    }

    /// An empty model, and an empty or pooled dataset, stand for all of the experiment's.
    pub fn of(experiment: &Experiment, Cell { model, dataset, condition }: &Cell) -> Self {
        let models = experiment.models.iter().filter(|own| model.is_empty() || *own == model);
        let datasets = experiment.datasets.iter().filter(|own| ["", POOLED, own].contains(&dataset.as_str()));
        let models: Vec<&str> = models.map(|own| experiment.short_model(own)).collect();
        // A file's folder would not fit a figure.
        let datasets =
            datasets.map(|own| own.rsplit_once('/').filter(|_| own.starts_with('/')).map_or(&**own, |parts| parts.1));
        Self::new(&models, &datasets.collect::<Vec<_>>(), condition)
    }
}

fn listed(names: &[impl AsRef<str>], plural: &str) -> String {
    match names.len() {
        ..=MOST_NAMED => names.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", "),
        count => format!("{count} {plural}"),
    }
}
