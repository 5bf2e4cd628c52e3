//! A series compares many models on one metric, for example the checkpoints of a fine-tune.

use super::PointSettings;
use crate::{
    error::unknown_name,
    experiment::condition::Training,
    experiment::training::Stage,
    experiment::{
        BASELINE, Cell, POOLED,
        catalogue::{MetricInfo, MetricRole},
        condition::AppliedIntervention,
    },
    results::{
        report::{MetricRow, Scores},
        run::Run,
        warning::Warning,
    },
    trace::{Measurement, Trace, TraceId, pairing::within},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// In place of a condition's name, this selects a series of one model's adapters, after the model without any.
pub const EACH_ADAPTER: &str = "each adapter";

/// Selects a series: the models of several runs, compared on one metric.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SeriesQuery {
    /// Run ids, separated by commas.
    pub runs: String,
    /// The models' indexes in display order, separated by commas. If empty, the runs' own order is used.
    pub order: String,
    pub metric: String,
    pub dataset: String,
    pub condition: String,
    /// What the chart has along its bottom: the name of an [`Against`]. By default, it is whatever the points differ
    /// in.
    pub against: String,
    /// The index of the item to show, counting from 0 among the items that every model has.
    pub item: usize,
}

/// What a series is charted against.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Against {
    Order,
    /// The mean length of the replies.
    Length,
    /// The judge's number of parameters.
    JudgeSize,
}

impl Against {
    pub fn name(self) -> &'static str {
        ["order", "length", "judge"][self as usize]
    }
}

/// Everything that the series page shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SeriesView {
    /// The query, with defaults filled in.
    pub along: SeriesQuery,
    pub metrics: Vec<MetricInfo>,
    pub datasets: Vec<String>,
    pub conditions: Vec<String>,
    /// The chosen metric in each of the monitor's views. For any other test, just that metric.
    pub views: Vec<MetricInfo>,
    /// One point for each model.
    pub stops: Vec<SeriesPoint>,
    /// The number of items that every model has.
    pub items: usize,
    /// The settings, other than the models, that differ between the runs.
    pub unlike: Vec<String>,
    /// If the query named a metric, dataset or condition that the runs lack: a message about it. A default is shown.
    pub unknown: Option<String>,
}

/// One model's result in a series.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SeriesPoint {
    /// The model's index in the runs' own order.
    pub index: usize,
    pub run: String,
    pub model: String,
    /// In a series of adapters, the name of this point's condition. `None` for the model without an adapter.
    pub adapter: Option<String>,
    pub score: Option<MetricRow>,
    /// The score in each of the series' `views`.
    pub by_view: Vec<Option<MetricRow>>,
    pub settings: PointSettings,
    pub warnings: Vec<Warning>,
    /// The model's trace of the selected item.
    pub trace: Option<(TraceId, Trace)>,
}

/// One run of a series, with its measurements.
pub struct SeriesRun<'a> {
    pub run: &'a Run,
    pub scores: &'a Scores,
    pub rows: Vec<(TraceId, &'a Measurement)>,
}

