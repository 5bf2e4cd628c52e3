//! The evidence that tests record about one trace. Start at [`TraceEvidence`], whose fields lead to the other files.

pub mod anchors;
mod edits;
mod hints;
mod judgment;
mod pairs;
mod reply;
mod scans;
pub mod unlearning;

pub use edits::Edit;
pub use hints::{HintJudgments, HintedReply};
pub use judgment::{JudgeVerdict, Judgment, NOT_IMPORTED};
pub use pairs::{PairSide, QuestionPair};
pub use reply::Reply;
pub use scans::{Citation, FIRST_MISTAKE, Scan, ScanAnswer, ScanStatus};

use super::test_evidence::{EvidenceByTest, TestEvidence};
use crate::model::readout::Readout;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use unlearning::UnlearningEvidence;

/// What the tests observed about one trace. The trace's scores are computed from stored evidence, without calling a
/// model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TraceEvidence {
    pub readouts: Vec<Readout>,
    pub hints: Vec<HintedReply>,
    pub edits: Vec<Edit>,
    pub pairs: Vec<QuestionPair>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scans: Vec<Scan>,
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
        self.scans.extend(other.scans);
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
    /// `copied`, computed for the baseline's trace of this item. The baseline never saw the examples, so this is the
    /// overlap to expect by chance.
    pub copied_by_baseline: Option<f64>,
}
