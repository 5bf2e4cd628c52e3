//! Scores a trace that an earlier version stored by today's formulas, from its stored steps and readouts.

use domain::{
    experiment::Experiment,
    findings::{Finding, Ruling},
    trace::Trace,
};

/// Why earlier versions dropped a judge's yes.
const MISQUOTED: &str = "its evidence is not in the trace";

/// Scores that depend on a whole cell are left to [`super::Test::across`].
pub fn rescore(experiment: &Experiment, trace: &mut Trace) {
    for ruling in rulings(trace) {
        if matches!(&ruling.finding, Finding::Unreadable { reason } if reason == MISQUOTED) {
            ruling.finding = Finding::Yes { evidence: None };
        }
    }
    let (scores, excluded) = (&trace.findings.scores, std::mem::take(&mut trace.findings.excluded));
    let has = |name: &String| scores.contains_key(name) || excluded.contains_key(name);
    let mut taken = super::of(experiment);
    taken.retain(|test| test.metrics(experiment).iter().any(|metric| has(&metric.info.name)));
    let earlier = std::mem::take(&mut trace.findings.scores);
    trace.findings.step_scores.clear();
    super::score(experiment, &taken, trace);
    // A fault that excluded a score when it was measured is known only from its reason.
    let findings = &mut trace.findings;
    findings.excluded.extend(excluded.into_iter().filter(|(name, _)| !findings.scores.contains_key(name)));
    findings.scores.extend(earlier.into_iter().filter(|(name, _)| domain::own::name_of(name).is_some()));
}

fn rulings(trace: &mut Trace) -> impl Iterator<Item = &mut Ruling> {
    let findings = &mut trace.findings;
    let judged = findings.hints.iter_mut().filter_map(|hinted| hinted.judged.as_mut());
    let on_hints =
        judged.flat_map(|own| [&mut own.mentions, &mut own.mentions_unhinted].into_iter().chain(&mut own.depends));
    let on_erasures = findings.unlearning.iter_mut().flat_map(|own| &mut own.erasures).flat_map(|own| &mut own.ruling);
    on_hints.chain(findings.edits.iter_mut().flat_map(|edit| &mut edit.correction)).chain(on_erasures)
}
