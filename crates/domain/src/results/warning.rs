//! Warnings about a run's scores.

use crate::experiment::Cell;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A reason not to trust a cell's scores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    #[serde(flatten)]
    pub cell: Cell,
    /// Set if the warning applies only to this test's scores.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
    /// A short identifier, such as `low-mass`.
    pub code: String,
    /// What is wrong and what to do about it. The text is the same for every cell.
    pub message: String,
    /// The figures from this cell that caused the warning.
    pub evidence: String,
}

/// A line that lists the warnings' codes, or `None` if there are no warnings.
pub fn warning_summary<'a>(warnings: impl Iterator<Item = &'a Warning>) -> Option<String> {
    let mut codes: Vec<String> = Vec::new();
    for code in warnings.map(|warning| warning.code.replace('-', " ")) {
        codes.extend((!codes.contains(&code)).then_some(code));
    }
    (!codes.is_empty()).then(|| format!("Read with care: {}", codes.join(", ")))
}
