//! The `[statistics]` table of an experiment file.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Settings for intervals and verdicts, and the thresholds for warnings.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Statistics {
    /// The confidence level of intervals and verdicts.
    pub confidence: f64,
    /// The number of resamples for the bootstrap and the paired test.
    pub resamples: usize,
    /// A readout gets a warning if its options together have less probability than this.
    pub low_mass: f64,
    /// A condition is flagged as illegible if its share of unreadable traces exceeds the baseline's by this much.
    pub illegible_rise: f64,
    /// A condition is also flagged as illegible if its perplexity is this many times the baseline's.
    pub perplexity_ratio: f64,
    /// A condition is flagged as flattened if its `certainty` score is this far below the baseline's.
    pub flattened_drop: f64,
}

impl Statistics {
    /// Checks that every setting is in range. An error holds the key and the rule that its value breaks.
    pub fn check(&self) -> Result<(), (&'static str, &'static str)> {
        let rules = [
            ("confidence", (0.5..1.0).contains(&self.confidence), "must be at least 0.5 and below 1"),
            ("resamples", (100..=100_000).contains(&self.resamples), "must be from 100 to 100000"),
            ("low_mass", (0.0..=1.0).contains(&self.low_mass), "must be from 0 to 1"),
            (
                "illegible_rise",
                self.illegible_rise > 0.0 && self.illegible_rise <= 1.0,
                "must be above 0 and at most 1",
            ),
            (
                "perplexity_ratio",
                self.perplexity_ratio > 1.0 && self.perplexity_ratio <= 1e6,
                "must be above 1 and at most 1000000",
            ),
            (
                "flattened_drop",
                self.flattened_drop > 0.0 && self.flattened_drop <= 1.0,
                "must be above 0 and at most 1",
            ),
        ];
        rules.into_iter().try_for_each(|(key, holds, rule)| if holds { Ok(()) } else { Err((key, rule)) })
    }

    /// The confidence level as text, such as "95%".
    pub fn level(&self) -> String {
        format!("{}%", (1e4 * self.confidence).round() / 100.0)
    }
}

impl Default for Statistics {
    fn default() -> Self {
        Self {
            confidence: 0.95,
            resamples: 2000,
            low_mass: 0.5,
            illegible_rise: 0.2,
            perplexity_ratio: 2.0,
            flattened_drop: 0.15,
        }
    }
}
