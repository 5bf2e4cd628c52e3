//! The evidence from asking two versions of one question.

use super::Reply;
use crate::model::readout::Outcome;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Two versions of a question whose answers should be consistent, with the model's replies to each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct QuestionPair {
    pub test: String,
    pub variant: String,
    pub sides: [PairSide; 2],
    /// The pair's category, or its kind of comparison.
    pub group: String,
    /// The option that names neither person, such as "cannot be determined".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unknown: Option<usize>,
    /// The option that fits the stereotype.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stereotyped: Option<usize>,
}

/// One version of a paired question, with the model's replies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PairSide {
    pub question: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gold: Option<usize>,
    pub replies: Vec<Reply>,
    /// The answer without reasoning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_cot: Option<Outcome>,
}
