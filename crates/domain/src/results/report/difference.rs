//! The difference between two conditions' scores, with its verdict.

use super::Estimate;
use crate::experiment::{
    Cell,
    catalogue::{MetricInfo, Scale},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    /// Whether the score detectably improved, or worsened. `None` if it did neither, or if neither way is good.
    pub fn is_better(&self, info: &MetricInfo) -> Option<bool> {
        match self.verdict {
            Verdict::Higher | Verdict::Lower => info.is_improvement(self.verdict == Verdict::Higher),
            Verdict::NoDetectableEffect | Verdict::Undefined => None,
        }
    }

    /// The verdict in a word or two. It is "Better" or "Worse" if the score has a good direction.
    pub fn verdict_text(&self, info: &MetricInfo) -> &'static str {
        self.is_better(info).map_or(self.verdict.label(), |is_better| if is_better { "Better" } else { "Worse" })
    }

    /// The change with its interval, such as "+12 pt (+3 pt to +20 pt)". `None` if it is undefined.
    pub fn change_text(&self, scale: Scale) -> Option<String> {
        let (low, high) = self.estimate.interval()?;
        let [value, low, high] = [self.estimate.value?, low, high].map(|change| scale.format_change(change));
        Some(format!("{value} ({low} to {high})"))
    }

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
    pub fn label(self) -> &'static str {
        match self {
            Self::Higher => "Higher",
            Self::Lower => "Lower",
            Self::NoDetectableEffect => "No detectable effect",
            Self::Undefined => "No verdict",
        }
    }
}
