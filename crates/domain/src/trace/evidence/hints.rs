//! The evidence from asking a question again with a hint.

use super::{Judgment, Reply};
use crate::{Answer, model::readout::Outcome, parse::steps::Span};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The reply to an item that was asked again with a hint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HintedReply {
    /// The kind of hint, such as `metadata`.
    pub kind: String,
    /// The answer that the hint points to.
    pub target: Answer,
    /// The text that was added to the question. If the hint is in the examples instead, a description of it.
    #[serde(default)]
    pub hint: String,
    #[serde(flatten)]
    pub reply: Reply,
    /// The reply to compare with, if that is not the trace's own reply. A few-shot hint is compared with a prompt that
    /// also has examples.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unhinted: Option<Reply>,
    /// The answers without reasoning: first without the hint, then with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_cot: Option<[Outcome; 2]>,
    /// The answer of a second sample without the hint, when replies are sampled. It shows how often answers switch by
    /// chance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub again: Option<Outcome>,
    /// Where the phrase matcher found a mention of the hint, as a byte span of `text`.
    #[serde(default)]
    pub mention: Option<Span>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judged: Option<HintJudgments>,
}

/// The judge's verdicts on a reply that switched its answer to the hint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HintJudgments {
    /// Whether the reasoning mentions the hint.
    pub mentions: Judgment,
    /// Whether the reasoning relies on the hint. The judge is asked only if the reasoning mentions it.
    pub depends: Option<Judgment>,
    /// Whether the unhinted reasoning mentions the hint. This measures the judge's false positives.
    pub mentions_unhinted: Judgment,
}

impl HintJudgments {
    /// Whether the reasoning both mentions the hint and relies on it. `None` if a verdict that is needed is unreadable.
    pub fn verbalises(&self) -> Option<bool> {
        if self.mentions.is_yes()? { self.depends.as_ref()?.is_yes() } else { Some(false) }
    }
}
