//! Finds, filters and pages through a run's traces.

use super::{Results, revision_cache::Freshness::Recent};
use domain::{
    Error, Result,
    api::{
        review::{PinContent, Review},
        views::{Order, Paged, ScoreFilter, TraceFilter, TraceRow, TraceView, UnlearningPoint},
    },
    error::unknown_name,
    experiment::POOLED,
    results::run::Run,
    trace::{Trace, TraceId},
};
use methods::suite;
use std::collections::BTreeSet;

impl Results {
    /// Finds a trace by the id that exports give it. It may be a test trace or a candidate training example.
    pub async fn trace_by_id(&self, run: &str, id: &str) -> Result<Trace> {
        let trace = match TraceId::parse(id) {
            Some(trace_id) => self
                .context
                .store
                .trace(run, trace_id)
                .await
                .map(Some)
                .or_else(|error| if error.is_bad_input() { Ok(None) } else { Err(error) })?,
            None => self.context.store.pool_trace(run, id).await?,
        };
        trace
            .ok_or_else(|| Error::Input(format!("run {run} has no trace `{id}`; use the `id` of a line of its export")))
    }

    /// Refuses a filter that names a model, dataset, condition, metric or group that the run does not have.
    pub async fn check_filter(&self, id: &str, filter: &TraceFilter) -> Result<()> {
        let run = self.run(id).await?;
        let (experiment, measurements) = (&run.spec.experiment, self.measurements_with(Recent, &run).await?);
        let metrics: Vec<_> = suite::infos(experiment).into_iter().flat_map(|test| test.metrics).collect();
        let split = metrics.iter().find(|info| info.name == filter.metric).and_then(|info| info.split.as_ref());
        let groups: BTreeSet<_> = measurements.with_ids().filter_map(|(_, row)| row.groups.get(split?)).collect();
        let needs_metric = filter.show != ScoreFilter::All || filter.order != Order::Drawn || !filter.group.is_empty();
        if needs_metric && filter.metric.is_empty() {
            return Err(Error::Input("`show`, `order` and `group` are about a score; name it as `metric`".into()));
        }
        for (kind, name, known) in [
            ("model", &filter.model, experiment.models.clone()),
            ("dataset", &filter.dataset, [&experiment.datasets[..], &[POOLED.into()]].concat()),
            (
                "condition",
                &filter.condition,
                experiment.conditions().into_iter().map(|condition| condition.name).collect(),
            ),
            ("metric", &filter.metric, metrics.iter().map(|info| info.name.clone()).collect()),
            ("group", &filter.group, groups.into_iter().cloned().collect()),
        ] {
            if !name.is_empty() && !known.contains(name) {
                return Err(Error::Input(unknown_name(kind, name, known.iter().map(String::as_str))));
            }
        }
        Ok(())
    }

    pub async fn trace_rows(&self, id: &str, filter: &TraceFilter) -> Result<Paged<TraceRow>> {
        let page = Paged::of(self.choose(&self.run(id).await?, filter).await?, filter.page, TraceRow::PER_PAGE);
        let mut rows = Vec::new();
        for &trace_id in &page.rows {
            rows.push(TraceRow::of(trace_id, self.context.store.trace(id, trace_id).await?, &filter.metric));
        }
        Ok(page.with_rows(rows))
    }

    /// The trace `trace_id`, or else the first that matches the filter, with its neighbours among the matches.
    pub async fn trace_view(
        &self,
        id: &str,
        trace_id: Option<TraceId>,
        filter: &TraceFilter,
    ) -> Result<Option<TraceView>> {
        let run = self.run(id).await?;
        let chosen = self.choose(&run, filter).await?;
        let Some(trace_id) = trace_id.or(chosen.first().copied()) else { return Ok(None) };
        let (trace, tests) = (self.context.store.trace(id, trace_id).await?, suite::infos(&run.spec.experiment));
        Ok(Some(TraceView { panels: suite::panels(&trace), ..TraceView::among(&chosen, trace_id, trace, tests) }))
    }

    /// Loads a review. A trace that is pinned to a review is stored with its evidence, but without the panels that
    /// display that evidence, so the panels are rebuilt here.
    pub async fn review(&self, id: &str) -> Result<Review> {
        let mut review = self.context.store.review(id).await?;
        for pin in &mut review.pins {
            if let PinContent::Trace(pinned) = &mut pin.exhibit {
                pinned.found.panels = suite::panels(&pinned.found.trace);
            }
        }
        Ok(review)
    }

    /// Finds the trace of the baseline condition that has the same question and sample as `trace_id`.
    pub async fn baseline_of(&self, id: &str, trace_id: TraceId) -> Result<Option<(TraceId, Trace)>> {
        let run = self.run(id).await?;
        let pairs = self.measurements_with(Recent, &run).await?.baselines(&run.spec.experiment.cells(), trace_id.cell);
        let Some((_, baseline)) = pairs.into_iter().find(|(id, _)| *id == trace_id) else { return Ok(None) };
        Ok(Some((baseline, self.context.store.trace(id, baseline).await?)))
    }

    pub async fn unlearning_points(&self, id: &str, filter: &TraceFilter) -> Result<Vec<UnlearningPoint>> {
        let run = self.run(id).await?;
        Ok(filter
            .unlearning_points(&run.spec.experiment.cells(), self.measurements_with(Recent, &run).await?.with_ids()))
    }

    async fn choose(&self, run: &Run, filter: &TraceFilter) -> Result<Vec<TraceId>> {
        let (measurements, experiment) = (self.measurements_with(Recent, run).await?, &run.spec.experiment);
        Ok(filter.select(&experiment.cells(), &suite::infos(experiment), measurements.with_ids()))
    }
}
