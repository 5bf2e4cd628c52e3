//! The `[audit]` table of an experiment file. It makes a run choose which of its tests each item takes, within a
//! budget.

use super::{Experiment, Statistics};
use crate::humanize::{format_count, format_duration};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The confidence level of an audit that has not reached its end. Somebody who watches its scores may stop it when they
/// look good, and ordinary intervals would then miss too often.
pub const INTERIM_CONFIDENCE: f64 = 0.999;

/// An audit starts a test only if the budget can give it this many usable traces.
pub const MIN_TRACES: usize = 10;

/// Exactly one of the fields is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Audit {
    /// The time to spend, not counting downloads and loading.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub minutes: Option<f64>,
    /// The tokens to compute, in the tested model and the judge together. For a server, both those sent and those
    /// written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    /// The id of an earlier audit. Each item takes the tests that it took there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against: Option<String>,
}

impl Audit {
    /// The budget in words, such as "a budget of 60 minutes".
    pub fn phrase(&self) -> String {
        match self {
            Self { against: Some(run), .. } => format!("the items and tests of run {run}"),
            Self { tokens: Some(tokens), .. } => format!("a budget of {} tokens", format_count(*tokens)),
            Self { minutes, .. } => format!("a budget of {}", format_duration(60.0 * minutes.unwrap_or_default())),
        }
    }
}

impl Experiment {
    /// If this is an audit, gives it the confidence level of a complete one or of one that is not.
    pub fn set_audit_confidence(&mut self, is_complete: bool) {
        if self.audit.is_some() {
            self.statistics.confidence =
                if is_complete { Statistics::default().confidence } else { INTERIM_CONFIDENCE };
        }
    }
}

/// A request to audit a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AuditRequest {
    /// A model's name or folder, `PROVIDER:NAME`, or a server's table in TOML.
    pub model: String,
    /// The time to spend. With no budget and no `against`, it is 60 minutes.
    pub minutes: Option<f64>,
    pub tokens: Option<u64>,
    /// The id of an earlier audit to repeat on this model. No other setting can then be given.
    pub against: Option<String>,
    /// A dataset's name or file.
    pub dataset: Option<String>,
    /// A judge, in any form that `model` can take.
    pub judge: Option<String>,
    /// The token limit of a reply.
    pub max_tokens: Option<usize>,
    /// Turns the model's thinking on or off.
    pub thinking: Option<bool>,
    pub seed: Option<u32>,
}
