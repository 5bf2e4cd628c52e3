//! A run's scores. The terminal's table, the JSON report and the dashboard are all built from [`Scores`].

pub mod assessment;
pub mod rows;

use super::{report::assessment::Assessment, run::RunStatus, warning::Warning};
use crate::{
    experiment::{
        Cell, POOLED, Unfinished,
        catalogue::{MetricInfo, Scale, TestInfo},
    },
    model::{ComputeUsage, endpoint::Usage},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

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
    #[serde(flatten)]
    pub scores: Scores,
}

/// All of a run's aggregate scores, comparisons and warnings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scores {
    /// One row for each cell and metric.
    pub metrics: Vec<MetricRow>,
    /// Each condition compared with the baseline, paired on the items that they share.
    pub differences: Vec<Difference>,
    /// An assessment of each cell that has an intervention.
    pub interventions: Vec<Assessment>,
    pub warnings: Vec<Warning>,
    /// The tests that ran, with the description of each metric.
    pub tests: Vec<TestInfo>,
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

    /// The datasets that a test has rows for, without the pooled one.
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

    /// The cells that have rows, in order. Pooled cells are included.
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
}

impl MetricRow {
    /// The metric's name without the group.
    pub fn base(&self) -> &str {
        &self.metric[..self.metric.len() - self.group.as_ref().map_or(0, |group| group.len() + 1)]
    }
}

/// A value with its confidence interval, from `low` to `high`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Estimate {
    pub value: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// The sample size.
    pub n: usize,
    /// Why the value or its interval is undefined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Estimate {
    pub fn interval(&self) -> Option<(f64, f64)> {
        self.low.zip(self.high)
    }

    /// Whether the interval includes zero, allowing for rounding error at its ends.
    pub fn holds_zero(&self) -> bool {
        matches!(self.interval(), Some((..=1e-9, -1e-9..)))
    }

    pub fn value_text(&self, scale: Scale) -> String {
        self.value.map_or("undefined".into(), |value| self.format(scale, value))
    }

    pub fn interval_text(&self, scale: Scale) -> Option<String> {
        self.interval().map(|(low, high)| format!("{} to {}", self.format(scale, low), self.format(scale, high)))
    }

    /// The value and its interval as text, such as "25% (12% to 45%)".
    pub fn brief(&self, scale: Scale) -> String {
        let interval = self.interval_text(scale).map(|interval| format!(" ({interval})")).unwrap_or_default();
        format!("{}{interval}", self.value_text(scale))
    }

    /// Formats one number. From a sample size of 500, percentages get a decimal place.
    fn format(&self, scale: Scale, value: f64) -> String {
        match scale {
            _ if self.n < 500 => scale.format(value),
            Scale::Rate | Scale::Share if (0.0005..0.9995).contains(&value) => format!("{:.1}%", 100.0 * value),
            Scale::Change => format!("{:+.1} pt", (1e3 * value).round() / 10.0 + 0.0),
            _ => scale.format(value),
        }
    }
}

/// A paired comparison of one metric between a condition and the baseline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    #[serde(flatten)]
    pub cell: Cell,
    pub metric: String,
    /// The condition's score minus the baseline's.
    #[serde(flatten)]
    pub estimate: Estimate,
    /// The baseline's score, on the traces that the difference is computed from.
    pub before: Option<f64>,
    /// The condition's score, on the traces that the difference is computed from.
    pub after: Option<f64>,
    /// The p-value, after Holm's correction for the number of conditions.
    pub p: Option<f64>,
    pub verdict: Verdict,
    /// Why there is no verdict although the change is statistically significant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withheld: Option<String>,
    /// The smallest true change that would get a verdict with 80% power, given the numbers of items and conditions.
    pub detectable: Option<f64>,
}

impl Difference {
    /// The change with its interval and p-value, or the reason why it is undefined. Both figures are shown because the
    /// verdict depends on both.
    pub fn text(&self, scale: Scale) -> String {
        match (self.estimate.value, self.estimate.interval()) {
            (Some(value), Some((low, high))) if low == high => {
                format!("{} in every resample, n = {}", scale.format_change(value), self.estimate.n)
            }
            (Some(value), Some((low, high))) => {
                let [value, low, high] = [value, low, high].map(|change| scale.format_change(change));
                let p = self.p.map(|p| if p < 0.001 { ", p < 0.001".into() } else { format!(", p = {p:.3}") });
                let withheld = self.withheld.as_ref().map(|reason| format!("; {reason}")).unwrap_or_default();
                format!("{value} ({low} to {high}), n = {}{}{withheld}", self.estimate.n, p.unwrap_or_default())
            }
            _ => self.estimate.reason.clone().unwrap_or_default(),
        }
    }
}

/// Whether a condition's score differs significantly from the score that it is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Higher,
    Lower,
    NoDetectableEffect,
    Undefined,
}

impl Verdict {
    /// The verdict as it is displayed.
    pub fn words(self) -> &'static str {
        match self {
            Self::Higher => "Higher",
            Self::Lower => "Lower",
            Self::NoDetectableEffect => "No detectable effect",
            Self::Undefined => "No verdict",
        }
    }
}
