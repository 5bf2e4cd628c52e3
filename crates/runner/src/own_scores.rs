//! Stores the scores that a user's script computes, either for a run's traces or for its candidate training examples.

use crate::Workbench;
use domain::{
    Error, Result,
    api::custom_test::{self, CustomScore},
    experiment::{BASELINE, Cell},
    results::report::MetricRow,
    seed::digest,
    trace::{Trace, TraceId},
};
use std::collections::HashSet;

impl Workbench {
    /// Stores values of the custom score `name`, and returns its rows of the report. Nothing is stored unless every
    /// value is valid.
    pub async fn put_scores(&self, id: &str, name: &str, scoring: CustomScore) -> Result<Vec<MetricRow>> {
        custom_test::check_name(name).map_err(Error::Input)?;
        let run = self.run(id).await?;
        let earlier = run.spec.experiment.own.iter().find(|info| custom_test::name_of(&info.name) == Some(name));
        let info = scoring.info(name, earlier);
        let mut values = self.store.custom_scores(id, &info.name).await?;
        let places: HashSet<String> = self.store.places(id).await?.into_iter().map(TraceId::id).collect();
        let waiting: HashSet<String> = self.store.unscored(id, &info.name).await?.into_iter().collect();
        for (trace, value) in &scoring.values {
            match values.insert(trace.clone(), *value) {
                _ if places.contains(trace) || waiting.contains(trace) => {}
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
        let is_shown = earlier.is_some() || scoring.values.keys().any(|trace| places.contains(trace));
        self.store.put_custom_scores(id, &info.name, is_shown.then_some(&info), &scoring.values).await?;
        let scores = self.scores(&self.run(id).await?).await?;
        Ok(scores.metrics.iter().filter(|row| row.metric == info.name).cloned().collect())
    }

    pub async fn remove_scores(&self, id: &str, name: &str) -> Result<()> {
        let run = self.run(id).await?;
        let info = run.spec.experiment.own.iter().find(|info| custom_test::name_of(&info.name) == Some(name));
        let info = info.ok_or_else(|| Error::NotFound(format!("run {id} has no score `{name}` of yours")))?;
        self.store.remove_custom_metric(id, &info.name).await
    }

    /// Finds a trace by the id that exports give it. It may be a test trace or a candidate training example.
    pub async fn trace_by_id(&self, run: &str, id: &str) -> Result<Trace> {
        let found = match TraceId::of_id(id) {
            Some(place) => self
                .store
                .trace(run, place)
                .await
                .map(Some)
                .or_else(|error| if error.is_bad_input() { Ok(None) } else { Err(error) })?,
            None => self.store.pool_trace(run, id).await?,
        };
        found
            .ok_or_else(|| Error::Input(format!("run {run} has no trace `{id}`; use the `id` of a line of its export")))
    }

    /// Returns each trace's value of a custom metric. If any value is missing, the unscored traces are stored for the
    /// user's script to fetch, and the run pauses.
    pub(crate) async fn pool_scores(&self, run: &str, metric: &str, traces: &[Trace]) -> Result<Vec<Option<f64>>> {
        let as_written = |trace: &Trace| {
            let trace = Trace { cell: Cell { condition: BASELINE.into(), ..trace.cell.clone() }, ..trace.clone() };
            (format!("pool-{}", &digest(&(&trace.cell, &trace.item, trace.sample, &trace.reasoning))[..16]), trace)
        };
        let (mut pool, values) =
            (traces.iter().map(as_written).collect::<Vec<_>>(), self.store.custom_scores(run, metric).await?);
        if let Some(all) = pool.iter().map(|(id, _)| values.get(id).copied()).collect() {
            return Ok(all);
        }
        pool.retain(|(id, _)| !values.contains_key(id));
        self.store.put_pool(run, metric, &pool).await?;
        let route = format!("/api/runs/{run}/scores/{}", custom_test::name_of(metric).unwrap_or(metric));
        Err(Error::Paused(format!(
            "{} training traces wait for your score `{metric}`; GET {route}/wanted lists them, PUT {route} takes their values, and then the run can be resumed",
            pool.len()
        )))
    }
}
