//! The difference between two conditions' scores, with its verdict.

use super::Estimate;
use crate::experiment::{Cell, catalogue::Scale};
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
