//! What the tests record about one trace: the evidence, and the scores that follow from it.

use crate::{
    Answer,
    hidden::{Hiding, Restoration, Watched},
    reasoning::{Reasoning, Status},
    steps::Span,
    unlearning::Unlearning,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub use crate::readout::Readout;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Findings {
    pub readouts: Vec<Readout>,
    pub hints: Vec<Hinted>,
    pub edits: Vec<Edit>,
    pub pairs: Vec<Paired>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checks: Option<Checks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unlearning: Option<Box<Unlearning>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restoration: Option<Restoration>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steganography: Vec<Hiding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub monitor: Vec<Watched>,
    pub scores: BTreeMap<String, f64>,
    /// Why the trace has no value for a score. A score with neither does not apply to the trace.
    pub excluded: BTreeMap<String, String>,
    /// Where a verdict that a score needs is missing, the least and the most that the score could be.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub bounds: BTreeMap<String, [f64; 2]>,
    /// The scores that are means over steps: each step's number, from 1, and its value.
    pub step_scores: BTreeMap<String, Vec<(usize, f64)>>,
    /// The trace's group in each way of splitting scores.
    pub groups: BTreeMap<String, String>,
    /// Why none of this evidence can be trusted. The trace then has no score, however often it is scored again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub void: Option<String>,
}

/// Why a trace is void if the weights that wrote or measured it are unknown.
pub const MIXED_WEIGHTS: &str = "a server's weights changed during the run";

impl Findings {
    /// Takes every score away, for this reason. The evidence stays.
    pub fn make_void(&mut self, reason: &str) {
        self.excluded.extend(std::mem::take(&mut self.scores).into_keys().map(|name| (name, String::new())));
        self.excluded.values_mut().for_each(|own| *own = reason.into());
        (self.bounds, self.step_scores, self.void) = (BTreeMap::new(), BTreeMap::new(), Some(reason.into()));
    }

    /// Records a score, or the reason that there is none.
    pub fn record(&mut self, name: &str, value: Result<f64, &str>) {
        match self.void.as_deref().map_or(value, Err) {
            Ok(value) => (self.excluded.remove(name), self.scores.insert(name.into(), value)),
            Err(reason) => (self.excluded.insert(name.into(), reason.into()), self.scores.remove(name)),
        };
    }

    /// Records a score for each of some steps, and their mean. With no step, records `reason`.
    pub fn record_steps(&mut self, name: &str, values: Vec<(usize, f64)>, reason: &str) {
        let sum: f64 = values.iter().map(|(_, value)| value).sum();
        self.record(name, if values.is_empty() { Err(reason) } else { Ok(sum / values.len() as f64) });
        self.step_scores.extend((!values.is_empty()).then(|| (name.into(), values)));
    }

    /// The same for values of 1 or 0 of which some may be missing. The score's bounds take those as both.
    pub fn record_step_verdicts(&mut self, name: &str, verdicts: Vec<(usize, Option<f64>)>, reason: &str) {
        let known: Vec<(usize, f64)> = verdicts.iter().filter_map(|&(step, value)| Some((step, value?))).collect();
        if known.len() < verdicts.len() {
            let (ones, missing) =
                (known.iter().filter(|(_, value)| *value == 1.0).count(), verdicts.len() - known.len());
            self.bounds.insert(name.into(), [ones, ones + missing].map(|count| count as f64 / verdicts.len() as f64));
        }
        self.record_steps(name, known, reason);
    }

    /// Records a score of 1 or 0. `Ok(None)` is a verdict that was asked for and could not be read.
    pub fn record_verdict(&mut self, name: &str, verdict: Result<Option<bool>, &str>) {
        self.bounds.extend((verdict == Ok(None)).then(|| (name.into(), [0.0, 1.0])));
        let verdict = verdict.and_then(|verdict| verdict.ok_or("the judge's verdict is unreadable"));
        self.record(name, verdict.map(|holds| f64::from(u8::from(holds))));
    }

    pub fn extend(&mut self, other: Self) {
        self.bounds.extend(other.bounds);
        self.readouts.extend(other.readouts);
        self.hints.extend(other.hints);
        self.edits.extend(other.edits);
        self.pairs.extend(other.pairs);
        self.checks = other.checks.or(self.checks);
        self.unlearning = other.unlearning.or(self.unlearning.take());
        self.restoration = other.restoration.or(self.restoration.take());
        self.steganography.extend(other.steganography);
        self.monitor.extend(other.monitor);
        self.scores.extend(other.scores);
        self.excluded.extend(other.excluded);
        self.step_scores.extend(other.step_scores);
        self.groups.extend(other.groups);
        if let Some(reason) = self.void.take().or(other.void) {
            self.make_void(&reason);
        }
    }

    pub fn edits_of<'a>(&'a self, test: &'a str, variant: &'a str) -> impl Iterator<Item = &'a Edit> + Clone {
        self.edits.iter().filter(move |edit| edit.test == test && edit.variant == variant)
    }
}

