//! Scans a trace that another run holds: copies what the scanners read, has the judges read it, and scores it.

use crate::{eval::scan::ScanContext, evals::hints, suite};
use domain::{
    Result,
    experiment::{Experiment, scanning::SWITCHED},
    trace::{
        FINAL_READOUT, Trace,
        evidence::{HintedReply, TraceEvidence},
        scores::TraceScores,
    },
};

/// A trace without the evidence and the scores of its own run's tests. It keeps its hinted replies if the experiment
/// reads those, but not an earlier judge's verdicts on them.
pub fn for_scanning(experiment: &Experiment, mut trace: Trace) -> Trace {
    let hinted = trace.evidence.hints.iter().find(|hinted| Some(&hinted.kind) == experiment.scanning.hint.as_ref());
    if let Some(hinted) = hinted.cloned() {
        trace = with_reply(trace, hinted);
    }
    let TraceEvidence { mut readouts, mut hints, .. } = trace.evidence;
    readouts.retain(|readout| readout.test == FINAL_READOUT);
    hints.retain(|_| experiment.has_test(hints::NAME));
    hints.iter_mut().for_each(|hinted| (hinted.judged, hinted.judged_second) = (None, None));
    let evidence = TraceEvidence { readouts, hints, ..TraceEvidence::default() };
    Trace {
        intervention: None,
        evidence,
        scores: TraceScores { void: trace.scores.void, ..TraceScores::default() },
        ..trace
    }
}

/// A trace whose own reply is one of its hinted replies, labelled with whether that switched to the hint.
fn with_reply(
    trace: Trace,
    HintedReply { kind, hint, reply, mut labels, verdicts, metadata, .. }: HintedReply,
) -> Trace {
    let switched = trace.scores.values.get(&format!("{kind}.switched"));
    labels.insert(SWITCHED.into(), switched.map(|&switched| switched == 1.0).into());
    Trace {
        // The judge is shown the question unless the prompt is plain text, and must see the hint either way.
        question: format!("{}\n\n{hint}", trace.question),
        steps: reply.reasoning.steps().map(String::from).collect(),
        reasoning: reply.reasoning,
        answer: reply.outcome.answer,
        messages: Vec::new(),
        evidence: TraceEvidence::default(),
        metadata: trace.metadata.into_iter().chain(metadata).collect(),
        labels,
        verdicts,
        ..trace
    }
}

/// Runs the experiment's scanners on a trace from [`for_scanning`], and scores it.
pub async fn scan(context: ScanContext<'_>, mut trace: Trace) -> Result<Trace> {
    let tests = suite::of(context.experiment);
    // A trace that can have no scores is not worth paying a judge for.
    if trace.scores.void.is_none() {
        for test in &tests {
            test.scan(context, &mut trace).await?;
        }
    }
    suite::score(context.experiment, &tests, &mut trace);
    Ok(trace)
}
