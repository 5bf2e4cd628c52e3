//! Checks the `[audit]` table, and what an audit requires of the rest of its experiment.

use super::document::Document;
use domain::{
    Result,
    experiment::{
        Experiment, Statistics,
        audit::{Audit, INTERIM_CONFIDENCE},
    },
};
use methods::{audit, suite};

/// A month.
const MAX_MINUTES: f64 = 43_200.0;

pub fn check(document: &Document, experiment: &Experiment) -> Result<()> {
    let Some(Audit { minutes, tokens, against }) = &experiment.audit else { return Ok(()) };
    let budgets = [minutes.is_some(), tokens.is_some(), against.is_some()].into_iter().filter(|&is_set| is_set).count();
    let levels = [Statistics::default().confidence, INTERIM_CONFIDENCE];
    let is_candidate = |name: &String| audit::candidates().iter().any(|(candidate, _)| candidate == name);
    let tests = suite::of(experiment);
    let rules: [(&[&str], bool, &str); _] = [
        (&["audit"], budgets == 1, "an audit takes exactly one of `minutes`, `tokens` and `against`"),
        (
            &["audit", "minutes"],
            minutes.is_none_or(|it| it > 0.0 && it <= MAX_MINUTES),
            "`minutes` must be above 0, and at most 43200",
        ),
        (&["split"], experiment.split.is_test(), "an audit measures test items; remove `split`"),
        (&["models"], experiment.models.len() == 1, "an audit tests one model; name only that"),
        (&["datasets"], experiment.datasets.len() == 1, "an audit uses one dataset; name only that"),
        (
            &["interventions"],
            experiment.interventions.is_empty(),
            "an audit takes no intervention; remove it, or [audit]",
        ),
        (
            &["generation", "samples"],
            experiment.generation.samples == 1,
            "an audit takes one sample of each item; remove `samples`",
        ),
        (
            &["statistics", "confidence"],
            levels.contains(&experiment.statistics.confidence),
            "an audit sets its own confidence level; remove `confidence`",
        ),
        (
            &["tests"],
            experiment.tests.iter().all(is_candidate) && tests.iter().all(|test| !test.is_scanner()),
            "an audit cannot run `unlearning` or a scanner; remove it",
        ),
        (
            &["tests"],
            tests.first().is_some_and(|first| first.builds_on().is_none())
                && !tests.iter().any(|test| test.needs_more_items(experiment, &[])),
            "an audit starts with its first test and draws its own items; list `hints` before `monitor`, with no `min_switched`",
        ),
    ];
    rules.into_iter().find(|(_, holds, _)| !holds).map_or(Ok(()), |(key, _, problem)| Err(document.error(key, problem)))
}
