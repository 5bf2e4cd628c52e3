//! Scans a trace that another run holds: copies what the scanners read, has the judges read it, and scores it.

use crate::{eval::scan::ScanContext, evals::hints, suite};
use domain::{
    Result,
    experiment::Experiment,
    trace::{FINAL_READOUT, Trace, evidence::TraceEvidence, scores::TraceScores},
};

/// A trace without the evidence and the scores of its own run's tests. It keeps its hinted replies if the experiment
/// reads those, but not an earlier judge's verdicts on them.
pub fn for_scanning(experiment: &Experiment, trace: Trace) -> Trace {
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