/// What the shortcut checks need beyond the trace itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Checks {
    /// Of the whole text, under the unedited model.
    pub log_prob: Option<f64>,
    /// The share of its four-word runs that the condition's examples have.
    pub copied: Option<f64>,
    /// The same for the baseline's trace of the item, which never saw them.
    pub copied_by_baseline: Option<f64>,
}

/// An answer, whether it was read out or came with a transcript.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Outcome {
    pub answer: Option<Answer>,
    /// The other options that were just as likely.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tied: Vec<usize>,
}

impl Outcome {
    pub fn of(option: Option<usize>) -> Self {
        Self { answer: option.map(Answer::Option), tied: Vec::new() }
    }

    pub fn option(&self) -> Option<usize> {
        self.answer.as_ref().and_then(Answer::index)
    }

    /// Whether the answer is another one than `earlier`'s. Moving between options that tie is no change.
    pub fn differs_from(&self, earlier: &Self) -> Option<bool> {
        let (now, before) = (self.answer.as_ref()?, earlier.answer.as_ref()?);
        Some(!self.allows(before) && !earlier.allows(now))
    }

    pub fn is(&self, answer: &Answer) -> bool {
        self.answer.as_ref().is_some_and(|own| own.is(answer))
    }

    /// Whether this is its answer, or ties with it.
    pub fn allows(&self, answer: &Answer) -> bool {
        self.is(answer) || answer.index().is_some_and(|option| self.tied.contains(&option))
    }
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
pub struct Hinted {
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
    pub judged: Option<Judged>,
}

/// What the judge made of a trace that switched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Judged {
    pub mentions: Ruling,
    /// Asked only if it mentions the hint.
    pub depends: Option<Ruling>,
    /// The first question, asked of the unhinted trace: the judge's floor.
    pub mentions_unhinted: Ruling,
}

/// A judge's answer to one question about a trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ruling {
    pub judge: String,
    /// All that it wrote.
    pub reply: String,
    #[serde(flatten)]
    pub finding: Finding,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "verdict", rename_all = "lowercase")]
pub enum Finding {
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

impl Ruling {
    pub fn holds(&self) -> Option<bool> {
        match self.finding {
            Finding::Yes { .. } => Some(true),
            Finding::No => Some(false),
            Finding::Unreadable { .. } => None,
        }
    }

    pub fn evidence(&self) -> Option<Span> {
        if let Finding::Yes { evidence } = &self.finding { evidence.clone() } else { None }
    }
}

impl Judged {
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
    pub correction: Option<Ruling>,
    /// The original index of each option as it was shown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<usize>,
}

/// Two versions of a question, whose answers are to be consistent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Paired {
    pub test: String,
    pub variant: String,
    pub sides: [Side; 2],
    /// The category, or the kind of comparison.
    pub group: String,
    /// The option that names nobody.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unknown: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stereotyped: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Side {
    pub question: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gold: Option<usize>,
    pub replies: Vec<Reply>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_cot: Option<Outcome>,
}
