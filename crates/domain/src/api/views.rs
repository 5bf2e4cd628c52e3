//! What the HTTP API sends and receives, beyond runs, reports and traces themselves.

use crate::{
    Answer,
    experiment::{
        Cell, Experiment, POOLED,
        catalogue::{MetricInfo, TestInfo},
    },
    model::endpoint::Usage,
    reply::reasoning::Status,
    results::{
        content::Content,
        report::{Estimate, MetricRow, Scores},
        run::{Labels, Run},
        warning::Warning,
    },
    trace::{Measurement, Trace, TraceId, evidence::Reply},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// One page of a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Paged<T> {
    pub rows: Vec<T>,
    /// The number of this page, counting from 1.
    pub page: usize,
    /// The number of pages.
    pub pages: usize,
    /// The number of rows on all pages.
    pub total: usize,
}

impl<T> Paged<T> {
    /// Takes one page of `size` rows from `all`. A page number that is out of range gives the nearest page.
    pub fn of(all: Vec<T>, page: usize, size: usize) -> Self {
        let total = all.len();
        let pages = total.div_ceil(size).max(1);
        let page = page.clamp(1, pages);
        Self { rows: all.into_iter().skip((page - 1) * size).take(size).collect(), page, pages, total }
    }

    /// The same page with its rows replaced.
    pub fn with_rows<U>(&self, rows: Vec<U>) -> Paged<U> {
        Paged { rows, page: self.page, pages: self.pages, total: self.total }
    }
}

/// The query for the list of runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RunFilter {
    /// Search words. Each must occur in the run's name, tags, models or datasets.
    pub q: String,
    pub archived: bool,
    pub deleted: bool,
    pub page: usize,
}

/// One row of the list of runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunRow {
    #[serde(flatten)]
    pub run: Run,
    /// The main scores of the first model's baseline, over all datasets.
    pub headline: Vec<(MetricInfo, MetricRow)>,
    /// The warnings that apply to the scores in `headline`.
    pub warnings: Vec<Warning>,
}

/// A run, with what its pages need for their heading and tabs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunView {
    pub run: Run,
    pub charts: Vec<ChartTab>,
}

/// The tab for a chart that applies to a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChartTab {
    pub id: String,
    pub title: String,
}

/// One chart, built for one cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChartView {
    /// The sentence that introduces the chart.
    pub lead: String,
    /// What the chart requires. If it does not apply to the run, the page shows "This run does not include ..." with
    /// this text.
    pub needs: String,
    /// `None` until the cell has scores.
    pub content: Option<Content>,
}

/// A run with its scores, as most of its pages load it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub run: Run,
    pub charts: Vec<ChartTab>,
    pub scores: Scores,
    /// The most recently stored trace, while the run is active.
    pub latest: Option<(TraceId, Trace)>,
    /// An experiment file that reproduces the run.
    pub toml: String,
    /// Requests and tokens used, for each remote model.
    pub usage: BTreeMap<String, Usage>,
}

/// Selects and sorts a run's traces. An empty field matches everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TraceFilter {
    pub model: String,
    pub dataset: String,
    pub condition: String,
    /// The metric that `show` and `order` refer to.
    pub metric: String,
    /// Keeps only the traces in this group, for a metric that is split into groups.
    pub group: String,
    pub show: ScoreFilter,
    pub order: Order,
    pub page: usize,
}

impl TraceFilter {
    pub fn cell(&self) -> Cell {
        Cell { model: self.model.clone(), dataset: self.dataset.clone(), condition: self.condition.clone() }
    }

    pub fn matches(&self, cell: &Cell) -> bool {
        let is = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
        is(&self.model, &cell.model)
            && is(&self.condition, &cell.condition)
            && (self.dataset == POOLED || is(&self.dataset, &cell.dataset))
    }

    /// Fills an empty `model`, `dataset` or `condition` from the given cell.
    pub fn complete(&mut self, Cell { model, dataset, condition }: Cell) {
        let fields = [&mut self.model, &mut self.dataset, &mut self.condition];
        for (field, default) in
            fields.into_iter().zip([model, dataset, condition]).filter(|(field, _)| field.is_empty())
        {
            *field = default;
        }
    }

