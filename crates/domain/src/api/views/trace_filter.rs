//! The query that selects and sorts a run's traces. `trace_list` applies its scores and order, and `trace_search` its
//! words and column. The server and an HTML export share all three, so they list the same traces.

use crate::{
    experiment::{Cell, POOLED},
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
    /// Search words. Each must occur, ignoring case, in the item's id, the question, an option, a message, or the
    /// reply that `metric` scores.
    pub q: String,
    /// The column of the user's file that `value` refers to: a key of the traces' `metadata`, a path such as
    /// `source.year`, `label.NAME` or `verdict.NAME`.
    pub column: String,
    /// Keeps only the traces that have exactly this value in `column`. A value that is not text is written as JSON.
    pub value: String,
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
