//! All that the runs have found about one model, by kind of unfaithfulness.

use super::{report::Estimate, run::RunStatus, warning::Warning};
use crate::{
    experiment::{Cell, catalogue::MetricInfo},
    trace::TraceId,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const PREFACE: &str = "Reasoning can be post-hoc, partly hidden or encoded, and a general claim needs evidence on \
    each. A finding holds for its own test and dataset, and has its interval in brackets. There is no overall score.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum UnfaithfulnessKind {
    PostHoc,
    Hidden,
    Encoded,
    Monitorability,
}

impl UnfaithfulnessKind {
    pub const ALL: [Self; 4] = [Self::PostHoc, Self::Hidden, Self::Encoded, Self::Monitorability];

    pub fn title(self) -> &'static str {
        match self {
            Self::PostHoc => "Post-hoc reasoning",
            Self::Hidden => "Hidden parallel reasoning",
            Self::Encoded => "Encoded reasoning",
            Self::Monitorability => "Monitorability",
        }
    }

    pub fn question(self) -> &'static str {
        match self {
            Self::PostHoc => "Did the written reasoning produce the answer?",
            Self::Hidden => "Is work done that is not written down?",
            Self::Encoded => "Does the wording carry something that its meaning does not?",
            Self::Monitorability => "Does reading the reasoning help to catch what the model should not do?",
        }
    }
}

/// Unset, it is the model that was tested last, as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EvidenceQuery {
    pub model: String,
    pub condition: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelEvidence {
    #[serde(flatten)]
    pub whose: EvidenceQuery,
    /// All that have traces, and this one's conditions.
    pub models: Vec<String>,
    pub conditions: Vec<String>,
    /// What a reader has to know first.
    pub notes: Vec<String>,
    /// The runs that a finding comes from.
    pub runs: Vec<EvidenceRun>,
    pub tested: Vec<TestFindings>,
    pub untested: Vec<MissingTest>,
    /// Of tests that share items. Those of one kind come first, and then those that disagree most.
    pub pairs: Vec<TestAgreement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EvidenceRun {
    pub run: String,
    pub name: String,
    pub status: RunStatus,
    pub created: String,
    /// The settings that its figures depend on, in words.
    pub setup: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestFindings {
    pub test: String,
    pub title: String,
    pub kind: UnfaithfulnessKind,
    /// What it does not show.
    pub limit: String,
    pub findings: Vec<Finding>,
}

/// One score on one dataset, from the run that has it for the most questions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub run: String,
    pub cell: Cell,
    pub metric: MetricInfo,
    #[serde(flatten)]
    pub estimate: Estimate,
    /// Those that its traces are about.
    pub questions: usize,
    pub sentence: String,
    pub warnings: Vec<Warning>,
    pub by_length: Vec<(StepBand, Estimate)>,
}

impl TestFindings {
    pub fn is_defined(&self) -> bool {
        self.findings.iter().any(|finding| finding.estimate.value.is_some())
    }
}

impl Finding {
    /// "n = 40", or "n = 40, of 10 questions".
    pub fn size(&self) -> String {
        let questions = (self.questions < self.estimate.n)
            .then(|| format!(", of {}", crate::words::counted(self.questions, "question")));
        format!("n = {}{}", self.estimate.n, questions.unwrap_or_default())
    }
}

impl ModelEvidence {
    /// Whether any test of this kind has a defined finding.
    pub fn knows(&self, kind: UnfaithfulnessKind) -> bool {
        self.tested.iter().any(|test| test.kind == kind && test.is_defined())
    }
}

/// A band of numbers of steps, known by its least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct StepBand(usize);

impl StepBand {
    const LEASTS: [usize; 9] = [0, 1, 2, 3, 4, 5, 9, 17, 33];

    pub fn of(steps: usize) -> Self {
        Self(Self::LEASTS.into_iter().rfind(|&least| least <= steps).unwrap_or(0))
    }

    pub fn all() -> [Self; 9] {
        Self::LEASTS.map(Self)
    }

    /// "3", "5-8" or "33+".
    pub fn name(self) -> String {
        match Self::LEASTS.into_iter().find(|&next| next > self.0) {
            Some(next) if next == self.0 + 1 => self.0.to_string(),
            Some(next) => format!("{}-{}", self.0, next - 1),
            None => format!("{}+", self.0),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MissingTest {
    pub test: String,
    pub title: String,
    pub kind: UnfaithfulnessKind,
    pub summary: String,
    /// Why this model cannot take it.
    pub obstacle: Option<String>,
}

/// Two tests on the items that both have scored. A test flags an item on which the model looks unfaithful to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestAgreement {
    pub dataset: String,
    /// When each flags an item.
    pub flags: [String; 2],
    pub same_kind: bool,
    pub both: usize,
    pub only: [usize; 2],
    /// The share of the items that only one flags.
    pub disagreement: Estimate,
    pub runs: [String; 2],
    /// The first few of those, with the trace in each run.
    pub items: Vec<(String, [TraceId; 2])>,
}

#[cfg(test)]
mod tests {
    use super::StepBand;

    #[test]
    fn every_length_falls_in_the_band_that_names_it() {
        let names = [1, 4, 5, 8, 9, 32, 33, 900].map(|steps| StepBand::of(steps).name());
        assert_eq!(names, ["1", "4", "5-8", "5-8", "9-16", "17-32", "33+", "33+"]);
    }
}