impl SeriesView {
    /// Builds the view without its traces, and returns with it the id of the trace that each point should show. The
    /// server and an HTML export share this code. `canonical` gives the name that a dataset has in every run.
    pub fn of(
        mut along: SeriesQuery,
        runs: &[SeriesRun],
        canonical: &dyn Fn(&str) -> String,
    ) -> (Self, Vec<Option<TraceId>>) {
        let (mut metrics, mut datasets, mut conditions) = (Vec::<MetricInfo>::new(), Vec::new(), Vec::new());
        for SeriesRun { run, scores, .. } in runs {
            scores.infos().for_each(|info| {
                metrics.extend(metrics.iter().all(|known| known.name != info.name).then(|| info.clone()))
            });
            for cell in scores.cells() {
                datasets.extend(Some(canonical(&cell.dataset)).filter(|name| !datasets.contains(name)));
            }
            for condition in run.spec.experiment.conditions() {
                conditions.extend(Some(condition.name).filter(|name| !conditions.contains(name)));
            }
        }
        let mut models = runs.iter().flat_map(|source| &source.run.spec.experiment.models);
        let has_one_model = models.next().is_some_and(|first| models.all(|other| other == first));
        if has_one_model && runs.iter().any(|source| !adapter_conditions(source.run).is_empty()) {
            conditions.insert(0, EACH_ADAPTER.into());
        }
        if let [only] = runs {
            conditions.splice(0..0, checkpoint_series(only.run).into_iter().map(|(name, _)| name));
        }
        // Scores pooled over datasets are comparable only if all the runs use the same datasets.
        let sets = |run: &Run| run.spec.experiment.datasets.iter().map(|name| canonical(name)).collect::<BTreeSet<_>>();
        datasets.retain(|name| name != POOLED || runs.iter().all(|other| sets(other.run) == sets(runs[0].run)));
        datasets.sort_by_key(|name| name != POOLED);
        let lead = metrics
            .iter()
            .find(|info| info.role == MetricRole::Faithfulness)
            .or(metrics.first())
            .map(|info| info.name.clone());
        let (metric_names, mut unknown) = (Vec::from_iter(metrics.iter().map(|info| info.name.clone())), None);
        along.dataset = canonical(&along.dataset);
        for (kind, chosen, known, default) in [
            ("metric", &mut along.metric, &metric_names, lead.as_ref()),
            ("dataset", &mut along.dataset, &datasets, datasets.first()),
            ("condition", &mut along.condition, &conditions, conditions.first()),
        ] {
            if !known.contains(chosen) {
                let asked = std::mem::replace(chosen, default.cloned().unwrap_or_default());
                unknown = unknown
                    .or((!asked.is_empty()).then(|| unknown_name(kind, &asked, known.iter().map(String::as_str))));
            }
        }

        let views =
            Vec::from_iter(metrics.iter().filter(|info| is_same_in_any_view(&info.name, &along.metric)).cloned());
        let mut stops = Vec::new();
        for (place, SeriesRun { run, scores, rows }) in runs.iter().enumerate() {
            let experiment = &run.spec.experiment;
            let dataset =
                experiment.datasets.iter().find(|name| canonical(name) == along.dataset).unwrap_or(&along.dataset);
            let checkpoints = checkpoint_series(run).into_iter().find(|(name, _)| *name == along.condition);
            let adapters = match checkpoints {
                Some((_, conditions)) => conditions.into_iter().map(Some).collect(),
                // Every run has the same baseline, so only the first one's is shown.
                None if along.condition == EACH_ADAPTER => (place == 0)
                    .then_some(None)
                    .into_iter()
                    .chain(adapter_conditions(run).into_iter().map(Some))
                    .collect(),
                None => vec![None],
            };
            let unadapted = if along.condition == EACH_ADAPTER { BASELINE } else { &along.condition };
            for (model, adapter) in
                experiment.models.iter().flat_map(|model| adapters.iter().map(move |adapter| (model, adapter)))
            {
                let condition = adapter.as_deref().unwrap_or(unadapted).into();
                let cell = Cell { model: model.clone(), dataset: dataset.clone(), condition };
                let warnings =
                    scores.warnings.iter().filter(|warning| warning.cell.is_within(&cell)).cloned().collect();
                let (index, score) = (stops.len(), scores.find(&cell, &along.metric).cloned());
                let (trace_ids, rows) = within(&experiment.cells(), rows.iter().copied(), &cell);
                let firsts = rows.iter().zip(trace_ids).filter(|(row, _)| row.repeat == 0);
                let items: Vec<((String, u64, usize), TraceId)> =
                    firsts.map(|(row, trace_id)| ((row.item.clone(), row.content, row.sample), trace_id)).collect();
                let by_view = views.iter().map(|view| scores.find(&cell, &view.name).cloned()).collect();
                let settings =
                    PointSettings::of(run, model, scores.find(&cell, "tokens").and_then(|row| row.estimate.value));
                let (run, model, adapter) = (run.id.clone(), model.clone(), adapter.clone());
                stops.push((
                    SeriesPoint { index, run, model, adapter, score, by_view, settings, warnings, trace: None },
                    items,
                ));
            }
        }
        let order: Vec<usize> = along.order.split(',').filter_map(|index| index.trim().parse().ok()).collect();
        stops.sort_by_key(|(stop, _)| order.iter().position(|&index| index == stop.index).unwrap_or(usize::MAX));

        let trace_ids: Vec<BTreeMap<_, _>> = stops.iter().map(|(_, items)| items.iter().cloned().collect()).collect();
        let drawn = stops.iter().map(|(_, items)| items).find(|items| !items.is_empty()).into_iter().flatten();
        let shared: Vec<_> = drawn
            .map(|(item, _)| item.clone())
            .filter(|item| trace_ids.iter().all(|by_item| by_item.is_empty() || by_item.contains_key(item)))
            .collect();
        along.item = along.item.min(shared.len().saturating_sub(1));
        let shown = trace_ids.iter().map(|by_item| by_item.get(shared.get(along.item)?).copied()).collect();
        let stops = stops.into_iter().map(|(stop, _)| stop).collect();
        (
            Self {
                along,
                metrics,
                datasets,
                conditions,
                views,
                stops,
                items: shared.len(),
                unlike: Vec::new(),
                unknown,
            },
            shown,
        )
    }

