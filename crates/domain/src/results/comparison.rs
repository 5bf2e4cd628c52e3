//! Runs set beside each other: two of them item by item, or many models along one score.

use super::{
    report::{Difference, MetricRow},
    run::Run,
    warning::Warning,
};
use crate::{
    experiment::{Cell, catalogue::MetricInfo},
    trace::{Trace, TraceId},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Two runs, or two arms of one. Where a model or a condition is left empty, those of one name are paired.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ComparisonQuery {
    pub a: String,
    pub b: String,
    pub a_model: String,
    pub b_model: String,
    pub a_condition: String,
    pub b_condition: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    pub runs: [String; 2],
    /// Those that differ.
    pub settings: Vec<DifferingSetting>,
    pub differences: Vec<ScoreDifference>,
    /// The meaning of each metric that both runs have.
    pub metrics: Vec<MetricInfo>,
    /// Each run's own, about the cells that are compared.
    pub warnings: [Vec<Warning>; 2],
    /// Why the two sides are not like for like: their protocols differ.
    pub cautions: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DifferingSetting {
    pub key: String,
    pub values: [Option<String>; 2],
}

/// The second run's score less the first's, on the items that they share. Its cell is the second run's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScoreDifference {
    #[serde(flatten)]
    pub difference: Difference,
    pub test: String,
    /// The first run's cell.
    pub against: Cell,
    /// The traces that both cells have.
    pub shared: usize,
}

impl Comparison {
    /// The pairs of cells, in order, each with its rows.
    pub fn blocks(&self) -> Vec<&[ScoreDifference]> {
        let is_same =
            |a: &ScoreDifference, b: &ScoreDifference| a.against == b.against && a.difference.cell == b.difference.cell;
        self.differences.chunk_by(is_same).collect()
    }
}

/// Which flipped item of a comparison to show.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FlipCursor {
    /// An index into the comparison's blocks.
    pub block: usize,
    pub metric: String,
    /// From 0; the largest change comes first.
    pub flip: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ComparisonView {
    pub runs: [Run; 2],
    /// Or why there is none.
    pub comparison: Result<Comparison, String>,
    /// With what was left out filled in.
    pub flipping: FlipCursor,
    pub flips: usize,
    pub flipped: Option<[(TraceId, Trace); 2]>,
}

/// The models of some runs, along one score.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SeriesQuery {
    /// Ids, with commas between.
    pub runs: String,
    /// The models' indexes in the order to show, with commas between. Empty, it is the runs' own order.
    pub order: String,
    pub metric: String,
    pub dataset: String,
    pub condition: String,
    /// Among the items that every model has, from 0.
    pub item: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SeriesView {
    /// With what was left out filled in.
    pub along: SeriesQuery,
    pub metrics: Vec<MetricInfo>,
    pub datasets: Vec<String>,
    pub conditions: Vec<String>,
    pub stops: Vec<SeriesPoint>,
    /// How many items every model has.
    pub items: usize,
    /// The settings in which the runs differ, other than their models.
    pub unlike: Vec<String>,
}

/// One model of a series.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SeriesPoint {
    /// Its index in the runs' own order.
    pub index: usize,
    pub run: String,
    pub model: String,
    pub score: Option<MetricRow>,
    pub warnings: Vec<Warning>,
    pub trace: Option<(TraceId, Trace)>,
}
