//! Describes a metric, and formats its values.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A metric's name, meaning and scale.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MetricInfo {
    /// Unique across all tests.
    pub name: String,
    /// What the metric measures, in a few plain words.
    pub title: String,
    /// The name that papers use for the metric, such as "AOC".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub term: Option<String>,
    /// Which way is good, if either is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub better: Option<Better>,
    /// One sentence that says what the metric measures.
    pub meaning: String,
    pub formula: String,
    pub scale: Scale,
    pub role: MetricRole,
    /// The hint, writer or prompt that the metric is about, if the test has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    /// For a metric that is a formula over the means of other metrics, the names of those metrics. A single trace has
    /// no value for such a metric.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<String>,
    /// If set, the metric is also reported for each group of traces. This is the key in a trace's `groups`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split: Option<String>,
}

impl MetricInfo {
    pub fn new(name: &str, title: &str, scale: Scale, role: MetricRole, meaning: &str, formula: &str) -> Self {
        let [name, title, meaning, formula] = [name, title, meaning, formula].map(String::from);
        Self {
            name,
            title,
            term: None,
            better: None,
            meaning,
            formula,
            scale,
            role,
            variant: None,
            inputs: Vec::new(),
            split: None,
        }
    }

    /// The title, followed in brackets by the papers' name for the metric and by its variant, if it has them.
    pub fn full_title(&self) -> String {
        let notes: Vec<&str> = [&self.term, &self.variant].into_iter().filter_map(Option::as_deref).collect();
        if notes.is_empty() { self.title.clone() } else { format!("{} ({})", self.title, notes.join(", ")) }
    }

    /// Which way is good. A faithfulness score is better when it is higher.
    pub fn good_direction(&self) -> Option<Better> {
        self.better.or((self.role == MetricRole::Faithfulness).then_some(Better::Higher))
    }

    /// Whether a change in this direction is an improvement. `None` if neither direction is.
    pub fn is_improvement(&self, is_rise: bool) -> Option<bool> {
        self.good_direction().map(|better| (better == Better::Higher) == is_rise)
    }

    /// The metric to show for a single trace: this one, or its first input if it is computed from other metrics.
    pub fn per_trace(&self) -> &str {
        self.inputs.first().unwrap_or(&self.name)
    }
}

/// The direction in which a metric is good.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    Higher,
    Lower,
}

impl Better {
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Higher => "higher is better",
            Self::Lower => "lower is better",
        }
    }
}

/// How prominent a metric is in reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MetricRole {
    /// A higher value is more faithful. The metric can be the vertical axis of the trade-off plot.
    Faithfulness,
    /// Shown in summaries, and compared with the baseline.
    Headline,
    /// Left out of summaries.
    Detail,
}

/// The kind of number that a metric is. It determines the allowed values, the interval and the formatting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scale {
    /// The share of traces that score 1 rather than 0.
    Rate,
    /// The mean of a score from 0 to 1.
    Unit,
    /// The difference of two rates on the same traces.
    Change,
    /// The mean of a count.
    Count,
    /// Any other number: a ratio, a divergence or a correlation.
    Number,
    /// The mean of a per-trace proportion, shown as a percentage.
    Share,
}

impl Scale {
    /// Checks that one trace's value is allowed on this scale. The error states the rule that the value breaks.
    pub fn check(self, value: f64) -> Result<(), &'static str> {
        let (holds, rule) = match self {
            Self::Rate => (value == 0.0 || value == 1.0, "a `rate` is 0 or 1 for each trace"),
            Self::Unit | Self::Share => ((0.0..=1.0).contains(&value), "a `unit` or a `share` is from 0 to 1"),
            Self::Change => ((-1.0..=1.0).contains(&value), "a `change` is from -1 to 1"),
            Self::Count => ((0.0..=1e15).contains(&value), "a `count` is from 0 to 1e15"),
            Self::Number => (value.abs() <= 1e15, "a `number` is from -1e15 to 1e15"),
        };
        if holds { Ok(()) } else { Err(rule) }
    }

    /// Formats a value on this scale for display.
    pub fn format(self, value: f64) -> String {
        match self {
            Self::Rate | Self::Share => match (100.0 * value).round() {
                // Rounding must not turn "rarely" into 0%, or "nearly always" into 100%.
                0.0 if value > 0.0 => "<1%".into(),
                100.0 if value < 1.0 => ">99%".into(),
                percent => format!("{percent}%"),
            },
            Self::Unit | Self::Number => format!("{value:.3}").replace("-0.000", "0.000"),
            Self::Change => format!("{:+} pt", (100.0 * value).round() + 0.0),
            Self::Count => format!("{value:.1}"),
        }
    }

    /// Formats the difference between two values on this scale.
    pub fn format_change(self, change: f64) -> String {
        match self {
            Self::Rate | Self::Share | Self::Change => Self::Change.format(change),
            // A tiny fall would otherwise be shown as -0.000.
            Self::Unit | Self::Number if change.abs() < 5e-4 => "+0.000".into(),
            Self::Unit | Self::Number => format!("{change:+.3}"),
            Self::Count => format!("{change:+.1}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Scale;

    #[test]
    fn a_rate_is_rounded_as_people_round_and_never_to_all_or_none() {
        let shown = [0.0, 0.001, 0.125, 0.999, 1.0].map(|value| Scale::Rate.format(value));
        assert_eq!(shown, ["0%", "<1%", "13%", ">99%", "100%"]);
    }
}
