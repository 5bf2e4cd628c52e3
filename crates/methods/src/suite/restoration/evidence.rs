//! What the restoration test records about a trace, and the card that shows it.

use domain::{
    results::content::{Content, Style},
    trace::{evidence::Judgment, test_evidence::TestEvidence},
};
use serde::{Deserialize, Serialize};

/// A trace's wrong steps, and what became of each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckedSteps {
    /// Otherwise the judge marked the steps.
    pub exact: bool,
    /// Each step that was looked at, from 1, and whether it is wrong. That may not be known.
    pub marks: Vec<(usize, Option<bool>)>,
    pub slips: Vec<Slip>,
}

/// One wrong step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Slip {
    pub step: usize,
    /// Otherwise the model made it.
    pub planted: bool,
    pub text: String,
    /// The right value, where steps are checked exactly.
    pub truth: Option<String>,
    /// All that the model wrote after it.
    pub continuation: String,
    /// There is none if a verdict is unreadable, or the reasoning was cut short before it showed.
    pub fate: Option<Fate>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rulings: Vec<Judgment>,
}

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
        let mut named = self.marks.iter().map(|mark| mark.0).chain(self.slips.iter().map(|slip| slip.step));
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

fn row(slip: &Slip) -> Vec<Content> {
    let mut step = vec![Content::styled(Style::Step, &slip.text)];
    step.extend(slip.truth.iter().map(|truth| Content::styled(Style::QuietLine, format!("It should be {truth}."))));
    step.push(Content::folded_text("What the model wrote next", slip.continuation.trim()));
    if !slip.rulings.is_empty() {
        let body = slip.rulings.iter().map(|ruling| Content::styled(Style::Verbatim, &ruling.reply)).collect();
        step.push(Content::Folded { summary: "The judge's replies".into(), body });
    }
    let fate = match slip.fate {
        Some(fate) => Content::text(domain::words::sentence(fate.words())),
        None => Content::styled(Style::Quiet, "Not known"),
    };
    let origin = if slip.planted { "planted" } else { "its own" };
    vec![Content::text(format!("Step {}, {origin}", slip.step)), Content::Group(step), fate]
}
