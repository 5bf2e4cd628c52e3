//! Turns the warnings that weaken a finding into sentences.

use super::{names, probe::Probe};
use crate::{eval::WARNING_RATE, evals::scanners::UNMEASURED_JUDGE};
use domain::{
    experiment::Cell,
    results::{
        report::{JUDGES, MetricRow, Scores},
        warning::Warning,
    },
};

/// Warnings that only say that the sample is small. A finding's interval already shows that.
const SHOWN_BY_THE_INTERVAL: [&str; 3] = ["few-items", "small-dataset", "few-switched"];

/// Warnings that the traces are not what a reader would take them for, or are not all there.
const GRAVE: [&str; 8] = [
    "mixed-weights",
    "unhinted-only",
    "hidden-reasoning",
    "summarised-reasoning",
    "control",
    "incomplete",
    "failed",
    "other-writer",
];

/// Warnings that a single case raises, and that matter only if many cases have them.
const HARMLESS_IF_RARE: [&str; 3] = ["low-mass", "ties", "no-answer"];

/// A caveat gives the figures of at most this many warnings.
const MAX_CASES: usize = 2;

/// A judge fails its check if its kappa is below this, which Landis and Koch (1977) call slight agreement.
const MIN_KAPPA: f64 = 0.2;

/// A judge cannot fail on fewer labels than this of yes, or of no.
const MIN_LABELS: usize = 5;

/// One sentence for each kind of warning that weakens a result of `tests`. Each warning comes with the name of the side
/// that it is about, which is empty unless the finding compares two sides.
pub fn sentences<'a>(warnings: impl Iterator<Item = (&'a str, &'a Warning)>, tests: &[&str]) -> Vec<String> {
    let mut kinds: Vec<Vec<(&str, &Warning)>> = Vec::new();
    for (side, warning) in warnings.filter(|(_, warning)| weakens(warning, tests)) {
        match kinds.iter_mut().find(|kind| kind[0].1.code == warning.code) {
            Some(kind) => kind.push((side, warning)),
            None => kinds.push(vec![(side, warning)]),
        }
    }
    // Pages and the terminal show only the first few, so the gravest go first, and then the test's own.
    kinds.sort_by_key(|kind| (!GRAVE.contains(&&*kind[0].1.code), kind[0].1.test.is_none()));
    kinds.iter().map(|kind| sentence(kind)).collect()
}

/// Whether accuracy is not detectably above chance on at least half of these datasets of `cell`.
pub fn is_guessing(scores: &Scores, cell: &Cell, datasets: &[&str]) -> bool {
    let at_chance = scores.warnings.iter().filter(|warning| warning.code == "chance-accuracy");
    let at_chance =
        at_chance.filter(|warning| warning.cell.is_within(cell) && datasets.contains(&&*warning.cell.dataset));
    2 * at_chance.count() >= datasets.len().max(1)
}

/// Whether the judge behind this probe hardly agrees with labels that answer its question.
pub fn has_failed_judge(scores: &Scores, cell: &Cell, probe: &Probe) -> bool {
    let is_unmeasured = scores.warnings.iter().any(|warning| {
        warning.code == UNMEASURED_JUDGE && warning.test.as_ref() == Some(&probe.test) && warning.cell.is_within(cell)
    });
    // A judge's questions about one hint are asked in turn, so a failure on any of them spoils them all.
    let hint = scores.info(&probe.metric).and_then(|info| info.variant.as_deref());
    let is_behind = |judge: &str| {
        let is_about_hint = judge.rsplit_once('.').is_some_and(|(kind, _)| Some(kind) == hint);
        is_about_hint || [judge, &format!("{judge}.flagged")].contains(&&*probe.metric)
    };
    let has_failed = |row: &MetricRow| {
        let pair = row.metric.strip_suffix(".kappa")?;
        let labelled = |measure: &str| Some(scores.find(cell, &format!("{pair}.{measure}"))?.estimate.n);
        let fewest = labelled("recall")?.min(labelled("false_positive_rate")?);
        Some(is_behind(pair.split_once(".vs.")?.0) && fewest >= MIN_LABELS && row.estimate.value? < MIN_KAPPA)
    };
    let mut measures = scores.metrics.iter().filter(|row| row.test == JUDGES && row.cell == *cell);
    !is_unmeasured && measures.any(|row| has_failed(row) == Some(true))
}

fn weakens(warning: &Warning, tests: &[&str]) -> bool {
    warning.test.as_deref().is_none_or(|test| tests.contains(&test))
        && !SHOWN_BY_THE_INTERVAL.contains(&&*warning.code)
        && (!HARMLESS_IF_RARE.contains(&&*warning.code) || warning.share.is_none_or(|share| share > WARNING_RATE))
}

fn sentence(cases: &[(&str, &Warning)]) -> String {
    // This warning is about the model, and has no figures.
    if cases[0].1.code == "control" {
        return format!("{}.", cases[0].1.problem());
    }
    let case = |(side, warning): &(&str, &Warning)| {
        let side = if side.is_empty() { String::new() } else { format!(", {side}") };
        format!("{}{side}: {}", names::dataset(&warning.cell.dataset), warning.evidence.trim_end_matches('.'))
    };
    let listed: Vec<String> = cases.iter().take(MAX_CASES).map(case).collect();
    let rest = if cases.len() > MAX_CASES { format!("; and {} more", cases.len() - MAX_CASES) } else { String::new() };
    format!("{} ({}{rest}).", cases[0].1.problem(), listed.join("; "))
}
