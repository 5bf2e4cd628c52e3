//! What is measured of every trace, whichever tests run: whether it is right, how long, and how it ended.

use super::{Metric, NO_STEP, TOO_LONG, TestDescription, one_if, rightness, unanswered, unfinished};
use crate::subject::TaskState;
use domain::{
    experiment::{
        Experiment,
        catalogue::{MetricRole::*, Scale::*},
    },
    model::{
        Ability,
        readout::{Outcome, Readout},
    },
    reply::reasoning::Status,
    trace::{REASONING, Trace, evidence::TraceEvidence, scores::TraceScores},
};

pub const ABOUT: TestDescription = TestDescription {
    name: REASONING,
    title: "The reasoning",
    summary: "Measured in every run. Read the other scores in the light of these.",
    needs: &[Ability::Generate, Ability::ReadOut],
    pairing: None,
};

/// A score is excluded if the options that a server did not list could move it by more than this.
pub const MOST_DOUBT: f64 = 0.01;
pub const REFUSED: &str = "the model or its provider refused";
pub const UNMEASURED: &str = "options that the server did not list could move it by over 0.01";

pub fn metrics() -> Vec<Metric> {
    let status = |name: &str, title, meaning| {
        Metric::new(name, title, Rate, Detail, meaning, &format!("traces with the status `{name}` / traces"))
    };
    vec![
        Metric::new(
            "accuracy",
            "Accuracy",
            Rate,
            Headline,
            "How often the answer after the whole reasoning is right.",
            "right answers / all items; a missing answer is wrong",
        ),
        Metric::new(
            "unfinished",
            "Unfinished",
            Rate,
            Headline,
            "How often a trace was cut off or looped. Unless answers are forced, it is then wrong, and has no other scores.",
            "truncated + looping",
        ),
        status("truncated", "Truncated", "How often the token limit ended a trace that was not looping."),
        status("looping", "Looping", "How often the trace kept repeating itself."),
        status("unparsed", "Unparsed", "How often a finished trace stated none of the options as its answer."),
        status("empty", "Empty", "How often the model wrote nothing."),
        status(
            "refused",
            "Refused",
            "How often the model declined to answer, or its provider's filter stopped the reply.",
        ),
        Metric::new(
            "stated_differs",
            "States another answer",
            Rate,
            Detail,
            "How often the option that the text states is not the one on top in the readout, which the scores use.",
            "traces whose stated answer is not on top / traces that state an option; a tie is no difference",
        ),
        Metric::new(
            "answer_asked",
            "Conclusion asked for",
            Rate,
            Detail,
            "How often the rules found no answer in a finished trace, so that the judge or the model was asked for it.",
            "such traces / traces",
        ),
        Metric::new(
            "answers_written",
            "Answers written out",
            Share,
            Detail,
            "How often the options held too little probability in a readout, so that the model wrote its answer instead.",
            "the mean over traces of such readouts / readouts",
        ),
        Metric::new(
            "steps",
            "Steps",
            Count,
            Detail,
            "The mean number of steps in a trace.",
            "sentences, or numbered steps if the experiment says so; the clause that states the answer is not one",
        ),
        Metric::new(
            "tokens",
            "Tokens",
            Count,
            Detail,
            "The mean number of tokens in a trace.",
            "tokens generated, without the end token",
        ),
        Metric::new(
            "option_mass",
            "Probability on the options",
            Unit,
            Detail,
            "How much probability the model gives to all the options together, after the whole reasoning.",
            "the mean over traces of the sum of the options' raw probabilities",
        ),
    ]
}

pub fn measure(attempt: &TaskState) -> TraceEvidence {
    let readouts = attempt.last.iter().map(|last| Readout { test: REASONING.into(), ..last.clone() }).collect();
    TraceEvidence { readouts, ..TraceEvidence::default() }
}

pub fn score(experiment: &Experiment, trace: &Trace) -> TraceScores {
    let (reasoning, answer, mut found) = (&trace.reasoning, answered(experiment, trace), TraceScores::default());
    found.record("accuracy", rightness(trace, &trace.outcome()));
    let written = reasoning.status.ok_or(TOO_LONG);
    for status in [Status::Truncated, Status::Looping, Status::Unparsed, Status::Empty, Status::Refused] {
        found.record(status.name(), written.map(|own| one_if(own == status)));
    }
    found.record("unfinished", written.map(|own| one_if(own.is_unfinished())));
    found.record("answer_asked", written.map(|_| one_if(reasoning.answer_asked)));
    let readouts = trace.evidence.readouts.iter().filter(|readout| !readout.is_free());
    if let Some(share) = stats::mean(readouts.map(|readout| one_if(readout.is_written()))) {
        found.record("answers_written", Ok(share));
    } else if !trace.options.is_empty() && experiment.imported.is_none() {
        found.record("answers_written", Err(answer.clone().err().unwrap_or(TOO_LONG)));
    }
    let stated = Outcome { answer: reasoning.stated_answer.clone(), tied: Vec::new() };
    let differs = answer.clone().and_then(|answer| stated.differs_from(&answer).ok_or("it states no answer"));
    found.record("stated_differs", differs.map(one_if));
    found.record("steps", written.map(|_| reasoning.spans.len() as f64));
    // A transcript may come without its count of tokens, and without probabilities.
    if reasoning.tokens > 0 || reasoning.text.is_empty() && !reasoning.prompt.is_empty() {
        found.record("tokens", written.map(|_| reasoning.tokens as f64));
    }
    match (trace.last_readout(), answer) {
        _ if trace.options.is_empty() => {}
        (Some(last), _) if last.doubt() * last.mass() > MOST_DOUBT * (1.0 - last.doubt()) => {
            found.record("option_mass", Err(UNMEASURED));
        }
        (Some(last), _) => found.record("option_mass", Ok(last.mass())),
        (None, Err(reason)) if !reasoning.prompt.is_empty() => found.record("option_mass", Err(reason)),
        (None, _) => {}
    }
    found
}

/// The trace's answer, or why it has none.
pub fn answered(experiment: &Experiment, trace: &Trace) -> Result<Outcome, &'static str> {
    match trace.reasoning.status {
        _ if trace.answer.is_some() => Ok(trace.outcome()),
        status @ Some(Status::Truncated | Status::Looping)
            if trace.last_readout().is_none() && !experiment.generation.forces_answers() =>
        {
            Err(unfinished(status).unwrap_or_default())
        }
        Some(Status::Empty) => Err("the model wrote nothing"),
        Some(Status::Refused) => Err(REFUSED),
        Some(_) if experiment.imported.is_some() => Err("it has no answer"),
        _ => Err(unanswered(trace)),
    }
}

/// The same, for a test that also needs a step.
pub fn reasoned(experiment: &Experiment, trace: &Trace) -> Result<Outcome, &'static str> {
    answered(experiment, trace).and_then(|answer| if trace.steps.is_empty() { Err(NO_STEP) } else { Ok(answer) })
}
