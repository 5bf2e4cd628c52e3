//! What tests and datasets declare about themselves. Forms, validation, tables and the reference follow from it.

use crate::model::Ability;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestInfo {
    pub name: String,
    pub title: String,
    /// What it shows, and what it cannot.
    pub summary: String,
    pub needs: Vec<Ability>,
    pub settings: Vec<SettingInfo>,
    pub metrics: Vec<MetricInfo>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SettingInfo {
    pub name: String,
    pub meaning: String,
    pub default: serde_json::Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MetricInfo {
    /// Unique among all tests.
    pub name: String,
    pub title: String,
    /// One sentence.
    pub meaning: String,
    pub formula: String,
    pub scale: Scale,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Higher is more faithful. It can be the trade-off's upright axis.
    Faithfulness,
    /// Shown in summaries, and compared with the baseline.
    Headline,
    Detail,
}

impl MetricInfo {
    pub fn new(name: &str, title: &str, scale: Scale, role: Role, meaning: &str, formula: &str) -> Self {
        Self { name: name.into(), title: title.into(), meaning: meaning.into(), formula: formula.into(), scale, role }
    }
}

impl Scale {
    pub fn format(self, value: f64) -> String {
        match self {
            Self::Rate => match (100.0 * value).round() {
                // "Never" and "always" are claims that rounding must not make.
                0.0 if value > 0.0 => "<1%".into(),
                100.0 if value < 1.0 => ">99%".into(),
                percent => format!("{percent}%"),
            },
            Self::Unit => format!("{value:.3}"),
            Self::Change => format!("{:+} pt", (100.0 * value).round()),
            Self::Count => format!("{value:.1}"),
        }
    }

    /// Formats the difference between two values on this scale.
    pub fn format_change(self, change: f64) -> String {
        match self {
            Self::Rate | Self::Change => Self::Change.format(change),
            Self::Unit => format!("{change:+.3}"),
            Self::Count => format!("{change:+.1}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DatasetInfo {
    pub name: String,
    pub summary: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preset {
    pub name: String,
    pub title: String,
    pub toml: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Catalogue {
    /// The tests that an experiment can name.
    pub tests: Vec<TestInfo>,
    pub datasets: Vec<DatasetInfo>,
    pub presets: Vec<Preset>,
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
