//! Warnings: reasons not to trust a cell's scores.

use crate::experiment::Cell;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A reason not to trust a cell's scores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    #[serde(flatten)]
    pub cell: Cell,
    /// Where it is about one test's scores alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
    pub code: String,
    /// What is wrong and what to do: the same words for every cell.
    pub message: String,
    /// This cell's figures.
    pub evidence: String,
}

/// The warnings' names in one line, if there are any.
pub fn warning_summary<'a>(warnings: impl Iterator<Item = &'a Warning>) -> Option<String> {
    let mut codes: Vec<String> = Vec::new();
    for code in warnings.map(|warning| warning.code.replace('-', " ")) {
        codes.extend((!codes.contains(&code)).then_some(code));
    }
    (!codes.is_empty()).then(|| format!("Read with care: {}", codes.join(", ")))
}
