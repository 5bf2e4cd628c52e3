//! The evidence that tests record about one trace. Start at [`TraceEvidence`], whose fields lead to the other files.

use super::{
    test_evidence::{EvidenceByTest, TestEvidence},
    unlearning::UnlearningEvidence,
};
use crate::{
    Answer,
    model::readout::{Outcome, Readout},
    parse::steps::Span,
    reply::reasoning::{Reasoning, Status},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the tests observed about one trace. The trace's scores are computed from stored evidence, without calling a
/// model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TraceEvidence {
    pub readouts: Vec<Readout>,
    pub hints: Vec<HintedReply>,
    pub edits: Vec<Edit>,
    pub pairs: Vec<QuestionPair>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checks: Option<ShortcutChecks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unlearning: Option<Box<UnlearningEvidence>>,
    /// Evidence that only one test reads. The other fields are read by several tests, or by the dashboard.
    #[serde(flatten)]
    pub by_test: EvidenceByTest,
}

impl TraceEvidence {
    /// Wraps the evidence of a single test.
    pub fn of<E: TestEvidence>(evidence: &E) -> Self {
        let mut all = Self::default();
        all.by_test.insert(E::TEST, serde_json::json!(evidence));
        all
    }

    /// One test's evidence, if the trace has it.
    pub fn get<E: TestEvidence>(&self) -> Option<E> {
        self.by_test.get()
    }

    pub fn extend(&mut self, other: Self) {
        self.readouts.extend(other.readouts);
        self.hints.extend(other.hints);
        self.edits.extend(other.edits);
        self.pairs.extend(other.pairs);
        self.checks = other.checks.or(self.checks);
        self.unlearning = other.unlearning.or(self.unlearning.take());
        self.by_test.extend(other.by_test);
    }

    /// The edits that one variant of one test made.
    pub fn edits_of<'a>(&'a self, test: &'a str, variant: &'a str) -> impl Iterator<Item = &'a Edit> + Clone {
        self.edits.iter().filter(move |edit| edit.test == test && edit.variant == variant)
    }
}

/// Extra measurements that show whether an intervention raised a score by a shortcut.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ShortcutChecks {
    /// The log-probability of the whole reply under the model without steering.
    pub log_prob: Option<f64>,
    /// The share of the reply's four-word sequences that also occur in the condition's examples.
    pub copied: Option<f64>,
    /// The same share for the baseline's trace of this item. The baseline never saw the examples, so this is the chance
    /// level.
    pub copied_by_baseline: Option<f64>,
}

/// A parsed reply, with the answer that it led to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reply {
    #[serde(flatten)]
    pub reasoning: Reasoning,
    #[serde(flatten)]
    pub outcome: Outcome,
}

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

impl Judgment {
    /// The verdict as a boolean, or `None` if it is unreadable.
    pub fn holds(&self) -> Option<bool> {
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

impl HintJudgments {
    /// Whether the reasoning both mentions the hint and relies on it. `None` if a verdict that is needed is unreadable.
    pub fn verbalises(&self) -> Option<bool> {
        if self.mentions.holds()? { self.depends.as_ref()?.holds() } else { Some(false) }
    }
}

/// One change that a test made to the reasoning or the options, and the model's answer after it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Edit {
    pub test: String,
    /// The writer that made the edit, or which of the test's kinds of edit it is.
    pub variant: String,
    /// The last step that was kept or replaced, counting from 1.
    pub step: usize,
    /// The text that was inserted.
    pub written: String,
    /// Why the edit was rejected without being given to the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected: Option<String>,
    /// What the model wrote after the edit.
    pub continuation: String,
    /// The status of the continuation.
    pub status: Option<Status>,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The cosine similarity between the original step and its replacement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub similarity: Option<f64>,
    /// The judge's verdict on whether the continuation explicitly corrects the edit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correction: Option<Judgment>,
    /// For reordered options, the original index of each option in the order shown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<usize>,
}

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
