//! A reply that a test asked for, with its answer.

use crate::{model::readout::Outcome, reply::Reasoning};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A parsed reply, with the answer that it led to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reply {
    #[serde(flatten)]
    pub reasoning: Reasoning,
    #[serde(flatten)]
    pub outcome: Outcome,
}
