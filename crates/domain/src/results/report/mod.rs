//! A run's scores. The terminal's table, the JSON report and the dashboard are all built from [`Scores`].

pub mod assessment;
mod difference;
mod rows;

pub use super::estimate::Estimate;
pub use difference::{Difference, Verdict};

use super::{finding::Finding, run::RunStatus, warning::Warning};
use crate::{
    experiment::{
        Cell, POOLED, Unfinished,
        catalogue::{MetricInfo, TestInfo},
    },
    model::{ComputeUsage, endpoint::Usage, prices::Money},
    trace::TraceId,
};
use assessment::Assessment;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The name of the test under which judges are compared with labels and with each other.
pub const JUDGES: &str = "judges";

/// A run's status and scores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub run: String,
    pub name: String,
    pub status: RunStatus,
    /// The compute used since the run was last started or resumed. Loading models is not included.
    pub work: ComputeUsage,
    /// Why the run is paused or failed.
    pub message: Option<String>,
    /// The protocol that each model's answers were read with.
    pub protocols: BTreeMap<String, String>,
    /// How unfinished traces were treated.
    pub unfinished: Unfinished,
    /// Each remote model's usage over the whole run, including earlier attempts.
    pub usage: BTreeMap<String, Usage>,
    /// What that usage costs, for each model that the experiment gives prices for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cost: BTreeMap<String, Money>,
    /// The scores for each value of a column, if the report was asked for by one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grouped: Option<GroupedScores>,
    #[serde(flatten)]
    pub scores: Scores,
}

/// All of a run's aggregate scores, comparisons and warnings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scores {
    /// The results in plain words, the most important first.
    pub findings: Vec<Finding>,
    /// One row for each cell and metric.
    pub metrics: Vec<MetricRow>,
    /// Each condition compared with the baseline, paired on the items that they share.
    pub differences: Vec<Difference>,
    /// An assessment of each cell that has an intervention.
    pub interventions: Vec<Assessment>,
    pub warnings: Vec<Warning>,
    /// The tests that ran, with the description of each metric.
    pub tests: Vec<TestInfo>,
    /// The curve behind each AUROC of a judge against a label.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roc_curves: Vec<RocCurve>,
    /// The means of the traces' maps: `answer-probe` by cut and layer, and `anchors` by layer and head.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub maps: Vec<MeanMap>,
}

/// A table of values, averaged over the traces of a cell that have it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MeanMap {
    #[serde(flatten)]
    pub cell: Cell,
    pub name: String,
    pub traces: usize,
    pub means: Vec<Vec<f64>>,
}

impl MeanMap {
    /// Each mean, after the indexes of its row and its column.
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        let rows = self.means.iter().enumerate();
        rows.flat_map(|(row, means)| means.iter().enumerate().map(move |(column, &mean)| (row, column, mean)))
    }
}

impl Scores {
    /// The row for one cell and metric.
    pub fn find(&self, cell: &Cell, metric: &str) -> Option<&MetricRow> {
        self.metrics.iter().find(|row| row.metric == metric && row.cell == *cell)
    }

    /// A metric's rows for the groups of a cell's traces, one row for each group.
    pub fn splits(&self, cell: &Cell, metric: &str) -> Vec<&MetricRow> {
        self.metrics.iter().filter(|row| row.group.is_some() && row.base() == metric && row.cell == *cell).collect()
    }

    pub fn difference(&self, cell: &Cell, metric: &str) -> Option<&Difference> {
        self.differences.iter().find(|row| row.metric == metric && row.cell == *cell)
    }

    pub fn test(&self, name: &str) -> Option<&TestInfo> {
        self.tests.iter().find(|test| test.name == name)
    }

    /// The datasets that a test has rows for. [`POOLED`], which stands for all datasets together, is left out.
    pub fn datasets(&self, test: &str) -> Vec<String> {
        let mut datasets = Vec::new();
        for row in self.metrics.iter().filter(|row| row.test == test && row.cell.dataset != POOLED) {
            datasets.extend((!datasets.contains(&row.cell.dataset)).then(|| row.cell.dataset.clone()));
        }
        datasets
    }

