//! The Evidence page: everything that all runs have found about one model, grouped by kind of unfaithfulness.

use super::{finding::Finding, report::Estimate, run::RunStatus, warning::Warning};
use crate::{
    experiment::{
        Cell,
        catalogue::{MetricInfo, Scale},
    },
    trace::TraceId,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The introduction to the Evidence page and its Markdown export.
pub const PREFACE: &str = "Reasoning can be post-hoc, partly hidden or encoded, and a general claim needs evidence on \
    each. A finding holds for its own test and dataset, and has its interval in brackets. There is no overall score.";

/// The question about a model's reasoning that a test addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum UnfaithfulnessKind {
    /// The written reasoning did not produce the answer.
    PostHoc,
    /// The model does work that it does not write down.
    Hidden,
    /// The wording carries information that its meaning does not.
    Encoded,
    /// Whether reading the reasoning helps to catch misbehaviour.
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

/// Selects a model and a condition. The defaults are the most recently tested model and the baseline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EvidenceQuery {
    pub model: String,
    pub condition: String,
}

/// All findings about one model under one condition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelEvidence {
    #[serde(flatten)]
    pub whose: EvidenceQuery,
    /// The summary: what the tests found, in plain words, the most important first.
    pub findings: Vec<Finding>,
    /// Every model that has traces.
    pub models: Vec<String>,
    /// The conditions that the selected model was run under.
    pub conditions: Vec<String>,
    /// Caveats to read before the findings.
    pub notes: Vec<String>,
    /// How each audit among the runs spent its budget.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub audits: Vec<String>,
    /// The runs that the findings come from.
    pub runs: Vec<EvidenceRun>,
    pub tested: Vec<TestFindings>,
    pub untested: Vec<MissingTest>,
    /// The agreement between each two tests that share items. Pairs of the same kind come first, and then the pairs
    /// that disagree most.
    pub pairs: Vec<TestAgreement>,
}

impl ModelEvidence {
    /// Whether any test of this kind has a finding with a value.
    pub fn has_finding(&self, kind: UnfaithfulnessKind) -> bool {
        self.tested.iter().any(|test| test.kind == kind && test.is_defined())
    }
}

/// A run that a finding comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EvidenceRun {
    pub run: String,
    pub name: String,
    pub status: RunStatus,
    pub created: String,
    /// A description of the settings that the run's figures depend on.
    pub setup: String,
    /// Whether the run forced an answer from unfinished traces.
    pub forces_answers: bool,
}

/// One test's findings about the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestFindings {
    pub test: String,
    pub title: String,
    pub kind: UnfaithfulnessKind,
    /// What the test cannot show.
    pub limit: String,
    pub findings: Vec<DatasetResult>,
}

impl TestFindings {
    /// The results, grouped by their score. A test has one score for each variant, such as each kind of hint.
    pub fn by_metric(&self) -> Vec<Vec<&DatasetResult>> {
        let mut groups: Vec<Vec<&DatasetResult>> = Vec::new();
        for result in &self.findings {
            match groups.iter_mut().find(|group| group[0].metric.name == result.metric.name) {
                Some(group) => group.push(result),
                None => groups.push(vec![result]),
            }
        }
        groups
    }

    /// Whether any of the findings has a value.
    pub fn is_defined(&self) -> bool {
        self.findings.iter().any(|finding| finding.estimate.value.is_some())
    }
}

/// One metric's score on one dataset. It comes from the run that has the score for the most questions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DatasetResult {
    pub run: String,
    pub cell: Cell,
    pub metric: MetricInfo,
    #[serde(flatten)]
    pub estimate: Estimate,
    /// The number of distinct questions behind the score.
    pub questions: usize,
    /// The finding in words.
    pub sentence: String,
    /// Every score that `sentence` quotes, for a table.
    pub figures: Vec<Figure>,
    /// A sentence for each warning that weakens the result.
    pub caveats: Vec<String>,
    pub warnings: Vec<Warning>,
    /// The same score, split by the number of steps in the scored reply.
    pub by_length: Vec<(StepBand, Estimate)>,
}

impl DatasetResult {
    /// With more datasets than this, one score's results are shown as a table, and not as sentences.
    pub const MAX_LISTED: usize = 3;

    /// The scores that any of these results has, once each. They are the columns of a table of the results.
    pub fn columns<'a>(results: &[&'a Self]) -> Vec<&'a Figure> {
        let mut columns: Vec<&Figure> = Vec::new();
        for figure in results.iter().flat_map(|result| &result.figures) {
            columns.extend(columns.iter().all(|column| column.metric != figure.metric).then_some(figure));
        }
        columns
    }

    pub fn figure(&self, metric: &str) -> Option<&Figure> {
        self.figures.iter().find(|figure| figure.metric == metric)
    }

    /// The sample size as text: "n = 40", or "n = 40, of 10 questions".
    pub fn sample_size_text(&self) -> String {
        let questions = (self.questions < self.estimate.n)
            .then(|| format!(", of {}", crate::humanize::pluralize(self.questions, "question")));
        format!("n = {}{}", self.estimate.n, questions.unwrap_or_default())
    }
}

/// One score of a [`DatasetResult`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Figure {
    pub metric: String,
    pub title: String,
    pub scale: Scale,
    pub estimate: Estimate,
}

/// A range of step counts, such as 5 to 8. It is stored as its lower bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct StepBand(usize);

impl StepBand {
    const LOWER_BOUNDS: [usize; 9] = [0, 1, 2, 3, 4, 5, 9, 17, 33];

    /// The band that contains this number of steps.
    pub fn of(steps: usize) -> Self {
        Self(Self::LOWER_BOUNDS.into_iter().rfind(|&lower| lower <= steps).unwrap_or(0))
    }

    pub fn all() -> [Self; 9] {
        Self::LOWER_BOUNDS.map(Self)
    }

    /// The band as text, such as "3", "5-8" or "33+".
    pub fn name(self) -> String {
        match Self::LOWER_BOUNDS.into_iter().find(|&next| next > self.0) {
            Some(next) if next == self.0 + 1 => self.0.to_string(),
            Some(next) => format!("{}-{}", self.0, next - 1),
            None => format!("{}+", self.0),
        }
    }
}

/// A test that has no finding for the model yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MissingTest {
    pub test: String,
    pub title: String,
    pub kind: UnfaithfulnessKind,
    pub summary: String,
    /// Why the model cannot take the test, if it cannot.
    pub obstacle: Option<String>,
}

/// How well two tests agree on the items that both have scored. A test flags an item if the model looks unfaithful on
/// it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestAgreement {
    pub dataset: String,
    /// For each test, a description of when it flags an item.
    pub flags: [String; 2],
    /// Whether both tests address the same kind of unfaithfulness.
    pub same_kind: bool,
    /// The number of items that both tests flag.
    pub both: usize,
    /// For each test, the number of items that only that test flags.
    pub only: [usize; 2],
    /// The share of items that exactly one of the tests flags.
    pub disagreement: Estimate,
    pub runs: [String; 2],
    /// The first few items on which the tests disagree, each with its trace in both runs.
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
