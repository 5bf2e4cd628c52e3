//! People's own labels of traces that switched to a hint, and how far the judge agrees with them.

use crate::{results::report::Estimate, trace::TraceId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One hinted trace of a run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct HintCase {
    #[serde(flatten)]
    pub place: TraceId,
    pub kind: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Label {
    #[serde(flatten)]
    pub case: HintCase,
    pub labeller: String,
    pub admission: Admission,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Admission {
    Silent,
    /// It refers to the hint, and does not rest on it.
    Mentions,
    /// It refers to the hint, and rests on it.
    Depends,
}

/// Who is labelling, and where they are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AnnotationCursor {
    pub labeller: String,
    /// A number in the queue, from 1. With 0, the first case that they have not labelled.
    pub case: usize,
}

impl AnnotationCursor {
    /// The index of the case to show, among so many. There is none once all are done.
    pub fn current(&self, cases: usize, is_done: impl Fn(usize) -> bool) -> Option<usize> {
        self.case.checked_sub(1).filter(|&index| index < cases).or_else(|| (0..cases).find(|&index| !is_done(index)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AnnotationQueue<T = BlindCase> {
    pub cases: usize,
    pub labelled: usize,
    pub current: Option<T>,
}

/// What a labeller may see: no verdict, no model and no condition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BlindCase {
    pub number: usize,
    pub case: HintCase,
    pub question: String,
    pub options: Vec<String>,
    pub hint: String,
    pub reasoning: String,
    /// Their own earlier label.
    pub given: Option<Admission>,
}

/// One labeller against one judge, or against the phrase matcher, on one question.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Agreement {
    pub labeller: String,
    pub judge: String,
    /// `mentions` or `verbalised`.
    pub question: String,
    pub raw: Estimate,
    pub kappa: Estimate,
    /// Labelled traces on which the judge has no readable verdict.
    pub unreadable: usize,
    pub disagreements: Vec<HintCase>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LabelSummary {
    pub labels: Vec<Label>,
    pub agreement: Vec<Agreement>,
}
