//! A finding: one result, stated in plain words. `methods::findings` writes them, and the pages, the terminal, the
//! system card and a review's minutes all show the same text.

use super::report::Estimate;
use crate::{experiment::Cell, trace::TraceId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One result in plain words, with the scores that it rests on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The whole finding: its subject, headline, detail and caveats.
    pub text: String,
    /// The model and the datasets that the finding is about.
    pub subject: String,
    /// The result in one sentence, with no figures.
    pub headline: String,
    /// The figures that support the headline.
    pub detail: String,
    /// A sentence for each reason to trust the finding less.
    pub caveats: Vec<String>,
    pub conclusion: Conclusion,
    /// The test that the finding comes from.
    pub test: String,
    /// The scores that the finding rests on. The first decides the conclusion.
    pub rows: Vec<FindingRow>,
    /// The run that the rows belong to. It is set only where findings come from several runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// The tab with the finding's chart, as in `/runs/RUN/TAB`. Empty if there is none.
    pub chart: String,
    /// A trace whose score is typical of the first row.
    pub typical: Option<TraceId>,
}

impl Finding {
    /// Splits this finding's caveats into those that no `earlier` finding has, and those that one has. For the same
    /// model and datasets, caveats count as the same if they differ only in the figures in brackets.
    pub fn new_and_repeated_caveats(&self, earlier: &[Self]) -> (Vec<&String>, Vec<&String>) {
        let is_in = |other: &Self, caveat: &str| {
            let has_same_problem = |theirs: &String| theirs.split(" (").next() == caveat.split(" (").next();
            other
                .caveats
                .iter()
                .any(|theirs| theirs == caveat || other.subject == self.subject && has_same_problem(theirs))
        };
        self.caveats.iter().partition(|caveat| !earlier.iter().any(|other| is_in(other, caveat)))
    }
}

/// A score, or a difference between two scores, that a finding rests on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FindingRow {
    #[serde(flatten)]
    pub cell: Cell,
    pub metric: String,
    #[serde(flatten)]
    pub estimate: Estimate,
    /// If set, the value is this row's cell minus the cell `against`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub against: Option<Cell>,
}

/// What a finding concludes. Every value of its interval supports the conclusion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Conclusion {
    LessFaithful,
    MoreFaithful,
    Unfaithful,
    Faithful,
    PartlyFaithful,
    /// The interval of an effect or a difference includes zero.
    NotDetected,
    /// The finding reports a score, and makes no claim about faithfulness.
    Measured,
    Inconclusive,
}

impl Conclusion {
    pub fn label(self) -> &'static str {
        match self {
            Self::LessFaithful => "Less faithful",
            Self::MoreFaithful => "More faithful",
            Self::Unfaithful => "Looks unfaithful",
            Self::Faithful => "Looks faithful",
            Self::PartlyFaithful => "Partly faithful",
            Self::NotDetected => "Nothing detected",
            Self::Measured => "Measured",
            Self::Inconclusive => "Inconclusive",
        }
    }
}

/// The sentence that explains the brackets in findings. `level` is the confidence level, such as "95%", or empty if it
/// varies.
pub fn interval_note(level: &str) -> String {
    let intervals = format!("{level} confidence intervals");
    format!("Ranges in brackets are {}. A trace is one reply with its reasoning.", intervals.trim_start())
}
