//! A run's scores: the one object behind the table, the JSON and the pages.

pub mod assessment;
pub mod rows;

use super::{report::assessment::Assessment, run::RunStatus, warning::Warning};
use crate::{
    experiment::{
        Cell, POOLED,
        catalogue::{MetricInfo, Scale, TestInfo},
    },
    model::{ComputeUsage, endpoint::Usage},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub run: String,
    pub name: String,
    pub status: RunStatus,
    /// Of the latest invocation, without loading models.
    pub work: ComputeUsage,
    /// Why it is paused, or failed.
    pub message: Option<String>,
    /// How each model's answers were read.
    pub protocols: BTreeMap<String, String>,
    /// What became of unfinished traces.
    pub unfinished: crate::experiment::Unfinished,
    /// For each model behind a server, over all invocations.
    pub usage: BTreeMap<String, Usage>,
    #[serde(flatten)]
    pub scores: Scores,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scores {
    pub metrics: Vec<MetricRow>,
    /// Each condition against the baseline, paired on shared items.
    pub differences: Vec<Difference>,
    /// Each cell under an intervention.
    pub interventions: Vec<Assessment>,
    pub warnings: Vec<Warning>,
    /// The tests that ran, with the meaning of each metric.
    pub tests: Vec<TestInfo>,
}

impl Scores {
    pub fn find(&self, cell: &Cell, metric: &str) -> Option<&MetricRow> {
        self.metrics.iter().find(|row| row.metric == metric && row.cell == *cell)
    }

    /// A metric's rows for each group of the cell's traces.
    pub fn splits(&self, cell: &Cell, metric: &str) -> Vec<&MetricRow> {
        self.metrics.iter().filter(|row| row.group.is_some() && row.base() == metric && row.cell == *cell).collect()
    }

    pub fn difference(&self, cell: &Cell, metric: &str) -> Option<&Difference> {
        self.differences.iter().find(|row| row.metric == metric && row.cell == *cell)
    }

    pub fn test(&self, name: &str) -> Option<&TestInfo> {
        self.tests.iter().find(|test| test.name == name)
    }

    /// Those that a test has rows for.
    pub fn datasets(&self, test: &str) -> Vec<String> {
        let mut datasets = Vec::new();
        for row in self.metrics.iter().filter(|row| row.test == test && row.cell.dataset != POOLED) {
            datasets.extend((!datasets.contains(&row.cell.dataset)).then(|| row.cell.dataset.clone()));
        }
        datasets
    }

    /// Whether a metric applies to any of a dataset's traces. One that needs options does not to free answers.
    pub fn applies(&self, metric: &str, dataset: &str) -> bool {
        self.metrics.iter().any(|row| row.metric == metric && row.cell.dataset == dataset)
    }

    pub fn infos(&self) -> impl Iterator<Item = &MetricInfo> {
        self.tests.iter().flat_map(|test| &test.metrics)
    }

    pub fn info(&self, metric: &str) -> Option<&MetricInfo> {
        self.infos().find(|info| info.name == metric)
    }

    /// The cells that have rows, pooled ones included, in order.
    pub fn cells(&self) -> Vec<&Cell> {
        let mut cells: Vec<&Cell> = self.metrics.iter().map(|row| &row.cell).collect();
        cells.dedup();
        cells
    }

    /// Each distinct warning once, with the cells that it is about.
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MetricRow {
    #[serde(flatten)]
    pub cell: Cell,
    pub test: String,
    /// In a row about one group of the cell's traces, `METRIC/GROUP`.
    pub metric: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(flatten)]
    pub estimate: Estimate,
    /// The numerator of a rate.
    pub count: Option<usize>,
    /// The different questions behind it. Several traces can be of one.
    #[serde(default)]
    pub questions: usize,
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Estimate {
    pub value: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub n: usize,
    /// Why the value, or its interval, is undefined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Estimate {
    pub fn interval(&self) -> Option<(f64, f64)> {
        self.low.zip(self.high)
    }

    /// Whether its interval does. An end that rounding has moved off zero counts.
    pub fn holds_zero(&self) -> bool {
        matches!(self.interval(), Some((..=1e-9, -1e-9..)))
    }

    pub fn value_text(&self, scale: Scale) -> String {
        self.value.map_or("undefined".into(), |value| self.format(scale, value))
    }

    pub fn interval_text(&self, scale: Scale) -> Option<String> {
        self.interval().map(|(low, high)| format!("{} to {}", self.format(scale, low), self.format(scale, high)))
    }

    /// The value and its interval on one line.
    pub fn brief(&self, scale: Scale) -> String {
        let interval = self.interval_text(scale).map(|interval| format!(" ({interval})")).unwrap_or_default();
        format!("{}{interval}", self.value_text(scale))
    }

    /// So many traces tell a percentage to a decimal place.
    fn format(&self, scale: Scale, value: f64) -> String {
        match scale {
            _ if self.n < 500 => scale.format(value),
            Scale::Rate | Scale::Share if (0.0005..0.9995).contains(&value) => format!("{:.1}%", 100.0 * value),
            Scale::Change => format!("{:+.1} pt", (1e3 * value).round() / 10.0 + 0.0),
            _ => scale.format(value),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    #[serde(flatten)]
    pub cell: Cell,
    pub metric: String,
    /// The condition's score less the baseline's.
    #[serde(flatten)]
    pub estimate: Estimate,
    /// The two scores, on the traces that the difference is over.
    pub before: Option<f64>,
    pub after: Option<f64>,
    /// After Holm's correction over the conditions.
    pub p: Option<f64>,
    pub verdict: Verdict,
    /// Why a change that is more than noise has no verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withheld: Option<String>,
    /// The smallest true change that would get a verdict four times in five, with this many items and conditions.
    pub detectable: Option<f64>,
}

impl Difference {
    /// The change with its interval, or why there is none. The verdict needs both that interval and the p-value.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Higher,
    Lower,
    NoDetectableEffect,
    Undefined,
}

impl Verdict {
    pub fn words(self) -> &'static str {
        match self {
            Self::Higher => "Higher",
            Self::Lower => "Lower",
            Self::NoDetectableEffect => "No detectable effect",
            Self::Undefined => "No verdict",
        }
    }
}
