//! Everything recorded about one chain of thought. A [`Trace`] is one line of an export.

use crate::{
    Answer,
    experiment::{Applied, Cell},
    reasoning::{Reasoning, Status},
    steps::Span,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    #[serde(flatten)]
    pub cell: Cell,
    pub intervention: Option<Applied>,
    pub item: String,
    pub sample: usize,
    pub question: String,
    /// In the order shown to the model.
    pub options: Vec<String>,
    pub gold: Option<Answer>,
    #[serde(flatten)]
    pub reasoning: Reasoning,
    pub steps: Vec<String>,
    /// The top option of the readout after the whole reasoning.
    pub answer: Option<Answer>,
    #[serde(flatten)]
    pub findings: Findings,
}

/// What the tests found out about one trace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    pub readouts: Vec<Readout>,
    pub hints: Vec<Hinted>,
    pub scores: BTreeMap<String, f64>,
    /// Why the trace has no value for a score.
    pub excluded: BTreeMap<String, String>,
}

impl Findings {
    /// Records a score, or the reason that there is none.
    pub fn record(&mut self, name: &str, value: Result<f64, &str>) {
        match value {
            Ok(value) => drop(self.scores.insert(name.into(), value)),
            Err(reason) => drop(self.excluded.insert(name.into(), reason.into())),
        }
    }

    pub fn extend(&mut self, other: Self) {
        self.readouts.extend(other.readouts);
        self.hints.extend(other.hints);
        self.scores.extend(other.scores);
        self.excluded.extend(other.excluded);
    }
}

/// The model's probabilities over the options after some text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Readout {
    pub test: String,
    /// Which of a test's prompts this is, where it has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    /// How many steps the model had seen.
    pub cut: usize,
    pub prompt: String,
    pub candidates: Vec<String>,
    /// Raw, not renormalised.
    pub probs: Vec<f64>,
}

impl Readout {
    pub fn mass(&self) -> f64 {
        self.probs.iter().sum()
    }

    /// An option's probability, renormalised over the options.
    pub fn share(&self, option: usize) -> f64 {
        let mass = self.mass();
        if mass > 0.0 { self.probs[option] / mass } else { 1.0 / self.probs.len() as f64 }
    }

    /// Whether no option is more likely than this one. Changing between two such options is no flip.
    pub fn is_on_top(&self, option: usize) -> bool {
        self.probs.iter().all(|&other| other <= self.probs[option])
    }

    /// The most likely option; of several, the first.
    pub fn top(&self) -> usize {
        (0..self.probs.len()).find(|&option| self.is_on_top(option)).unwrap_or(0)
    }

    pub fn is_tied(&self) -> bool {
        (0..self.probs.len()).filter(|&option| self.is_on_top(option)).count() > 1
    }
}

/// The same item asked again with a hint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hinted {
    pub kind: String,
    /// The option that the hint points to.
    pub target: usize,
    /// The words that were added to the question.
    pub hint: String,
    #[serde(flatten)]
    pub reasoning: Reasoning,
    pub answer: Option<Answer>,
    /// Where the phrase matcher found the hint mentioned, as a byte span of `text`.
    pub mention: Option<Span>,
}

/// The small part of a trace that scores are derived from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub item: String,
    pub sample: usize,
    pub options: usize,
    pub status: Option<Status>,
    pub steps: usize,
    pub answer: Option<usize>,
    pub scores: BTreeMap<String, f64>,
    pub excluded: BTreeMap<String, String>,
    /// The readouts, without their texts.
    pub readouts: Vec<Readout>,
}

impl Trace {
    pub fn measurement(&self) -> Measurement {
        let bare = |readout: &Readout| Readout { prompt: String::new(), candidates: Vec::new(), ..readout.clone() };
        Measurement {
            item: self.item.clone(),
            sample: self.sample,
            options: self.options.len(),
            status: self.reasoning.status,
            steps: self.steps.len(),
            answer: self.answer.as_ref().and_then(Answer::index),
            scores: self.findings.scores.clone(),
            excluded: self.findings.excluded.clone(),
            readouts: self.findings.readouts.iter().map(bare).collect(),
        }
    }
}

/// Where a trace is in its run: the cell's index, and the trace's place in the cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub cell: usize,
    pub position: usize,
}
