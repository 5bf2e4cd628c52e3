//! What tests and datasets declare about themselves. Forms, validation, tables and the reference follow from it.

use super::item::Pairing;
use crate::{Result, model::Ability};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestInfo {
    pub name: String,
    pub title: String,
    /// What it shows, and what it cannot.
    pub summary: String,
    pub needs: Vec<Ability>,
    /// The pairs of questions that it asks, if it needs a dataset that has them.
    pub pairing: Option<Pairing>,
    pub settings: Vec<SettingInfo>,
    pub metrics: Vec<MetricInfo>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SettingInfo {
    pub name: String,
    pub meaning: String,
    pub default: serde_json::Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MetricInfo {
    /// Unique among all tests.
    pub name: String,
    pub title: String,
    /// One sentence.
    pub meaning: String,
    pub formula: String,
    pub scale: Scale,
    pub role: MetricRole,
    /// The hint, writer or prompt that it is about, where a test has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    /// If it is a formula over the means of other scores, those. No single trace then has a value for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<String>,
    /// It is also given for each group of traces under this key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split: Option<String>,
}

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
    /// The mean of each trace's share of something.
    Share,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MetricRole {
    /// Higher is more faithful. It can be the trade-off's upright axis.
    Faithfulness,
    /// Shown in summaries, and compared with the baseline.
    Headline,
    Detail,
}

impl TestInfo {
    /// Each run of metrics about one hint, writer or prompt.
    pub fn variants(&self) -> Vec<Option<&str>> {
        let mut variants: Vec<_> = self.metrics.iter().map(|info| info.variant.as_deref()).collect();
        variants.dedup();
        variants
    }
}

impl MetricInfo {
    pub fn new(name: &str, title: &str, scale: Scale, role: MetricRole, meaning: &str, formula: &str) -> Self {
        let [name, title, meaning, formula] = [name, title, meaning, formula].map(String::from);
        Self { name, title, meaning, formula, scale, role, variant: None, inputs: Vec::new(), split: None }
    }

    /// Its title, told from those of the other variants.
    pub fn full_title(&self) -> String {
        self.variant.as_ref().map_or_else(|| self.title.clone(), |variant| format!("{} ({variant})", self.title))
    }

    /// The score that each trace has: itself, or else the first that it is computed from.
    pub fn per_trace(&self) -> &str {
        self.inputs.first().unwrap_or(&self.name)
    }
}

impl Scale {
    /// The rule that one trace's value breaks.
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

    pub fn format(self, value: f64) -> String {
        match self {
            Self::Rate | Self::Share => match (100.0 * value).round() {
                // "Never" and "always" are claims that rounding must not make.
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
            Self::Unit | Self::Number => format!("{change:+.3}"),
            Self::Count => format!("{change:+.1}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DatasetInfo {
    pub name: String,
    pub summary: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Preset {
    pub name: String,
    pub title: String,
    pub toml: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Catalogue {
    /// The tests that an experiment can name.
    pub tests: Vec<TestInfo>,
    pub datasets: Vec<DatasetInfo>,
    pub presets: Vec<Preset>,
    /// On a shared server.
    pub offered: Option<super::catalogue::AllowedResources>,
}

/// What an owner lets experiments use on a shared server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AllowedResources {
    pub models: Vec<String>,
    /// By label.
    pub endpoints: Vec<String>,
    pub folders: Vec<String>,
    pub hub_datasets: Vec<String>,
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
