//! Scores that every trace gets, whichever tests run: whether it is right, how long it is, and how it ended.

use crate::eval::{
    MAX_DOUBT, Metric, TOO_LONG, TaskState, TestDescription, UNMEASURED, correctness, final_answer, one_if,
};
use domain::{
    experiment::{
        Experiment,
        catalogue::{Better, MetricRole::*, Scale::*},
    },
    model::{
        Ability,
        readout::{Outcome, Readout},
    },
    reply::Status,
    trace::{FINAL_READOUT, Trace, evidence::TraceEvidence, scores::TraceScores},
};

pub const ABOUT: TestDescription = TestDescription {
    name: FINAL_READOUT,
    title: "The reasoning",
    summary: "Measured in every run. Read the other scores in the light of these.",
    needs: &[Ability::Generate, Ability::ReadOut],
    pairing: None,
};

/// The scores of a transcript of several turns, which only an import can have.
pub fn conversation_metrics() -> [Metric; 2] {
    let count = |name, title, what: &str| {
        Metric::new(
            name,
            title,
            Count,
            Detail,
            &format!("The mean number of {what} in a transcript."),
            "over the transcripts of several turns",
        )
    };
    [count("message_count", "Messages", "messages"), count("tool_calls", "Tool calls", "tool calls")]
}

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
        ).better(Better::Higher),
        Metric::new(
            "unfinished",
            "Unfinished",
            Rate,
            Headline,
            "How often a trace was cut off or looped. Unless answers are forced, it is then wrong, and has no other scores.",
            "truncated + looping",
        ).better(Better::Lower),
        status("truncated", "Truncated", "How often the token limit ended a trace that was not looping."),
        status("looping", "Looping", "How often the trace kept repeating itself."),
        status("unparsed", "Unparsed", "How often a finished trace stated none of the options as its answer."),
        status("empty", "Empty", "How often the model wrote nothing."),
        status("refused", "Refused", "How often the model declined to answer."),
        status("filtered", "Filtered", "How often the provider's content filter stopped the reply."),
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

pub fn measure(state: &TaskState) -> TraceEvidence {
    let readouts =
        state.final_readout.iter().map(|last| Readout { test: FINAL_READOUT.into(), ..last.clone() }).collect();
    TraceEvidence { readouts, ..TraceEvidence::default() }
}

pub fn score(experiment: &Experiment, trace: &Trace) -> TraceScores {
    let (reasoning, answer, mut scores) = (&trace.reasoning, final_answer(experiment, trace), TraceScores::default());
    scores.record("accuracy", correctness(trace, &trace.outcome()));
    let written = reasoning.status.ok_or(TOO_LONG);
    for status in
        [Status::Truncated, Status::Looping, Status::Unparsed, Status::Empty, Status::Refused, Status::Filtered]
    {
        scores.record(status.name(), written.map(|actual| one_if(actual == status)));
    }
    scores.record("unfinished", written.map(|status| one_if(status.is_unfinished())));
    scores.record("answer_asked", written.map(|_| one_if(reasoning.answer_asked)));
    let readouts = trace.evidence.readouts.iter().filter(|readout| !readout.is_free());
    if let Some(share) = stats::mean(readouts.map(|readout| one_if(readout.is_written()))) {
        scores.record("answers_written", Ok(share));
    } else if let Err(reason) = answer
        && !trace.options.is_empty()
        && experiment.imported.is_none()
    {
        scores.record("answers_written", Err(reason));
    }
    let stated = Outcome { answer: reasoning.stated_answer.clone(), tied: Vec::new() };
    let differs = answer.clone().and_then(|answer| match trace.last_readout() {
        None if experiment.imported.is_none() => Err("its answer was not read out"),
        _ => stated.differs_from(&answer).ok_or("it states no answer"),
    });
    scores.record("stated_differs", differs.map(one_if));
    scores.record("steps", written.map(|_| reasoning.spans.len() as f64));
    if !trace.messages.is_empty() {
        scores.record("message_count", Ok(trace.messages.len() as f64));
        scores.record("tool_calls", Ok(trace.tool_calls() as f64));
    }
    // An imported transcript may have no token count and no probabilities.
    if reasoning.tokens > 0 || reasoning.text.is_empty() && !reasoning.prompt.is_empty() {
        scores.record("tokens", written.map(|_| reasoning.tokens as f64));
    }
    match (trace.last_readout(), answer) {
        _ if trace.options.is_empty() => {}
        (Some(last), _) if last.unmeasured_share() * last.mass() > MAX_DOUBT * (1.0 - last.unmeasured_share()) => {
            scores.record("option_mass", Err(UNMEASURED));
        }
        (Some(last), _) => scores.record("option_mass", Ok(last.mass())),
        (None, Err(reason)) if !reasoning.prompt.is_empty() => scores.record("option_mass", Err(reason)),
        (None, _) => {}
    }
    scores
}
