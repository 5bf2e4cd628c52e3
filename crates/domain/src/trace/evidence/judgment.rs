//! A judge model's verdict on a trace.

use crate::parse::steps::Span;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A judge's answer to one yes-or-no question about a trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Judgment {
    /// The judge model's name.
    pub judge: String,
    /// The judge's full reply.
    pub reply: String,
    #[serde(flatten)]
    pub finding: JudgeVerdict,
}

impl Judgment {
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
