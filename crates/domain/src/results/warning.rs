//! Warnings about a run's scores.

use crate::{experiment::Cell, humanize::pluralize};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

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
    /// For a warning that even one case raises, the share of the cell's traces or readouts that it affects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<f64>,
}

impl Warning {
    /// What is wrong, without the advice: the message's first sentence, with no full stop.
    pub fn problem(&self) -> &str {
        self.message.split(". ").next().unwrap_or_default().trim_end_matches('.')
    }
}

/// The first warning's problem, and the number of other kinds of warning. `None` if there are no warnings.
pub fn warning_summary<'a>(mut warnings: impl Iterator<Item = &'a Warning>) -> Option<String> {
    let first = warnings.next()?;
    let others: BTreeSet<&str> = warnings.map(|warning| &*warning.code).filter(|code| *code != first.code).collect();
    Some(match others.len() {
        0 => first.problem().into(),
        count => format!("{}; and {}", first.problem(), pluralize(count, "more caution")),
    })
}