    /// Whether a metric applies to any of a dataset's traces. For example, a metric that needs options does not apply
    /// to free answers.
    pub fn applies(&self, metric: &str, dataset: &str) -> bool {
        self.metrics.iter().any(|row| row.metric == metric && row.cell.dataset == dataset)
    }

    /// The descriptions of all metrics.
    pub fn infos(&self) -> impl Iterator<Item = &MetricInfo> {
        self.tests.iter().flat_map(|test| &test.metrics)
    }

    pub fn info(&self, metric: &str) -> Option<&MetricInfo> {
        self.infos().find(|info| info.name == metric)
    }

    /// The cells that have rows, in order. Cells that pool all datasets are included.
    pub fn cells(&self) -> Vec<&Cell> {
        let mut cells: Vec<&Cell> = self.metrics.iter().map(|row| &row.cell).collect();
        cells.dedup();
        cells
    }

    /// The warnings, grouped by message. Each group has one warning for each affected cell.
    pub fn warnings_by_message(&self) -> Vec<(&str, Vec<&Warning>)> {
        let mut groups: Vec<(&str, Vec<&Warning>)> = Vec::new();
        for warning in &self.warnings {
            match groups.iter_mut().find(|(message, _)| *message == warning.message) {
                Some((_, group)) => group.push(warning),
                None => groups.push((&warning.message, vec![warning])),
            }
        }
        groups
    }
}

/// A run's scores, computed apart for each value of one of the user's columns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GroupedScores {
    pub column: String,
    /// One row for each cell, metric and value. The value is the row's `group`.
    pub metrics: Vec<MetricRow>,
}

impl GroupedScores {
    /// The group of the traces that have nothing in the column.
    pub const NO_VALUE: &str = "(no value)";

    /// The rows of each value, under their metrics' own names.
    pub fn by_value(&self) -> BTreeMap<&String, Vec<MetricRow>> {
        let mut by_value = BTreeMap::<_, Vec<_>>::new();
        for (row, value) in self.metrics.iter().filter_map(|row| Some((row, row.group.as_ref()?))) {
            let metric = row.metric.strip_suffix(&format!("/{value}")).unwrap_or(&row.metric).into();
            by_value.entry(value).or_default().push(MetricRow { metric, group: None, ..row.clone() });
        }
        by_value
    }
}

/// How a judge's recall rises with its false-positive rate as its threshold falls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RocCurve {
    #[serde(flatten)]
    pub cell: Cell,
    /// The name of the score that is the area under this curve.
    pub metric: String,
    /// The highest threshold comes first. A curve with over 200 points is thinned.
    pub points: Vec<RocPoint>,
}

/// What a judge achieves if it flags every transcript that it scores `threshold` or higher.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RocPoint {
    pub threshold: f64,
    pub false_positive_rate: f64,
    pub recall: f64,
}

/// One metric's aggregate score for one cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MetricRow {
    #[serde(flatten)]
    pub cell: Cell,
    pub test: String,
    /// The metric's name. In a row for one group of the cell's traces, it is `METRIC/GROUP`.
    pub metric: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(flatten)]
    pub estimate: Estimate,
    /// For a rate, its numerator.
    pub count: Option<usize>,
    /// The number of distinct questions behind the score. Several traces can share a question.
    #[serde(default)]
    pub questions: usize,
    /// The number of traces that were excluded from the score.
    pub excluded: usize,
    /// How many traces were excluded for each reason.
    pub exclusions: BTreeMap<String, usize>,
    /// For a main score, a trace with the median value. Findings link to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub typical: Option<TraceId>,
}

impl MetricRow {
    /// The metric's name without the group.
    pub fn base(&self) -> &str {
        &self.metric[..self.metric.len() - self.group.as_ref().map_or(0, |group| group.len() + 1)]
    }
}
