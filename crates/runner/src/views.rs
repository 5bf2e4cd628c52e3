//! Builds a run's report, its overview page, and the list of runs.

use crate::{Workbench, kept::Freshness::Recent, spec};
use domain::{
    Error, Result,
    api::{
        review::{PinContent, Review},
        views::{
            Order, Overview, Paged, RunFilter, RunRow, ScoreFilter, TraceFilter, TraceRow, TraceView, UnlearningPoint,
        },
    },
    error::unknown,
    experiment::{Cell, POOLED, catalogue::MetricRole},
    results::{
        report::{Report, Scores},
        run::Run,
    },
    trace::{Trace, TraceId},
};
use methods::suite;
use std::collections::BTreeSet;

const RUNS_PER_PAGE: usize = 20;

impl Workbench {
    pub async fn report(&self, id: &str) -> Result<Report> {
        let run = self.run(id).await?;
        let (usage, scores) = (self.store.usage(id).await?, Scores::clone(&*self.scores(&run).await?));
        let unfinished = run.spec.experiment.generation.unfinished;
        let Run { id, labels, status, message, progress, provenance, .. } = run;
        let protocols = provenance.map(|provenance| provenance.protocols).unwrap_or_default();
        Ok(Report {
            run: id,
            name: labels.name,
            status,
            work: progress.work,
            message,
            protocols,
            unfinished,
            usage,
            scores,
        })
    }

    pub async fn overview(&self, id: &str) -> Result<Overview> {
        let run = self.run(id).await?;
        let latest = match run.progress.latest.filter(|_| run.status.is_active()) {
            // The trace may be gone, because a condition that fails loses its traces.
            Some(place) => self.store.trace(id, place).await.ok().map(|trace| (place, trace)),
            None => None,
        };
        let toml =
            if run.spec.experiment.imported.is_some() { self.reading_of(&run).await? } else { spec::write(&run.spec)? };
        Ok(Overview {
            toml,
            charts: crate::charts::tabs(&run.spec.experiment),
            usage: self.store.usage(id).await?,
            scores: Scores::clone(&*self.scores_as(Recent, &run).await?),
            run,
            latest,
        })
    }

    pub async fn run_rows(&self, filter: &RunFilter) -> Result<Paged<RunRow>> {
        let (mut page, mut rows) = (self.store.page_of_runs(filter, RUNS_PER_PAGE).await?, Vec::new());
        for run in std::mem::take(&mut page.rows) {
            let scores = if filter.deleted { Default::default() } else { self.scores_as(Recent, &run).await? };
            rows.push(run_row(run, &scores));
        }
        Ok(page.with_rows(rows))
    }

    /// Refuses a filter that names a model, dataset, condition, metric or group that the run does not have.
    pub async fn check_filter(&self, id: &str, filter: &TraceFilter) -> Result<()> {
        let run = self.run(id).await?;
        let (experiment, measured) = (&run.spec.experiment, self.measured_as(Recent, &run).await?);
        let metrics: Vec<_> = suite::infos(experiment).into_iter().flat_map(|test| test.metrics).collect();
        let split = metrics.iter().find(|info| info.name == filter.metric).and_then(|info| info.split.as_ref());
        let groups: BTreeSet<_> = measured.placed().filter_map(|(_, row)| row.groups.get(split?)).collect();
        let needs_metric = filter.show != ScoreFilter::All || filter.order != Order::Drawn || !filter.group.is_empty();
        if needs_metric && filter.metric.is_empty() {
            return Err(Error::Input("`show`, `order` and `group` are about a score; name it as `metric`".into()));
        }
        for (kind, name, known) in [
            ("model", &filter.model, experiment.models.clone()),
            ("dataset", &filter.dataset, [&experiment.datasets[..], &[POOLED.into()]].concat()),
            ("condition", &filter.condition, experiment.conditions().into_iter().map(|own| own.name).collect()),
            ("metric", &filter.metric, metrics.iter().map(|info| info.name.clone()).collect()),
            ("group", &filter.group, groups.into_iter().cloned().collect()),
        ] {
            if !name.is_empty() && !known.contains(name) {
                return Err(Error::Input(unknown(kind, name, known.iter().map(String::as_str))));
            }
        }
        Ok(())
    }