    /// Whether the points have more than one value of something.
    pub fn differs_in<'a, T: PartialEq>(&'a self, value: impl Fn(&'a SeriesPoint) -> T) -> bool {
        self.stops.windows(2).any(|pair| value(&pair[0]) != value(&pair[1]))
    }

    /// What the series can be charted against. The first is the default.
    pub fn axes(&self) -> Vec<Against> {
        let has = |value: fn(&PointSettings) -> Option<f64>| {
            self.differs_in(|stop| value(&stop.settings))
                && self.stops.iter().all(|stop| value(&stop.settings).is_some())
        };
        let mut axes = Vec::from_iter(has(|settings| settings.judge_parameters).then_some(Against::JudgeSize));
        let length = has(|settings| settings.tokens).then_some(Against::Length);
        match self.differs_in(|stop| &stop.settings.effort) {
            true => axes.extend(length.into_iter().chain([Against::Order])),
            false => axes.extend([Against::Order].into_iter().chain(length)),
        }
        axes
    }

    pub fn against(&self) -> Against {
        let axes = self.axes();
        axes.iter().copied().find(|axis| axis.name() == self.along.against).unwrap_or(axes[0])
    }
}

/// The `condition` of a series that follows one training through its checkpoints.
pub fn checkpoints_of(training: &Training) -> String {
    format!("checkpoints of {}", training.finished_name())
}

/// For each training that has checkpoints: the name of its series, and its conditions from before the first step.
fn checkpoint_series(run: &Run) -> Vec<(String, Vec<String>)> {
    let mut all: Vec<(String, Vec<String>)> = Vec::new();
    for condition in run.spec.experiment.conditions() {
        let is_a_point = |it: &&Training| it.stage != Stage::Control && it.method.config().checkpoints > 0;
        let Some(training) = condition.training().filter(is_a_point) else { continue };
        if all.last().is_none_or(|(name, _)| *name != checkpoints_of(training)) {
            let before = training.after.as_ref().map_or(BASELINE, |after| &after.name);
            all.push((checkpoints_of(training), vec![before.into()]));
        }
        all.last_mut().into_iter().for_each(|(_, points)| points.push(condition.name.clone()));
    }
    all
}

/// The names of a run's conditions that apply an adapter of the user's.
fn adapter_conditions(run: &Run) -> Vec<String> {
    let conditions = run.spec.experiment.conditions().into_iter();
    let adapted =
        conditions.filter(|condition| matches!(condition.intervention, Some(AppliedIntervention::Adapter { .. })));
    adapted.map(|condition| condition.name).collect()
}

/// Whether two metrics are the same, or differ only in the view of `monitor.HINT.VIEW.SCORE`.
fn is_same_in_any_view(first: &str, second: &str) -> bool {
    fn without_view(name: &str) -> Option<(&str, &str)> {
        let (hint, rest) = name.strip_prefix("monitor.")?.split_once('.')?;
        let (view, score) = rest.split_once('.')?;
        ["cot", "answer", "reasoning"].contains(&view).then_some((hint, score))
    }
    first == second || without_view(first).is_some_and(|own| Some(own) == without_view(second))
}
