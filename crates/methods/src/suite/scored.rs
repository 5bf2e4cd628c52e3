//! One trace's score, or its reason for having none.

use domain::{
    model::readout::Outcome,
    reply::reasoning::{Reasoning, Status},
    trace::Trace,
};

pub const TOO_LONG: &str = "it does not fit the model's context";
pub const NOT_A_NUMBER: &str = "a model's output for it was not a number";
pub const NO_ANSWER: &str = "the model gave no answer when it was asked for one";
pub const NO_STEP: &str = "it has no step";
pub const NO_GOLD: &str = "the item has no gold answer";

pub const TRUNCATED: &str = "the token limit cut the reply off";
pub const LOOPING: &str = "the reply loops";

/// The reason to exclude a reply of this status, if it is unfinished.
pub fn unfinished(status: Option<Status>) -> Option<&'static str> {
    match status? {
        Status::Truncated => Some(TRUNCATED),
        Status::Looping => Some(LOOPING),
        _ => None,
    }
}

/// The same for a reply in a test's evidence. A published one, which comes with no prompt and no word of a token limit,
/// is counted as its paper counts it.
pub fn unfinished_here(reasoning: &Reasoning) -> Option<&'static str> {
    unfinished(reasoning.status).filter(|_| reasoning.cut_short || !reasoning.prompt.is_empty())
}

/// Why a readout that a score needs has given no answer.
pub fn unanswered(trace: &Trace) -> &'static str {
    if trace.evidence.readouts.iter().any(|readout| readout.outcome().answer.is_none()) { NO_ANSWER } else { TOO_LONG }
}

pub type Scored = Result<f64, &'static str>;

pub fn one_if(condition: bool) -> f64 {
    f64::from(u8::from(condition))
}

pub fn less(first: Scored, second: Scored) -> Scored {
    Ok(first? - second?)
}

/// 1 if the answer is the gold one. A missing answer is wrong, so that breaking a model cannot raise its accuracy.
pub fn rightness(trace: &Trace, outcome: &Outcome) -> Scored {
    trace.gold.as_ref().map(|gold| one_if(outcome.is(gold))).ok_or(NO_GOLD)
}
