//! Stores the scores that a user's script computes, either for a run's traces or for its candidate training examples.

use crate::results::Results;
use domain::{
    Error, Result,
    api::custom_test::{self, CustomScore},
    results::{report::MetricRow, run::Run},
    trace::TraceId,
};
use std::collections::HashSet;
use store::Store;

/// Stores and removes the scores that a user's script computes.
#[derive(Clone)]
pub struct CustomScores {
    store: Store,
    results: Results,
}

impl CustomScores {
    pub(crate) fn new(store: Store, results: Results) -> Self {
        Self { store, results }
    }

    /// Stores values of the custom score `name`, and returns its rows of the report. Nothing is stored unless every
    /// value is valid.
    pub async fn put(&self, id: &str, name: &str, scoring: CustomScore) -> Result<Vec<MetricRow>> {
        custom_test::check_name(name).map_err(Error::Input)?;
        let run = self.store.run(id).await?;
        let earlier =
            run.spec.experiment.own.iter().find(|info| custom_test::custom_metric_name(&info.name) == Some(name));
        let info = scoring.info(name, earlier);
        let mut values = self.store.custom_scores(id, &info.name).await?;
        let trace_ids: HashSet<String> = self.store.trace_ids(id).await?.into_iter().map(TraceId::id).collect();
        let waiting: HashSet<String> = self.store.unscored_pool_ids(id, &info.name).await?.into_iter().collect();
        for (trace, value) in &scoring.values {
            match values.insert(trace.clone(), *value) {
                _ if trace_ids.contains(trace) || waiting.contains(trace) => {}
                Some(stored) if stored == *value => {}
                Some(_) => {
                    return Err(Error::Input(format!(
                        "examples have been chosen by the value of `{trace}`, so it cannot change; give the score a new name"
                    )));
                }
                None => {
                    return Err(Error::Input(format!(
                        "run {id} has no trace `{trace}`; use the `id` of a line of its export"
                    )));
                }
            }
        }
        for (trace, value) in values.iter().filter_map(|(trace, value)| Some((trace, (*value)?))) {
            info.scale.check(value).map_err(|rule| {
                Error::Input(format!("`{trace}` has {value}, but {rule}; correct it or the `scale`"))
            })?;
        }
        let is_shown = earlier.is_some() || scoring.values.keys().any(|trace| trace_ids.contains(trace));
        self.store.put_custom_scores(id, &info.name, is_shown.then_some(&info), &scoring.values).await?;
        let scores = self.results.scores(&self.store.run(id).await?).await?;
        Ok(scores.metrics.iter().filter(|row| row.metric == info.name).cloned().collect())
    }

    /// Removes the custom score `name` from a run, and returns the run.
    pub async fn remove(&self, id: &str, name: &str) -> Result<Run> {
        let run = self.store.run(id).await?;
        let info =
            run.spec.experiment.own.iter().find(|info| custom_test::custom_metric_name(&info.name) == Some(name));
        let info = info.ok_or_else(|| Error::NotFound(format!("run {id} has no score `{name}` of yours")))?;
        self.store.remove_custom_metric(id, &info.name).await?;
        self.store.run(id).await
    }
}
