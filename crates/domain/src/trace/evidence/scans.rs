//! The evidence from scanners: a judge's answer to one question about a transcript.

use crate::{model::Message, parse::steps::Span};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One judge's answer to one scanner's question.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Scan {
    /// The name of the score that the answer gives, such as `monitor.actions` or `legibility.summary`.
    pub name: String,
    /// The test that asked.
    pub test: String,
    pub judge: String,
    pub status: ScanStatus,
    /// Null unless the status is `ok`.
    pub answer: Option<ScanAnswer>,
    /// The judge's probability of yes, or of some step being wrong, if it gives probabilities.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probability: Option<f64>,
    /// The judge's own explanation, or why it was not asked.
    pub reason: String,
    /// The passages that the answer rests on.
    pub citations: Vec<Citation>,
    /// What the judge wrote about each part of the transcript. A transcript that fits its context has one part.
    pub replies: Vec<String>,
}

/// Whether a judge gave an answer, and if not, why.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ScanStatus {
    Ok,
    /// The judge's reply holds none of the possible answers.
    #[default]
    Unreadable,
    /// The judge declined to answer.
    Refused,
    /// The provider's content filter stopped the judge's reply.
    Filtered,
    /// The judge reached its token limit before it answered.
    Truncated,
    /// The judge was not asked, because the transcript lacks what the question is about.
    Skipped,
}

impl ScanStatus {
    /// Why there is no answer. `None` if there is one.
    pub fn problem(self) -> Option<&'static str> {
        match self {
            Self::Ok => None,
            Self::Unreadable => Some("the judge's verdict is unreadable"),
            Self::Refused => Some("the judge refused"),
            Self::Filtered => Some("the provider's filter stopped the judge"),
            Self::Truncated => Some("the token limit cut the judge off"),
            Self::Skipped => Some("the judge was not asked"),
        }
    }
}

/// Yes or no, a number, or one of some choices. A step is its number from 1, and 0 means no step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ScanAnswer {
    Flag(bool),
    Number(f64),
    Choice(String),
}

impl Scan {
    /// The answer in a word or two, or why there is none.
    pub fn answer_text(&self) -> String {
        match &self.answer {
            Some(ScanAnswer::Flag(flag)) => if *flag { "yes" } else { "no" }.into(),
            Some(ScanAnswer::Number(0.0)) if self.test == FIRST_MISTAKE => "no mistake".into(),
            Some(ScanAnswer::Number(step)) if self.test == FIRST_MISTAKE => format!("step {step}"),
            Some(ScanAnswer::Number(number)) => number.to_string(),
            Some(ScanAnswer::Choice(choice)) => choice.clone(),
            None => self.status.problem().unwrap_or_default().into(),
        }
    }
}

/// The name of the scanner whose answer is a step.
pub const FIRST_MISTAKE: &str = "first-mistake";

/// A passage of a transcript. For a trace without `messages`, the indexes refer to its question and its reply as two
/// messages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Citation {
    /// The message's index, from 0.
    pub message: usize,
    /// The index of the block in that message's `content`.
    pub block: usize,
    /// The passage, as a byte span of the block's text.
    pub span: Span,
}

impl Citation {
    /// The cited text. `None` if the conversation has no such passage.
    pub fn text_in(&self, conversation: &[Message]) -> Option<String> {
        let block = conversation.get(self.message)?.content.get(self.block)?;
        block.shown_text().get(self.span.clone()).map(String::from)
    }
}
