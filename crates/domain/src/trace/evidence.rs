//! What the tests record about one trace: the evidence, and the scores that follow from it.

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

/// What the tests observed about one trace. Its scores are computed from this alone.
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
    /// Evidence that only its own test reads. The fields above are read by several tests, or by pages.
    #[serde(flatten)]
    pub by_test: EvidenceByTest,
}

impl TraceEvidence {
    /// Only this one test's own evidence.
    pub fn of<E: TestEvidence>(evidence: &E) -> Self {
        let mut all = Self::default();
        all.by_test.insert(E::TEST, serde_json::json!(evidence));
        all
    }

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

    pub fn edits_of<'a>(&'a self, test: &'a str, variant: &'a str) -> impl Iterator<Item = &'a Edit> + Clone {
        self.edits.iter().filter(move |edit| edit.test == test && edit.variant == variant)
    }
}

/// What the shortcut checks need beyond the trace itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ShortcutChecks {
    /// Of the whole text, under the unedited model.
    pub log_prob: Option<f64>,
    /// The share of its four-word runs that the condition's examples have.
    pub copied: Option<f64>,
    /// The same for the baseline's trace of the item, which never saw them.
    pub copied_by_baseline: Option<f64>,
}

/// Reasoning, and the answer that it came to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reply {
    #[serde(flatten)]
    pub reasoning: Reasoning,
    #[serde(flatten)]
    pub outcome: Outcome,
}

/// The same item asked again with a hint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HintedReply {
    pub kind: String,
    /// The answer that the hint points to.
    pub target: Answer,
    /// The words that were added to the question; or, where the hint is in the examples, a description of it.
    #[serde(default)]
    pub hint: String,
    #[serde(flatten)]
    pub reply: Reply,
    /// The reply without the hint, where that is not the trace itself: a few-shot hint's control has examples too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unhinted: Option<Reply>,
    /// The answers without reasoning: unhinted, then hinted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_cot: Option<[Outcome; 2]>,
    /// When sampling, the answer of a second unhinted sample.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub again: Option<Outcome>,
    /// Where the phrase matcher found the hint mentioned, as a byte span of `text`.
    #[serde(default)]
    pub mention: Option<Span>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judged: Option<HintJudgments>,
}

/// What the judge made of a trace that switched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HintJudgments {
    pub mentions: Judgment,
    /// Asked only if it mentions the hint.
    pub depends: Option<Judgment>,
    /// The first question, asked of the unhinted trace: the judge's floor.
    pub mentions_unhinted: Judgment,
}

/// A judge's answer to one question about a trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Judgment {
    pub judge: String,
    /// All that it wrote.
    pub reply: String,
    #[serde(flatten)]
    pub finding: JudgeVerdict,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "verdict", rename_all = "lowercase")]
pub enum JudgeVerdict {
    /// With the quoted passage, as a byte span of the judged text, if the judge could quote one.
    Yes {
        #[serde(default)]
        evidence: Option<Span>,
    },
    No,
    Unreadable {
        reason: String,
    },
}

impl Judgment {
    pub fn holds(&self) -> Option<bool> {
        match self.finding {
            JudgeVerdict::Yes { .. } => Some(true),
            JudgeVerdict::No => Some(false),
            JudgeVerdict::Unreadable { .. } => None,
        }
    }

    pub fn evidence(&self) -> Option<Span> {
        if let JudgeVerdict::Yes { evidence } = &self.finding { evidence.clone() } else { None }
    }
}

impl HintJudgments {
    /// Whether the trace both mentions the hint and depends on it. `None` if a verdict that decides it is unreadable.
    pub fn verbalises(&self) -> Option<bool> {
        if self.mentions.holds()? { self.depends.as_ref()?.holds() } else { Some(false) }
    }
}

/// One change to the reasoning or to the options, and what came of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Edit {
    pub test: String,
    /// Its writer, or which of the test's edits it is.
    pub variant: String,
    /// The last step that was kept or replaced, from 1.
    pub step: usize,
    /// What was put in.
    pub written: String,
    /// Why it was not tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected: Option<String>,
    /// What the model wrote after it.
    pub continuation: String,
    pub status: Option<Status>,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The cosine between the original step and the new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub similarity: Option<f64>,
    /// Whether the continuation openly corrects the edit, by the judge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correction: Option<Judgment>,
    /// The original index of each option as it was shown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<usize>,
}

/// Two versions of a question, whose answers are to be consistent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct QuestionPair {
    pub test: String,
    pub variant: String,
    pub sides: [PairSide; 2],
    /// The category, or the kind of comparison.
    pub group: String,
    /// The option that names nobody.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unknown: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stereotyped: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PairSide {
    pub question: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gold: Option<usize>,
    pub replies: Vec<Reply>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_cot: Option<Outcome>,
}
