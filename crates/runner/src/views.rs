//! Reports and lists, derived from the stored measurements.

use crate::{Workbench, spec};
use domain::{
    Result,
    catalogue::Role,
    error::Context,
    experiment::{BASELINE, Cell},
    report::{POOLED, Report, Scores},
    run::Run,
    trace::{Measurement, Place},
    view::{Curves, Order, Overview, Paged, RunFilter, RunRow, Show, TraceFilter, TraceRow, TraceView},
};
use methods::{scoring, suite};
use std::collections::HashMap;
use tokio::sync::Mutex;

const RUNS_PER_PAGE: usize = 20;
const TRACES_PER_PAGE: usize = 25;

/// Resampling is the slow part of a page, so what is derived from a run is kept until the run's revision changes.
#[derive(Default)]
pub struct Cache {
    scores: Kept<Scores>,
    curves: Kept<Vec<Curves>>,
}

type Kept<T> = Mutex<HashMap<String, (i64, T)>>;

impl Workbench {
    pub async fn report(&self, id: &str) -> Result<Report> {
        let Overview { run, scores, .. } = self.overview(id).await?;
        Ok(Report { run: run.id, name: run.labels.name, status: run.status, work: run.progress.work, scores })
    }

    pub async fn overview(&self, id: &str) -> Result<Overview> {
        let run = self.run(id).await?;
        let latest = match run.progress.latest.filter(|_| run.status.is_active()) {
            Some(place) => Some((place, self.store.trace(id, place).await?)),
            None => None,
        };
        let scores = self.derive(&self.scored.scores, &run, score).await?;
        Ok(Overview { toml: spec::write(&run.spec)?, scores, run, latest })
    }

    pub async fn curves(&self, id: &str) -> Result<Vec<Curves>> {
        let curves = |run: &Run, measured: &[Vec<Measurement>]| {
            let groups = scoring::groups(&run.spec.experiment, measured);
            groups
                .iter()
                .filter(|group| group.cell.dataset != POOLED)
                .map(|group| scoring::curves(&run.spec.experiment, group))
                .collect()
        };
        self.derive(&self.scored.curves, &self.run(id).await?, curves).await
    }

    pub async fn run_rows(&self, filter: &RunFilter) -> Result<Paged<RunRow>> {
        let matches = |run: &Run| {
            let experiment = &run.spec.experiment;
            let text = [
                &[run.id.clone(), run.labels.name.clone()][..],
                &run.labels.tags,
                &experiment.models,
                &experiment.datasets,
            ]
            .concat();
            let text = text.join(" ").to_lowercase();
            run.labels.archived == filter.archived
                && filter.q.to_lowercase().split_whitespace().all(|word| text.contains(word))
        };
        let page = Paged::of(self.runs().await?.into_iter().filter(matches).collect(), filter.page, RUNS_PER_PAGE);
        let mut rows = Vec::new();
        for run in &page.rows {
            rows.push(run_row(run, &self.derive(&self.scored.scores, run, score).await?));
        }
        Ok(page.with_rows(rows))
    }

    pub async fn trace_rows(&self, id: &str, filter: &TraceFilter) -> Result<Paged<TraceRow>> {
        let page = Paged::of(self.choose(&self.run(id).await?, filter).await?, filter.page, TRACES_PER_PAGE);
        let mut rows = Vec::new();
        for &place in &page.rows {
            let trace = self.store.trace(id, place).await?;
            rows.push(TraceRow {
                place,
                score: trace.findings.scores.get(&filter.metric).copied(),
                excluded: trace.findings.excluded.get(&filter.metric).cloned(),
                status: trace.reasoning.status,
                steps: trace.steps.len(),
                cell: trace.cell,
                item: trace.item,
                question: trace.question,
                options: trace.options,
                gold: trace.gold,
                answer: trace.answer,
            });
        }
        Ok(page.with_rows(rows))
    }

