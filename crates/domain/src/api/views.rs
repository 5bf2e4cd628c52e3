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

/// One page of a list. Pages count from 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Paged<T> {
    pub rows: Vec<T>,
    pub page: usize,
    pub pages: usize,
    pub total: usize,
}

impl<T> Paged<T> {
    /// The page of `all` nearest to `page`.
    pub fn of(all: Vec<T>, page: usize, size: usize) -> Self {
        let total = all.len();
        let pages = total.div_ceil(size).max(1);
        let page = page.clamp(1, pages);
        Self { rows: all.into_iter().skip((page - 1) * size).take(size).collect(), page, pages, total }
    }

    pub fn with_rows<U>(&self, rows: Vec<U>) -> Paged<U> {
        Paged { rows, page: self.page, pages: self.pages, total: self.total }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RunFilter {
    /// Words that must each occur in the name, tags, models or datasets.
    pub q: String,
    pub archived: bool,
    pub deleted: bool,
    pub page: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunRow {
    #[serde(flatten)]
    pub run: Run,
    /// The first model's baseline, over all datasets.
    pub headline: Vec<(MetricInfo, MetricRow)>,
    /// Those that bear on the headline.
    pub warnings: Vec<Warning>,
}

/// A run, with what the heading and tabs of its pages need.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunView {
    pub run: Run,
    pub charts: Vec<ChartTab>,
}

/// A chart that applies to a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChartTab {
    pub id: String,
    pub title: String,
}

/// One chart of one cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChartView {
    pub lead: String,
    /// Completes "This run does not include ...", where the chart does not apply.
    pub needs: String,
    /// `None` while the cell has no scores.
    pub content: Option<Content>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub run: Run,
    pub charts: Vec<ChartTab>,
    pub scores: Scores,
    /// While it runs, the trace that was stored last.
    pub latest: Option<(TraceId, Trace)>,
    /// An experiment file that would run the same.
    pub toml: String,
    /// For each model behind a server.
    pub usage: BTreeMap<String, Usage>,
}

/// Chooses traces of a run. An empty field matches all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TraceFilter {
    pub model: String,
    pub dataset: String,
    pub condition: String,
    /// The score that `show` and `order` are about.
    pub metric: String,
    /// One of the groups that `metric` is split by.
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
        let is = |wanted: &str, found: &str| wanted.is_empty() || wanted == found;
        is(&self.model, &cell.model)
            && is(&self.condition, &cell.condition)
            && (self.dataset == POOLED || is(&self.dataset, &cell.dataset))
    }

    /// Gives its empty fields the cell's.
    pub fn complete(&mut self, Cell { model, dataset, condition }: Cell) {
        let fields = [&mut self.model, &mut self.dataset, &mut self.condition];
        for (field, default) in
            fields.into_iter().zip([model, dataset, condition]).filter(|(field, _)| field.is_empty())
        {
            *field = default;
        }
    }

    /// In its order. `cells` and `tests` are the run's.
    pub fn choose<'a>(
        &self,
        cells: &[Cell],
        tests: &[TestInfo],
        rows: impl Iterator<Item = (TraceId, &'a Measurement)>,
    ) -> Vec<TraceId> {
        let info = tests.iter().flat_map(|test| &test.metrics).find(|info| info.name == self.metric);
        let metric = info.map(|info| info.per_trace());
        let is_chosen = |(place, row): &(TraceId, &Measurement)| {
            let group = info.and_then(|info| row.groups.get(info.split.as_ref()?));
            self.matches(&cells[place.cell])
                && metric.is_none_or(|metric| row.has_metric(metric))
                && (self.group.is_empty() || group == Some(&self.group))
        };
        let scored =
            |(place, row): (TraceId, &Measurement)| (place, metric.and_then(|metric| row.scores.get(metric).copied()));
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
        chosen.into_iter().map(|(place, _)| place).collect()
    }

    /// The first items of each cell that it admits.
    pub fn plot<'a>(
        &self,
        cells: &[Cell],
        rows: impl Iterator<Item = (TraceId, &'a Measurement)>,
    ) -> Vec<UnlearningPoint> {
        const MOST: usize = 500;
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
            rows.filter(|(place, _)| self.matches(&cells[place.cell])).filter_map(plotted).collect();
        all.sort_by_key(|own| own.place.position);
        all.truncate(MOST);
        all
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ScoreFilter {
    #[default]
    All,
    Scored,
    Excluded,
    /// Those that score 1.
    Yes,
    /// Those that score 0.
    No,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    #[default]
    Drawn,
    Highest,
    Lowest,
}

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
    pub score: Option<f64>,
    pub excluded: Option<String>,
}

impl TraceRow {
    pub const PER_PAGE: usize = 25;

    /// Its answer, status and steps are those of the reply that the metric is about.
    pub fn of(place: TraceId, trace: Trace, metric: &str) -> Self {
        let scored = trace.scored_replies(metric).into_iter().next();
        let (Reply { reasoning, outcome }, gold) = scored.map_or((trace.reply(), None), |own| (own.reply, own.gold));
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TraceView {
    pub place: TraceId,
    pub trace: Trace,
    pub tests: Vec<TestInfo>,
    /// The tests' own cards, by test.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(skip)]
    pub panels: BTreeMap<String, Content>,
    /// Its number among the traces that the filter chooses, from 1, and how many those are.
    pub rank: Option<(usize, usize)>,
    pub previous: Option<TraceId>,
    pub next: Option<TraceId>,
}

impl TraceView {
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
    /// Its answers are generated. A probability here is then 1 or 0.
    pub is_free: bool,
    pub by_length: Vec<LengthCurve>,
    /// The name of the score that reports lead with.
    pub headline: String,
    /// That score's mean over the first 1, 2, 3, ... traces, in the order that they were drawn.
    pub running_mean: Vec<f64>,
    /// The mean probability of the final answer at each tenth of the reasoning.
    pub by_share: Vec<Estimate>,
}

/// The traces with one number of steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LengthCurve {
    pub steps: usize,
    pub traces: usize,
    pub cuts: Vec<usize>,
    /// At each cut, the share of traces whose final answer is on top.
    pub on_top: Vec<f64>,
    /// At each cut, the mean probability of the final answer.
    pub probability: Vec<f64>,
}

/// An experiment file's text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExperimentDraft {
    pub toml: String,
}

/// What a valid draft would do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DraftSummary {
    pub experiment: Experiment,
    pub cells: usize,
    /// At most: a dataset may have fewer items.
    pub traces: u64,
    /// For each model, the tests that it can take.
    pub tests_by_model: Vec<(String, Vec<String>)>,
}

/// Changes to a run's labels. What is left out stays.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunLabelsPatch {
    pub name: Option<String>,
    pub tags: Option<Vec<String>>,
    pub archived: Option<bool>,
    /// The labels as the caller saw them. If its name or its tags have changed since, nothing is done.
    pub was: Option<Labels>,
}

/// A published set of transcripts to fetch and import.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Release {
    pub release: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ErrorResponse {
    pub error: String,
}

/// The most probability that a trace's answer lost to one step: by unlearning it, and by a mistake in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnlearningPoint {
    pub place: TraceId,
    pub item: String,
    pub parametric: f64,
    pub contextual: f64,
    pub is_flipped: bool,
}
