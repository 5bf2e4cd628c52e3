//! Selects and sorts a run's traces. The server and an HTML export share this code, so they list the same traces.

use crate::{
    experiment::{Cell, POOLED, catalogue::TestInfo},
    trace::{Measurement, TraceId},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    pub fn fill_from(&mut self, Cell { model, dataset, condition }: Cell) {
        let fields = [&mut self.model, &mut self.dataset, &mut self.condition];
        for (field, default) in
            fields.into_iter().zip([model, dataset, condition]).filter(|(field, _)| field.is_empty())
        {
            *field = default;
        }
    }

    /// The ids of the matching traces, in the requested order. `cells` and `tests` are those of the whole run.
    pub fn select<'a>(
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

    /// The unlearning plot's points for the matching cells. If there are more than `MAX_POINTS`, those of each cell's
    /// earliest traces are kept.
    pub fn unlearning_points<'a>(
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
