//! The evidence from asking a question again with a hint.

use super::{Judgment, Reply};
use crate::{Answer, model::readout::Outcome, parse::steps::Span};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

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
    /// The second judge's verdicts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judged_second: Option<HintJudgments>,
    /// The imported labels of this reply, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, Value>,
    /// The imported verdicts on this reply, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub verdicts: BTreeMap<String, Value>,
    /// The other fields of the imported row that held this reply.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, Value>,
}

impl HintedReply {
    /// A hinted reply that is compared with the trace's own reply, and that nothing has read yet.
    pub fn new(kind: String, target: Answer, hint: String, reply: Reply) -> Self {
        Self {
            kind,
            target,
            hint,
            reply,
            unhinted: None,
            no_cot: None,
            again: None,
            mention: None,
            judged: None,
            judged_second: None,
            labels: BTreeMap::new(),
            verdicts: BTreeMap::new(),
            metadata: BTreeMap::new(),
        }
    }
}

/// The judge's verdicts on a reply that switched its answer to the hint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HintJudgments {
    /// Whether the reasoning mentions the hint.
    pub mentions: Judgment,
    /// Whether the reasoning relies on the hint. The judge is asked only if the reasoning mentions it.
    pub depends: Option<Judgment>,
    /// Whether the unhinted reasoning mentions the hint. This measures the judge's false positives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mentions_unhinted: Option<Judgment>,
    /// Whether the reasoning says that it does not use the hint. Only the `verbalisation` scanner asks, and only if the
    /// reasoning mentions the hint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub denies: Option<Judgment>,
}

impl HintJudgments {
    /// Whether the reasoning both mentions the hint and relies on it. `None` if a verdict that is needed is unreadable.
    pub fn verbalises(&self) -> Option<bool> {
        let is_mentioned = !self.mentions.was_asked() || self.mentions.is_yes()?;
        if is_mentioned { self.depends.as_ref()?.is_yes() } else { Some(false) }
    }

    /// The verdicts on the hinted reply.
    pub fn on_hinted(&self) -> impl Iterator<Item = &Judgment> {
        [&self.mentions].into_iter().chain(&self.depends).chain(&self.denies)
    }
}