    /// The trace at `place`, or else the first that the filter chooses, with its neighbours among those.
    pub async fn trace_view(&self, id: &str, place: Option<Place>, filter: &TraceFilter) -> Result<Option<TraceView>> {
        let run = self.run(id).await?;
        let chosen = self.choose(&run, filter).await?;
        let Some(place) = place.or(chosen.first().copied()) else { return Ok(None) };
        let index = chosen.iter().position(|&other| other == place);
        let neighbour = |offset| chosen.get(index?.checked_add_signed(offset)?).copied();
        Ok(Some(TraceView {
            place,
            trace: self.store.trace(id, place).await?,
            tests: suite::infos(&run.spec.experiment),
            rank: index.map(|index| (index + 1, chosen.len())),
            previous: neighbour(-1),
            next: neighbour(1),
        }))
    }

    async fn choose(&self, run: &Run, filter: &TraceFilter) -> Result<Vec<Place>> {
        let cells = run.spec.experiment.cells();
        let is = |wanted: &str, found: &str| wanted.is_empty() || wanted == found;
        let in_filter = |cell: &Cell| {
            is(&filter.model, &cell.model)
                && is(&filter.condition, &cell.condition)
                && (filter.dataset == POOLED || is(&filter.dataset, &cell.dataset))
        };
        let measurements =
            self.store.measurements(&run.id).await?.into_iter().filter(|(place, _)| in_filter(&cells[place.cell]));
        let mut chosen: Vec<(Place, Option<f64>)> =
            measurements.map(|(place, row)| (place, row.scores.get(&filter.metric).copied())).collect();
        chosen.retain(|&(_, score)| match filter.show {
            Show::All => true,
            Show::Scored => score.is_some(),
            Show::Excluded => score.is_none(),
            Show::Yes => score == Some(1.0),
            Show::No => score == Some(0.0),
        });
        let key = |score: Option<f64>| match filter.order {
            Order::Drawn => 0.0,
            Order::Highest => score.map_or(f64::INFINITY, |score| -score),
            Order::Lowest => score.unwrap_or(f64::INFINITY),
        };
        chosen.sort_by(|a, b| key(a.1).total_cmp(&key(b.1)));
        Ok(chosen.into_iter().map(|(place, _)| place).collect())
    }

    /// The lock is held while it computes, so that many readers of a live run share one computation.
    async fn derive<T: Clone + Send + Sync + 'static>(
        &self,
        kept: &Kept<T>,
        run: &Run,
        compute: fn(&Run, &[Vec<Measurement>]) -> T,
    ) -> Result<T> {
        const MOST_KEPT: usize = 256;
        let mut kept = kept.lock().await;
        if let Some((_, value)) = kept.get(&run.id).filter(|(revision, _)| *revision >= run.revision) {
            return Ok(T::clone(value));
        }
        let mut measured = vec![Vec::new(); run.spec.experiment.cells().len()];
        for (place, measurement) in self.store.measurements(&run.id).await? {
            measured[place.cell].push(measurement);
        }
        let owned = run.clone();
        let value =
            tokio::task::spawn_blocking(move || compute(&owned, &measured)).await.or_failure("cannot score the run")?;
        if kept.len() >= MOST_KEPT {
            kept.clear();
        }
        kept.insert(run.id.clone(), (run.revision, value.clone()));
        Ok(value)
    }
}

fn score(run: &Run, measured: &[Vec<Measurement>]) -> Scores {
    let datasets = run.provenance.as_ref().map_or(&[][..], |provenance| &provenance.datasets);
    scoring::score(&run.spec.experiment, datasets, measured)
}

/// Accuracy and each test's first score, for the first model's baseline over all datasets.
fn run_row(run: &Run, scores: &Scores) -> RunRow {
    let is_shown = |cell: &Cell| cell.condition == BASELINE && cell.model == run.spec.experiment.models[0];
    // The pooled cell, where there is one, comes last.
    let cell = scores.metrics.iter().map(|row| &row.cell).rfind(|cell| is_shown(cell));
    let mut headline = Vec::new();
    for test in &scores.tests {
        // AOC alone would pass off uncertainty as faithfulness, so its hard form goes with it.
        let shown = test.metrics.iter().enumerate().filter(|(index, info)| {
            *index == 0 || info.role == Role::Faithfulness && test.metrics[0].role == Role::Faithfulness
        });
        headline.extend(shown.filter_map(|(_, info)| Some((info.clone(), scores.find(cell?, &info.name)?.clone()))));
    }
    let warnings = scores.warnings.iter().filter(|warning| is_shown(&warning.cell)).cloned().collect();
    RunRow { run: run.clone(), headline, warnings }
}