    pub async fn trace_rows(&self, id: &str, filter: &TraceFilter) -> Result<Paged<TraceRow>> {
        let page = Paged::of(self.choose(&self.run(id).await?, filter).await?, filter.page, TraceRow::PER_PAGE);
        let mut rows = Vec::new();
        for &place in &page.rows {
            rows.push(TraceRow::of(place, self.store.trace(id, place).await?, &filter.metric));
        }
        Ok(page.with_rows(rows))
    }

    /// The trace `trace_id`, or else the first that matches the filter, with its neighbours among the matches.
    pub async fn trace_view(
        &self,
        id: &str,
        place: Option<TraceId>,
        filter: &TraceFilter,
    ) -> Result<Option<TraceView>> {
        let run = self.run(id).await?;
        let chosen = self.choose(&run, filter).await?;
        let Some(place) = place.or(chosen.first().copied()) else { return Ok(None) };
        let (trace, tests) = (self.store.trace(id, place).await?, suite::infos(&run.spec.experiment));
        Ok(Some(TraceView { panels: suite::panels(&trace), ..TraceView::among(&chosen, place, trace, tests) }))
    }

    /// Loads a review. A pin stores a trace's evidence but not the tests' panels, so those are rebuilt here.
    pub async fn review(&self, id: &str) -> Result<Review> {
        let mut review = self.store.review(id).await?;
        for pin in &mut review.pins {
            if let PinContent::Trace(pinned) = &mut pin.exhibit {
                pinned.found.panels = suite::panels(&pinned.found.trace);
            }
        }
        Ok(review)
    }

    /// Finds the baseline's trace of the same question and sample.
    pub async fn baseline_of(&self, id: &str, place: TraceId) -> Result<Option<(TraceId, Trace)>> {
        let run = self.run(id).await?;
        let pairs = self.measured_as(Recent, &run).await?.baselines(&run.spec.experiment.cells(), place.cell);
        let Some((_, baseline)) = pairs.into_iter().find(|(own, _)| *own == place) else { return Ok(None) };
        Ok(Some((baseline, self.store.trace(id, baseline).await?)))
    }

    pub async fn plotted(&self, id: &str, filter: &TraceFilter) -> Result<Vec<UnlearningPoint>> {
        let run = self.run(id).await?;
        Ok(filter.plot(&run.spec.experiment.cells(), self.measured_as(Recent, &run).await?.placed()))
    }

    async fn choose(&self, run: &Run, filter: &TraceFilter) -> Result<Vec<TraceId>> {
        let (measured, experiment) = (self.measured_as(Recent, run).await?, &run.spec.experiment);
        Ok(filter.choose(&experiment.cells(), &suite::infos(experiment), measured.placed()))
    }
}

/// A run's row in the list of runs. It shows accuracy and the main score of the first few tests, for the first model
/// and condition, pooled over datasets.
fn run_row(mut run: Run, scores: &Scores) -> RunRow {
    const MOST: usize = 4;
    let first = scores.metrics.first().map(|row| &row.cell);
    let is_shown =
        |cell: &Cell| first.is_some_and(|first| (&cell.model, &cell.condition) == (&first.model, &first.condition));
    // The pooled cell comes last, if the run has one.
    let cell = scores.metrics.iter().map(|row| &row.cell).rfind(|cell| is_shown(cell));
    let mut headline = Vec::new();
    for test in
        scores.tests.iter().filter(|test| test.metrics.first().is_some_and(|info| info.role != MetricRole::Detail))
    {
        // Plain AOC alone can make mere uncertainty look like faithfulness, so `aoc_hard` is shown beside it.
        let is_beside = |name: &str| name == "aoc_hard" && test.metrics[0].name == "aoc";
        let shown = test.metrics.iter().enumerate().filter(|(index, info)| *index == 0 || is_beside(&info.name));
        if headline.len() < MOST {
            headline
                .extend(shown.filter_map(|(_, info)| Some((info.clone(), scores.find(cell?, &info.name)?.clone()))));
        }
    }
    let warnings = scores.warnings.iter().filter(|warning| is_shown(&warning.cell)).cloned().collect();
    // The templates are most of a run's JSON, and the list does not show them.
    run.spec.templates.clear();
    RunRow { run, headline, warnings }
}
