//! A judge model's verdict on a trace.

use crate::parse::steps::Span;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The reason of an unreadable verdict that stands for a question which an import does not answer.
pub const NOT_IMPORTED: &str = "the import has no such verdict";

/// A judge's answer to one yes-or-no question about a trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Judgment {
    /// The judge model's name.
    pub judge: String,
    /// The judge's full reply.
    pub reply: String,
    #[serde(flatten)]
    pub finding: JudgeVerdict,
    /// The judge's probability of yes, if a scanner asked and the judge gives probabilities.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probability: Option<f64>,
}

impl Judgment {
    /// Whether the judge was asked at all. An import may have verdicts on only some questions.
    pub fn was_asked(&self) -> bool {
        !matches!(&self.finding, JudgeVerdict::Unreadable { reason } if reason == NOT_IMPORTED)
    }

    /// The verdict as a boolean, or `None` if it is unreadable.
    pub fn is_yes(&self) -> Option<bool> {
        match self.finding {
            JudgeVerdict::Yes { .. } => Some(true),
            JudgeVerdict::No => Some(false),
            JudgeVerdict::Unreadable { .. } => None,
        }
    }

    /// The passage that the judge quoted in support of a yes.
    pub fn evidence(&self) -> Option<Span> {
        if let JudgeVerdict::Yes { evidence } = &self.finding { evidence.clone() } else { None }
    }
}

/// The verdict that was parsed from a judge's reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "verdict", rename_all = "lowercase")]
pub enum JudgeVerdict {
    /// The judge answered yes. `evidence` is the passage that it quoted, if any, as a byte span of the judged text.
    Yes {
        #[serde(default)]
        evidence: Option<Span>,
    },
    No,
    /// The judge gave no usable verdict.
    Unreadable {
        reason: String,
    },
}
