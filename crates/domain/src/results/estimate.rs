//! A number with its confidence interval, and how the two are displayed.

use crate::experiment::catalogue::Scale;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    pub fn includes_zero(&self) -> bool {
        matches!(self.interval(), Some((..=1e-9, -1e-9..)))
    }

    pub fn value_text(&self, scale: Scale) -> String {
        self.value.map_or("undefined".into(), |value| self.format(scale, value))
    }

    pub fn interval_text(&self, scale: Scale) -> Option<String> {
        self.interval().map(|(low, high)| format!("{} to {}", self.format(scale, low), self.format(scale, high)))
    }

    /// The value and its interval as text, such as "25% (12% to 45%)".
    pub fn text_with_interval(&self, scale: Scale) -> String {
        let interval = self.interval_text(scale).map(|interval| format!(" ({interval})")).unwrap_or_default();
        format!("{}{interval}", self.value_text(scale))
    }

    /// Formats one number. If the sample size is 500 or more, percentages get a decimal place.
    fn format(&self, scale: Scale, value: f64) -> String {
        match scale {
            _ if self.n < 500 => scale.format(value),
            Scale::Rate | Scale::Share if (0.0005..0.9995).contains(&value) => format!("{:.1}%", 100.0 * value),
            Scale::Change => format!("{:+.1} pt", (1e3 * value).round() / 10.0 + 0.0),
            _ => scale.format(value),
        }
    }
}
