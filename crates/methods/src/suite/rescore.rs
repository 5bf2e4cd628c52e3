//! Rescores a stored trace with the current formulas, from its stored steps and readouts.

use domain::{
    api::custom_test,
    experiment::Experiment,
    trace::{
        Trace,
        evidence::{JudgeVerdict, Judgment},
    },
};

/// The reason that earlier versions stored when they discarded a judge's yes for a bad quotation.
const MISQUOTED: &str = "its evidence is not in the trace";

/// Recomputes a trace's scores. Scores that depend on all the traces of a cell (one model, dataset and condition) are
/// left to the caller.
pub fn rescore(experiment: &Experiment, trace: &mut Trace) {
    for judgment in judgments(trace) {
        if matches!(&judgment.finding, JudgeVerdict::Unreadable { reason } if reason == MISQUOTED) {
            judgment.finding = JudgeVerdict::Yes { evidence: None };
        }
    }
    let (scores, excluded) = (&trace.scores.values, std::mem::take(&mut trace.scores.excluded));
    let has = |name: &String| scores.contains_key(name) || excluded.contains_key(name);
    let mut taken = super::of(experiment);
    taken.retain(|test| test.metrics(experiment).iter().any(|metric| has(&metric.info.name)));
    let earlier = std::mem::take(&mut trace.scores.values);
    trace.scores.step_scores.clear();
    trace.scores.maps.clear();
    super::score(experiment, &taken, trace);
    // Keep the old exclusions: a fault during measurement is recorded nowhere but in its exclusion reason.
    let scores = &mut trace.scores;
    scores.excluded.extend(excluded.into_iter().filter(|(name, _)| !scores.values.contains_key(name)));
    scores.values.extend(earlier.into_iter().filter(|(name, _)| custom_test::custom_metric_name(name).is_some()));
}

fn judgments(trace: &mut Trace) -> impl Iterator<Item = &mut Judgment> {
    let evidence = &mut trace.evidence;
    let judged = evidence.hints.iter_mut().filter_map(|hinted| hinted.judged.as_mut());
    let on_hints = judged.flat_map(|judgments| {
        [&mut judgments.mentions].into_iter().chain(&mut judgments.mentions_unhinted).chain(&mut judgments.depends)
    });
    let on_erasures = evidence
        .unlearning
        .iter_mut()
        .flat_map(|unlearning| &mut unlearning.erasures)
        .flat_map(|erasure| &mut erasure.ruling);
    on_hints.chain(evidence.edits.iter_mut().flat_map(|edit| &mut edit.correction)).chain(on_erasures)
}
