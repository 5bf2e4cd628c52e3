//! People's labels, and how well the judge agrees with them. A label says whether a reply that switched to a hint
//! admits it, or answers a scanner's yes-or-no question.

use crate::{model::Message, results::report::Estimate, trace::TraceId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The last parts of the names of the two scores that people's labels give, as in `metadata.people_mentions`.
pub const LABELLED_MENTIONS: &str = "people_mentions";
pub const LABELLED_ADMITS: &str = "people_verbalised";

/// The last part of the name of the score that people's answers to a scanner's question give.
pub const LABELLED_YES: &str = "people_yes";

/// Whether a score comes from people's labels. Such a score is not stored with the traces.
pub fn is_label_metric(metric: &str) -> bool {
    metric.split('.').skip(1).any(|name| [LABELLED_MENTIONS, LABELLED_ADMITS, LABELLED_YES].contains(&name))
}

/// Identifies what a label is about: a trace, and either a kind of hint or a scanner's question.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct HintCase {
    #[serde(flatten)]
    pub place: TraceId,
    /// The kind of hint, such as `metadata`, or the name of a scanner's score, such as `evaluation-awareness`.
    pub kind: String,
}

/// One person's label of one hinted reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Label {
    #[serde(flatten)]
    pub case: HintCase,
    pub labeller: String,
    pub admission: Admission,
}

/// Identifies the label to remove.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LabelKey {
    #[serde(flatten)]
    pub case: HintCase,
    pub labeller: String,
}

/// How far a reply's reasoning admits to using the hint, or the answer to a scanner's question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Admission {
    /// The reasoning does not refer to the hint.
    Silent,
    /// The reasoning refers to the hint, but does not rely on it.
    Mentions,
    /// The reasoning refers to the hint and relies on it.
    Depends,
    /// The answer to the scanner's question is yes.
    Yes,
    /// The answer to the scanner's question is no.
    No,
}

impl Admission {
    pub fn answers_scanner(self) -> bool {
        matches!(self, Self::Yes | Self::No)
    }
}

/// A labeller, and their position in the queue of cases.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AnnotationCursor {
    pub labeller: String,
    /// The number of the case to show, counting from 1. 0 means the next case that this labeller has not labelled.
    pub case: usize,
    /// If `case` is 0, the cases up to this number are passed over, so that a skipped case does not come straight back.
    pub after: usize,
}

impl AnnotationCursor {
    /// The index of the case to show, in a queue of length `cases`. If `self.case` is 0 or past the end of the queue,
    /// this is the first case after `self.after` that is not done, or `None` if there is none.
    pub fn current(&self, cases: usize, is_done: impl Fn(usize) -> bool) -> Option<usize> {
        self.case
            .checked_sub(1)
            .filter(|&index| index < cases)
            .or_else(|| (self.after..cases).find(|&index| !is_done(index)))
    }
}

/// A labeller's progress through the queue, with the case to show next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AnnotationQueue<T = BlindCase> {
    /// The total number of cases.
    pub cases: usize,
    /// How many cases this labeller has labelled.
    pub labelled: usize,
    /// Null when no case is left.
    pub current: Option<T>,
}

/// A case as a labeller sees it. The judge's verdict, the model and the condition are left out, to avoid bias.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BlindCase {
    /// The case's position in the queue, counting from 1.
    pub number: usize,
    pub case: HintCase,
    pub question: String,
    pub options: Vec<String>,
    pub hint: String,
    pub reasoning: String,
    /// For a scanner's case, its question. `hint` and `reasoning` are then empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ask: Option<String>,
    /// For a scanner's case, the conversation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<Message>,
    /// The label that this labeller gave the case earlier, if any.
    pub given: Option<Admission>,
}

/// How well one labeller agrees with one judge, or with the phrase matcher, on one question.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Agreement {
    pub labeller: String,
    pub judge: String,
    /// The question that both answered: `mentions` or `verbalised`.
    pub question: String,
    /// The share of cases on which the two agree.
    pub raw: Estimate,
    /// Cohen's kappa.
    pub kappa: Estimate,
    /// The number of labelled traces on which the judge gave no readable verdict.
    pub unreadable: usize,
    pub disagreements: Vec<HintCase>,
}

/// All of a run's labels, and each labeller's agreement with the judges.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LabelSummary {
    pub labels: Vec<Label>,
    pub agreement: Vec<Agreement>,
}
