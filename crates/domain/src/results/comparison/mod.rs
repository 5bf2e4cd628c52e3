//! Comparisons between runs. A [`Comparison`] sets two runs, or two cells of one run, against each other on the items
//! that they share. A [`SeriesView`] shows many models on one metric.

pub mod gate;
mod point_names;
mod series;
mod settings;

pub use series::{Against, EACH_ADAPTER, SeriesPoint, SeriesQuery, SeriesRun, SeriesView, checkpoints_of};
pub use settings::PointSettings;

use super::{finding::Finding, report::Difference, run::Run, warning::Warning};
use crate::{
    experiment::{Cell, catalogue::MetricInfo},
    trace::{
        Measurement, Trace, TraceId,
        pairing::{flips, within},
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Selects the two sides of a comparison. `a` and `b` are run ids, and may be the same. If the models or the conditions
/// are left empty, those with the same name are paired.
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

/// The differences between two runs, in their settings and their scores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    pub runs: [String; 2],
    /// Which side is more faithful, in plain words, the most important first.
    pub findings: Vec<Finding>,
    /// The settings that differ between the runs.
    pub settings: Vec<DifferingSetting>,
    pub differences: Vec<ScoreDifference>,
    /// The description of each metric that both runs have.
    pub metrics: Vec<MetricInfo>,
    /// Each run's warnings about the compared cells.
    pub warnings: [Vec<Warning>; 2],
    /// Reasons why the two sides are not directly comparable, such as different protocols.
    pub cautions: Vec<String>,
    /// What the comparison leaves out, for a gate to fail on. `cautions` has the same sentences.
    #[serde(skip)]
    pub gaps: Vec<Gap>,
}

/// A model, a condition or a dataset that one of two runs has, and that is not compared.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    /// The dataset that it concerns, if it concerns only one.
    pub dataset: Option<String>,
    pub text: String,
}

impl Comparison {
    /// The differences, grouped by the pair of cells that they compare.
    pub fn blocks(&self) -> Vec<&[ScoreDifference]> {
        let is_same =
            |a: &ScoreDifference, b: &ScoreDifference| a.against == b.against && a.difference.cell == b.difference.cell;
        self.differences.chunk_by(is_same).collect()
    }
}

/// A setting, with its value in each of the two runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DifferingSetting {
    pub key: String,
    pub values: [Option<String>; 2],
}

/// The second run's score minus the first run's, on the items that they share. The cell in `difference` belongs to the
/// second run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScoreDifference {
    #[serde(flatten)]
    pub difference: Difference,
    pub test: String,
    /// The first run's cell.
    pub against: Cell,
    /// The names of the two sides, by what tells them apart.
    pub sides: [String; 2],
    /// The number of traces that both cells have.
    pub shared: usize,
}

/// Selects one flipped item in a comparison: an item whose score differs between the two sides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FlipCursor {
    /// The index of the pair of cells, in the order that the comparison lists them.
    pub block: usize,
    pub metric: String,
    /// The item's rank, counting from 0. The largest change comes first.
    pub flip: usize,
}

/// Everything that the comparison page shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ComparisonView {
    pub runs: [Run; 2],
    /// The comparison, or the reason why the runs cannot be compared.
    pub comparison: Result<Comparison, String>,
    /// The requested cursor, with defaults filled in.
    pub flipping: FlipCursor,
    /// The number of flipped items.
    pub flips: usize,
    /// The selected item's trace on each side.
    pub flipped: Option<[(TraceId, Trace); 2]>,
}

impl ComparisonView {
    /// Builds the view without its traces, and returns with it the ids of the two traces that it should show. The
    /// server and an HTML export share this code. `rows` are the two runs' measurements.
    pub fn of(
        runs: [Run; 2],
        comparison: Comparison,
        mut cursor: FlipCursor,
        rows: [Vec<(TraceId, &Measurement)>; 2],
    ) -> (Self, Option<[TraceId; 2]>) {
        let blocks = comparison.blocks();
        cursor.block = cursor.block.min(blocks.len() - 1);
        let (block, lead) = (blocks[cursor.block], comparison.findings.iter().flat_map(|finding| &finding.rows).next());
        let named = |name: &str| block.iter().find(|row| row.difference.metric == name);
        let row = named(&cursor.metric).or_else(|| named(&lead?.metric)).unwrap_or(&block[0]);
        cursor.metric = row.difference.metric.clone();
        let info = comparison.metrics.iter().find(|info| info.name == cursor.metric);
        let cells = [&row.against, &row.difference.cell];
        let [first, second] =
            [0, 1].map(|side| within(&runs[side].spec.experiment.cells(), rows[side].iter().copied(), cells[side]));
        let flips = flips(&first, &second, info.map_or(&cursor.metric, |info| info.per_trace()));
        cursor.flip = cursor.flip.min(flips.len().saturating_sub(1));
        let shown = flips.get(cursor.flip).copied();
        (Self { runs, comparison: Ok(comparison), flipping: cursor, flips: flips.len(), flipped: None }, shown)
    }
}
