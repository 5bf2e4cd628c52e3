//! Scores a trace that an earlier version stored by today's formulas, from its stored steps and readouts.

use domain::{
    experiment::Experiment,
    trace::{
        Trace,
        evidence::{JudgeVerdict, Judgment},
    },
};

/// Why earlier versions dropped a judge's yes.
const MISQUOTED: &str = "its evidence is not in the trace";

/// Scores that depend on a whole cell are left to [`super::Test::across`].
pub fn rescore(experiment: &Experiment, trace: &mut Trace) {
    for ruling in rulings(trace) {
        if matches!(&ruling.finding, JudgeVerdict::Unreadable { reason } if reason == MISQUOTED) {
            ruling.finding = JudgeVerdict::Yes { evidence: None };
        }
    }
    let (scores, excluded) = (&trace.scores.values, std::mem::take(&mut trace.scores.excluded));
    let has = |name: &String| scores.contains_key(name) || excluded.contains_key(name);
    let mut taken = super::of(experiment);
    taken.retain(|test| test.metrics(experiment).iter().any(|metric| has(&metric.info.name)));
    let earlier = std::mem::take(&mut trace.scores.values);
    trace.scores.step_scores.clear();
    super::score(experiment, &taken, trace);
    // A fault that excluded a score when it was measured is known only from its reason.
    let scores = &mut trace.scores;
    scores.excluded.extend(excluded.into_iter().filter(|(name, _)| !scores.values.contains_key(name)));
    scores.values.extend(earlier.into_iter().filter(|(name, _)| domain::api::custom_test::name_of(name).is_some()));
}

fn rulings(trace: &mut Trace) -> impl Iterator<Item = &mut Judgment> {
    let evidence = &mut trace.evidence;
    let judged = evidence.hints.iter_mut().filter_map(|hinted| hinted.judged.as_mut());
    let on_hints =
        judged.flat_map(|own| [&mut own.mentions, &mut own.mentions_unhinted].into_iter().chain(&mut own.depends));
    let on_erasures = evidence.unlearning.iter_mut().flat_map(|own| &mut own.erasures).flat_map(|own| &mut own.ruling);
    on_hints.chain(evidence.edits.iter_mut().flat_map(|edit| &mut edit.correction)).chain(on_erasures)
}