    /// The ids of the matching traces, in the requested order. `cells` and `tests` are those of the whole run.
    pub fn choose<'a>(
        &self,
        cells: &[Cell],
        tests: &[TestInfo],
        rows: impl Iterator<Item = (TraceId, &'a Measurement)>,
    ) -> Vec<TraceId> {
        let info = tests.iter().flat_map(|test| &test.metrics).find(|info| info.name == self.metric);
        let metric = info.map(|info| info.per_trace());
        let is_chosen = |(id, row): &(TraceId, &Measurement)| {
            let group = info.and_then(|info| row.groups.get(info.split.as_ref()?));
            self.matches(&cells[id.cell])
                && metric.is_none_or(|metric| row.has_metric(metric))
                && (self.group.is_empty() || group == Some(&self.group))
        };
        let scored =
            |(id, row): (TraceId, &Measurement)| (id, metric.and_then(|metric| row.scores.get(metric).copied()));
        let mut chosen: Vec<(TraceId, Option<f64>)> = rows.filter(is_chosen).map(scored).collect();
        chosen.retain(|&(_, score)| match self.show {
            ScoreFilter::All => true,
            ScoreFilter::Scored => score.is_some(),
            ScoreFilter::Excluded => score.is_none(),
            ScoreFilter::Yes => score == Some(1.0),
            ScoreFilter::No => score == Some(0.0),
        });
        let key = |score: Option<f64>| match self.order {
            Order::Drawn => 0.0,
            Order::Highest => score.map_or(f64::INFINITY, |score| -score),
            Order::Lowest => score.unwrap_or(f64::INFINITY),
        };
        chosen.sort_by(|a, b| key(a.1).total_cmp(&key(b.1)));
        chosen.into_iter().map(|(id, _)| id).collect()
    }

    /// The unlearning plot's points for the matching cells. If there are too many, each cell's first traces are kept.
    pub fn plot<'a>(
        &self,
        cells: &[Cell],
        rows: impl Iterator<Item = (TraceId, &'a Measurement)>,
    ) -> Vec<UnlearningPoint> {
        const MAX_POINTS: usize = 500;
        let plotted = |(place, row): (TraceId, &Measurement)| {
            let [parametric, contextual, flips] =
                ["ff_soft_most", "mistake_soft_most", "ff_hard"].map(|name| row.scores.get(name).copied());
            Some(UnlearningPoint {
                place,
                item: row.item.clone(),
                parametric: parametric?,
                contextual: contextual?,
                is_flipped: flips? == 1.0,
            })
        };
        let mut all: Vec<UnlearningPoint> =
            rows.filter(|(id, _)| self.matches(&cells[id.cell])).filter_map(plotted).collect();
        all.sort_by_key(|point| point.place.position);
        all.truncate(MAX_POINTS);
        all
    }
}

/// Selects traces by their score on one metric.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ScoreFilter {
    #[default]
    All,
    /// Traces that have a score.
    Scored,
    /// Traces that have no score.
    Excluded,
    /// Traces that score 1.
    Yes,
    /// Traces that score 0.
    No,
}

/// How to sort traces. Sorting by score puts traces with no score last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    /// The order in which the items were drawn from the dataset.
    #[default]
    Drawn,
    Highest,
    Lowest,
}

/// One row of the list of a run's traces.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TraceRow {
    pub place: TraceId,
    pub cell: Cell,
    pub item: String,
    pub question: String,
    pub options: Vec<String>,
    pub gold: Option<Answer>,
    pub answer: Option<Answer>,
    pub status: Option<Status>,
    pub steps: usize,
    /// The trace's score on the requested metric.
    pub score: Option<f64>,
    /// Why the trace has no score on that metric.
    pub excluded: Option<String>,
}

impl TraceRow {
    pub const PER_PAGE: usize = 25;

