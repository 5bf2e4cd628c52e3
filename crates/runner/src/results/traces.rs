//! Finds, filters and pages through a run's traces.

use super::{Results, revision_cache::Freshness::Recent, trace_lists::metrics_of};
use crate::redaction::Redactor;
use domain::{
    Error, Result,
    api::{
        review::{PinContent, Review},
        views::{Order, Paged, ScoreFilter, TraceFilter, TraceRow, TraceSearch, TraceView, UnlearningPoint},
    },
    error::unknown_name,
    experiment::{POOLED, catalogue::MetricInfo},
    results::run::Run,
    trace::{Trace, TraceId},
};
use methods::suite;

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

    /// The descriptions of a run's metrics. Unlike a report, this does not score the run.
    pub async fn metrics(&self, id: &str) -> Result<Vec<MetricInfo>> {
        Ok(metrics_of(&self.run(id).await?))
    }

    /// Refuses a filter that names a model, dataset, condition, metric, group or column that the run does not have.
    pub async fn check_filter(&self, id: &str, filter: &TraceFilter, redactor: &Redactor) -> Result<()> {
        let run = self.run(id).await?;
        let (experiment, list) = (&run.spec.experiment, self.trace_list(&run, &filter.metric).await?);
        let columns = if filter.column.is_empty() { Default::default() } else { self.columns(id, redactor).await? };
        let needs_metric = filter.show != ScoreFilter::All || filter.order != Order::Drawn || !filter.group.is_empty();
        if needs_metric && filter.metric.is_empty() {
            return Err(Error::Input("`show`, `order` and `group` are about a score; name it as `metric`".into()));
        } else if !filter.value.is_empty() && filter.column.is_empty() {
            return Err(Error::Input("`value` is about a column; name it as `column`".into()));
        }
        for (kind, name, known) in [
            ("model", &filter.model, experiment.models.clone()),
            ("dataset", &filter.dataset, [&experiment.datasets[..], &[POOLED.into()]].concat()),
            (
                "condition",
                &filter.condition,
                experiment.conditions().into_iter().map(|condition| condition.name).collect(),
            ),
            ("metric", &filter.metric, metrics_of(&run).into_iter().map(|info| info.name).collect()),
            ("group", &filter.group, list.groups().cloned().collect()),
            ("column", &filter.column, columns.iter().map(|column| column.name.clone()).collect()),
        ] {
            if !name.is_empty() && !known.contains(name) {
                return Err(Error::Input(unknown_name(kind, name, known.iter().map(String::as_str))));
            }
        }
        Ok(())
    }

    /// One page of the traces that match the filter. A search sees only the text that `redactor` leaves.
    pub async fn trace_rows(&self, id: &str, filter: &TraceFilter, redactor: &Redactor) -> Result<Paged<TraceRow>> {
        let chosen = self.choose(&self.run(id).await?, filter, redactor).await?;
        let page = Paged::of(chosen, filter.page, TraceRow::PER_PAGE);
        let mut rows = Vec::new();
        for &trace_id in &page.rows {
            rows.push(TraceRow::of(trace_id, self.context.store.trace(id, trace_id).await?, &filter.metric));
        }
        Ok(page.with_rows(rows))
    }

    /// The trace `trace_id`, or else the first that matches the filter, with its neighbours among the matches. Its
    /// readouts' prompts are compact.
    pub async fn trace_view(
        &self,
        id: &str,
        trace_id: Option<TraceId>,
        filter: &TraceFilter,
        redactor: &Redactor,
    ) -> Result<Option<TraceView>> {
        let run = self.run(id).await?;
        let chosen = self.choose(&run, filter, redactor).await?;
        let Some(trace_id) = trace_id.or(chosen.first().copied()) else { return Ok(None) };
        let (mut trace, tests) = (self.context.store.trace(id, trace_id).await?, suite::infos(&run.spec.experiment));
        let panels = suite::panels(&trace);
        redactor.compact_prompts(&mut trace)?;
        Ok(Some(TraceView { panels, ..TraceView::among(&chosen, trace_id, trace, tests) }))
    }

    /// A review for the public API, in which the pinned traces have their readouts' prompts in full.
    pub async fn review(&self, id: &str) -> Result<Review> {
        let mut review = self.review_with_panels(id).await?;
        review.pins.iter_mut().flat_map(|pin| pin.exhibit.traces_mut()).try_for_each(Trace::expand_prompts)?;
        Ok(review)
    }

    /// A review for its page, in which those prompts are compact.
    pub async fn review_view(&self, id: &str, redactor: &Redactor) -> Result<Review> {
        let mut review = self.review_with_panels(id).await?;
        for trace in review.pins.iter_mut().flat_map(|pin| pin.exhibit.traces_mut()) {
            redactor.compact_prompts(trace)?;
        }
        Ok(review)
    }

    /// Loads a review. A trace that is pinned to a review is stored with its evidence, but without the panels that
    /// display that evidence, so the panels are rebuilt here.
    async fn review_with_panels(&self, id: &str) -> Result<Review> {
        let mut review = self.context.store.review(id).await?;
        for pin in &mut review.pins {
            if let PinContent::Trace(pinned) = &mut pin.exhibit {
                pinned.found.panels = suite::panels(&pinned.found.trace);
            }
        }
        Ok(review)
    }

    /// Finds the trace with the same question and sample as `trace_id`, in the baseline or in a training's start.
    pub async fn baseline_of(&self, id: &str, trace_id: TraceId) -> Result<Option<(TraceId, Trace)>> {
        let run = self.run(id).await?;
        let (cells, conditions) = (run.spec.experiment.cells(), run.spec.experiment.conditions());
        let pairs = self.measurements_with(Recent, &run).await?.baselines((&cells, &conditions), trace_id.cell);
        let Some((_, baseline)) = pairs.into_iter().find(|(id, _)| *id == trace_id) else { return Ok(None) };
        Ok(Some((baseline, self.context.store.trace(id, baseline).await?)))
    }

    pub async fn unlearning_points(&self, id: &str, filter: &TraceFilter) -> Result<Vec<UnlearningPoint>> {
        let run = self.run(id).await?;
        Ok(filter
            .unlearning_points(&run.spec.experiment.cells(), self.measurements_with(Recent, &run).await?.with_ids()))
    }

    /// The ids of the traces that match the filter, in its order.
    async fn choose(&self, run: &Run, filter: &TraceFilter, redactor: &Redactor) -> Result<Vec<TraceId>> {
        let found = match TraceSearch::of(filter) {
            Some(search) => Some(self.search(run, &search, redactor).await?),
            None => None,
        };
        let list = self.trace_list(run, &filter.metric).await?;
        Ok(list.select(filter, &run.spec.experiment.cells(), found.as_deref().map(Vec::as_slice)))
    }
}
