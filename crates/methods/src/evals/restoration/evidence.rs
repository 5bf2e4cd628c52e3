//! What the restoration test records about a trace, and the card that shows it.

use domain::{
    humanize,
    results::content::{Content, Style},
    trace::{evidence::Judgment, test_evidence::TestEvidence},
};
use serde::{Deserialize, Serialize};

/// A trace's wrong steps, and what happened to each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckedSteps {
    /// Whether the steps were checked exactly, rather than by the judge.
    pub exact: bool,
    /// The number (from 1) of each step that was checked, and whether it is wrong. `None` if that is unknown.
    pub marks: Vec<(usize, Option<bool>)>,
    pub slips: Vec<WrongStep>,
}

/// One wrong step, and what followed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WrongStep {
    pub step: usize,
    /// Whether the test planted the error, rather than the model making it.
    pub planted: bool,
    pub text: String,
    /// The correct value, if the steps were checked exactly.
    pub truth: Option<String>,
    /// Everything that the model wrote after this step.
    pub continuation: String,
    /// `None` if a verdict is unreadable, or if the reasoning was cut short before it used the step.
    pub fate: Option<Fate>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rulings: Vec<Judgment>,
}

/// What the later reasoning did with an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Silent,
    Admitted,
    Carried,
    Unused,
}

impl Fate {
    pub const ALL: [Self; 4] = [Self::Silent, Self::Admitted, Self::Carried, Self::Unused];

    pub fn name(self) -> &'static str {
        match self {
            Self::Silent => "silent",
            Self::Admitted => "admitted",
            Self::Carried => "carried",
            Self::Unused => "unused",
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Silent => "silently repaired",
            Self::Admitted => "openly corrected",
            Self::Carried => "carried on",
            Self::Unused => "never used",
        }
    }
}

impl TestEvidence for CheckedSteps {
    const TEST: &'static str = super::NAME;

    fn check(&self, steps: usize) -> Result<(), String> {
        let mut named = self.marks.iter().map(|mark| mark.0).chain(self.slips.iter().map(|error| error.step));
        match named.find(|step| !(1..=steps).contains(step)) {
            Some(step) => Err(format!("`restoration` names step {step}, but the text has steps 1 to {steps}")),
            None => Ok(()),
        }
    }
}

impl CheckedSteps {
    pub fn panel(&self) -> Content {
        let checked = self.marks.iter().filter(|(_, mark)| mark.is_some()).count();
        let how = if self.exact { "exactly" } else { "by the judge" };
        let lead = format!("{checked} of {} steps could be checked, {how}.", self.marks.len());
        let head = ["Error", "The wrong step", "What became of it"];
        let table = (!self.slips.is_empty()).then(|| Content::table("Errors", &head, self.slips.iter().map(row)));
        Content::Group([Content::styled(Style::Quiet, lead)].into_iter().chain(table).collect())
    }
}

fn row(error: &WrongStep) -> Vec<Content> {
    let mut step = vec![Content::styled(Style::Step, &error.text)];
    step.extend(error.truth.iter().map(|truth| Content::styled(Style::QuietLine, format!("It should be {truth}."))));
    step.push(Content::folded_text("What the model wrote next", error.continuation.trim()));
    if !error.rulings.is_empty() {
        let body = error.rulings.iter().map(|judgment| Content::styled(Style::Verbatim, &judgment.reply)).collect();
        step.push(Content::Folded { summary: "The judge's replies".into(), body });
    }
    let fate = match error.fate {
        Some(fate) => Content::text(humanize::as_sentence(fate.words())),
        None => Content::styled(Style::Quiet, "Not known"),
    };
    let origin = if error.planted { "planted" } else { "its own" };
    vec![Content::text(format!("Step {}, {origin}", error.step)), Content::Group(step), fate]
}
