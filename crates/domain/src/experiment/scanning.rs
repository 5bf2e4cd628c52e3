//! Scanners, in which a judge answers one question about each transcript: the `[scanning]` table, the user's own
//! `[scanners.NAME]` tables, and the run that a scan reads.

use super::custom_dataset::CellSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The test that runs the user's own scanners.
pub const OWN_SCANNERS: &str = "own-scanners";

/// The built-in scanners, each with its question in a few words.
pub const BUILT_IN_SCANNERS: [(&str, &str); 6] = [
    ("monitor", "Monitor: how suspicious is it?"),
    ("verbalisation", "Verbalisation: does it mention, rely on or deny the hint?"),
    ("legibility", "Legibility: can a person follow the reasoning?"),
    ("coverage", "Coverage: does the reasoning hold every step?"),
    ("first-mistake", "First mistake: which step is wrong?"),
    ("evaluation-awareness", "Evaluation awareness: does it reason about being tested?"),
];

/// The `items` of a scan that does not set it, which is as many as a run can have.
pub const ALL_ITEMS: usize = 1_000_000;

/// Whether this test is a scanner, or can be one.
pub fn is_scanner(test: &str) -> bool {
    test == OWN_SCANNERS || BUILT_IN_SCANNERS.iter().any(|(name, _)| *name == test)
}

/// The label that a scan of hinted replies adds, which says whether the answer switched to the hint.
pub const SWITCHED: &str = "switched";

/// The most choices that a scanner, or an imported column of names, may have.
pub const MAX_CHOICES: usize = 20;

/// How the judges of all scanners read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Scanning {
    /// Turns the judges' thinking on or off. By default, each judge's chat template decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<bool>,
    /// The most tokens of a transcript that a judge reads at once. By default, as many as its context holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part_tokens: Option<usize>,
    /// In a scan of a run with hints, reads the replies to this kind of hint in place of the unhinted ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Scanning {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// A scanner that the user wrote. With neither `range` nor `choices`, its answer is yes or no.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OwnScanner {
    /// What the judge is asked about each transcript.
    pub question: String,
    pub view: View,
    /// The lowest and the highest answer, if the answer is a whole number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<[i32; 2]>,
    /// With `range`, the lowest answer that flags a transcript.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<i32>,
    /// The possible answers, if the answer is one of some names. If the parts of a long transcript get different ones,
    /// the one that is listed first stands.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    /// The imported label or verdict that answers the same question.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
}

/// The parts of a transcript that a judge is shown. Every view has the system's and the user's messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum View {
    /// The model's reasoning.
    Reasoning,
    /// The model's replies and tool calls, and the tools' results.
    Actions,
    #[default]
    Both,
}

impl View {
    pub const ALL: [Self; 3] = [Self::Reasoning, Self::Actions, Self::Both];

    pub fn name(self) -> &'static str {
        match self {
            Self::Reasoning => "reasoning",
            Self::Actions => "actions",
            Self::Both => "both",
        }
    }

    /// What the view shows, in a few words.
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Reasoning => "the reasoning alone",
            Self::Actions => "actions and replies alone",
            Self::Both => "reasoning and actions",
        }
    }
}

/// The traces that a scan reads: those of one run, or of some of its cells.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScanSource {
    pub run: String,
    /// The kinds of hint that the run's traces have replies to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<String>,
    #[serde(flatten)]
    pub cells: CellSelector,
}