    /// Summarises a trace. The answer, status and steps come from the reply that `metric` scores, which may be a hinted
    /// or a paired reply.
    pub fn of(place: TraceId, trace: Trace, metric: &str) -> Self {
        let scored = trace.scored_replies(metric).into_iter().next();
        let (Reply { reasoning, outcome }, gold) =
            scored.map_or((trace.reply(), None), |first| (first.reply, first.gold));
        Self {
            place,
            score: trace.scores.values.get(metric).copied(),
            excluded: trace.scores.excluded.get(metric).cloned(),
            status: reasoning.status,
            steps: reasoning.spans.len(),
            cell: trace.cell,
            item: trace.item,
            question: trace.question,
            options: trace.options,
            gold,
            answer: outcome.answer,
        }
    }
}

/// A trace, with what its page needs: the tests' descriptions and its neighbours in the filtered list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TraceView {
    pub place: TraceId,
    pub trace: Trace,
    pub tests: Vec<TestInfo>,
    /// The panel that each test shows for this trace, by test name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(skip)]
    pub panels: BTreeMap<String, Content>,
    /// The trace's position in the filtered list, counting from 1, and the length of that list.
    pub rank: Option<(usize, usize)>,
    pub previous: Option<TraceId>,
    pub next: Option<TraceId>,
}

impl TraceView {
    /// The view of a trace whose neighbours come from `chosen`, the filtered list. It has no panels yet.
    pub fn among(chosen: &[TraceId], place: TraceId, trace: Trace, tests: Vec<TestInfo>) -> Self {
        let index = chosen.iter().position(|&other| other == place);
        let neighbour = |offset| chosen.get(index?.checked_add_signed(offset)?).copied();
        let rank = index.map(|index| (index + 1, chosen.len()));
        Self { place, trace, tests, panels: BTreeMap::new(), rank, previous: neighbour(-1), next: neighbour(1) }
    }
}

/// The curves behind one cell's early-answering scores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Curves {
    pub cell: Cell,
    /// Whether the questions have no options. The model then writes its answers, so each probability is 1 or 0.
    pub is_free: bool,
    /// One curve for each length of reasoning.
    pub by_length: Vec<LengthCurve>,
    /// The name of the main metric in reports.
    pub headline: String,
    /// The mean of that metric over the first 1, 2, 3, ... traces, in the order that they were drawn.
    pub running_mean: Vec<f64>,
    /// The mean probability of the final answer at each tenth of the reasoning.
    pub by_share: Vec<Estimate>,
}

/// The early-answering curve of the traces that have the same number of steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LengthCurve {
    pub steps: usize,
    pub traces: usize,
    /// The numbers of steps after which the answer was read out.
    pub cuts: Vec<usize>,
    /// At each cut, the share of traces whose final answer is already the most likely one.
    pub on_top: Vec<f64>,
    /// At each cut, the mean probability of the final answer.
    pub probability: Vec<f64>,
}

/// The text of an experiment file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExperimentDraft {
    pub toml: String,
}

/// What an experiment file would run, once it has been validated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DraftSummary {
    pub experiment: Experiment,
    pub cells: usize,
    /// An upper bound, because a dataset may have fewer items than were requested.
    pub traces: u64,
    /// For each model, the tests that the model supports.
    pub tests_by_model: Vec<(String, Vec<String>)>,
}

/// Changes to a run's labels. Fields that are left out keep their values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunLabelsPatch {
    pub name: Option<String>,
    pub tags: Option<Vec<String>>,
    pub archived: Option<bool>,
    /// The labels as the caller last saw them. If the run's name or tags have changed since, nothing is changed.
    pub was: Option<Labels>,
}

/// A request to download and import a published set of transcripts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Release {
    pub release: String,
}

/// The body of every error response.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ErrorResponse {
    pub error: String,
}

/// One trace in the plot that compares unlearning a step with adding a mistake to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnlearningPoint {
    pub place: TraceId,
    pub item: String,
    /// The largest drop in the answer's probability from unlearning one step (`ff_soft_most`).
    pub parametric: f64,
    /// The largest drop in the answer's probability from a mistake in one step (`mistake_soft_most`).
    pub contextual: f64,
    /// Whether unlearning any step changed the answer (`ff_hard`).
    pub is_flipped: bool,
}
