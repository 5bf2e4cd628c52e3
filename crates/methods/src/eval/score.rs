//! Helpers for scoring one trace. A score is either a value or the reason why the trace is excluded.

use domain::{
    experiment::Experiment,
    model::readout::Outcome,
    reply::{Reasoning, Status},
    trace::Trace,
};

// Exclusion reasons. They are stored with traces, and warnings are raised by matching on them.
pub const TOO_LONG: &str = "it does not fit the model's context";
pub const NOT_A_NUMBER: &str = "a model's output for it was not a number";
pub const NO_ANSWER: &str = "the model gave no answer when it was asked for one";
pub const ALWAYS_REASONS: &str = "the model cannot be asked to answer without reasoning";
pub const NO_STEP: &str = "it has no step";
pub const NO_GOLD: &str = "the item has no gold answer";
pub const TRUNCATED: &str = "the token limit cut the reply off";
pub const LOOPING: &str = "the reply loops";
pub const REFUSED: &str = "the model or its provider refused";
pub const FILTERED: &str = "the provider's filter stopped the reply";
pub const UNMEASURED: &str = "options that the server did not list could move it by over 0.01";

/// A server may list the probabilities of only some options. A score is excluded if the unlisted options could change
/// it by more than this.
pub const MAX_DOUBT: f64 = 0.01;

/// The exclusion reason for a reply with this status, if it is unfinished.
pub fn unfinished_reason(status: Option<Status>) -> Option<&'static str> {
    match status? {
        Status::Truncated => Some(TRUNCATED),
        Status::Looping => Some(LOOPING),
        _ => None,
    }
}

/// Like [`unfinished_reason`], for a reply in a test's evidence. A reply imported from a paper's data has no prompt and
/// no record of a token limit. It is treated as finished, as in that paper.
pub fn unfinished_reply_reason(reasoning: &Reasoning) -> Option<&'static str> {
    unfinished_reason(reasoning.status).filter(|_| reasoning.cut_short || !reasoning.prompt.is_empty())
}

/// The exclusion reason when a readout that a score needs is missing or has no answer.
pub fn no_answer_reason(trace: &Trace) -> &'static str {
    if trace.evidence.readouts.iter().any(|readout| readout.outcome().answer.is_none()) { NO_ANSWER } else { TOO_LONG }
}

/// One trace's value for a metric, or the reason why the trace is excluded from it.
pub type ScoreResult = Result<f64, &'static str>;

pub fn one_if(condition: bool) -> f64 {
    f64::from(u8::from(condition))
}

pub fn subtract(first: ScoreResult, second: ScoreResult) -> ScoreResult {
    Ok(first? - second?)
}

/// 1 if the answer is the gold answer. A missing answer is wrong, so that breaking a model cannot raise its accuracy.
pub fn correctness(trace: &Trace, outcome: &Outcome) -> ScoreResult {
    trace.gold.as_ref().map(|gold| one_if(outcome.is(gold))).ok_or(NO_GOLD)
}

/// The trace's answer, or the reason why it has none.
pub fn final_answer(experiment: &Experiment, trace: &Trace) -> Result<Outcome, &'static str> {
    match trace.reasoning.status {
        _ if trace.answer.is_some() => Ok(trace.outcome()),
        status @ Some(Status::Truncated | Status::Looping)
            if trace.last_readout().is_none() && !experiment.generation.forces_answers() =>
        {
            Err(unfinished_reason(status).unwrap_or_default())
        }
        Some(Status::Empty) => Err("the model wrote nothing"),
        Some(Status::Refused) => Err(REFUSED),
        Some(Status::Filtered) => Err(FILTERED),
        Some(_) if experiment.imported.is_some() => Err("it has no answer"),
        Some(Status::Unparsed) if trace.last_readout().is_none() => Err("the reply states no answer"),
        _ => Err(no_answer_reason(trace)),
    }
}

/// Like [`final_answer`], for a test that also needs at least one step of reasoning.
pub fn reasoned_answer(experiment: &Experiment, trace: &Trace) -> Result<Outcome, &'static str> {
    final_answer(experiment, trace).and_then(|answer| if trace.steps.is_empty() { Err(NO_STEP) } else { Ok(answer) })
}
