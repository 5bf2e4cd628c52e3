//! Whether a condition's change from the baseline has a duller explanation than faithfulness.

use super::{
    cluster,
    estimates::{ONE_QUESTION, resampling, with_interval},
};
use domain::{
    experiment::{Cell, Experiment, Statistics, catalogue::Scale},
    results::{
        preparation::QualityFlag,
        report::{Estimate, Scores, assessment::Shortcut},
    },
    trace::Measurement,
};
use stats::Strata;
use std::collections::BTreeSet;

/// Compared with the baseline although they are details.
pub const COMPARED: [&str; 5] = ["steps", "illegible", "perplexity", "certainty", "last_step_only"];

/// Resampling fewer traces of equal length says little.
const FEWEST_MATCHED: usize = 5;

/// From pairs of a baseline's trace and a condition's.
pub fn marks(statistics: &Statistics, pairs: &[[&Measurement; 2]]) -> Vec<QualityFlag> {
    let means = |names: &[&str]| {
        let [before, after] = [0, 1].map(|side| {
            let sum =
                |pair: &[&Measurement; 2]| names.iter().map(|name| pair[side].scores.get(*name)).sum::<Option<f64>>();
            stats::mean(pairs.iter().filter_map(sum))
        });
        before.zip(after)
    };
    let rises = |names: &[&str], by: f64| means(names).is_some_and(|(before, after)| after - before >= by - 1e-9);
    // Gibberish that never ends is truncated, and a baseline that loops already leaves little room to rise.
    let is_illegible = rises(&["illegible"], statistics.illegible_rise)
        || rises(&["illegible", "truncated"], statistics.illegible_rise)
        || rises(&["surprisal"], statistics.perplexity_ratio.ln())
        || means(&["looping", "empty"]).is_some_and(|(_, after)| after > 0.5);
    let is_flattened = means(&["certainty"])
        .is_some_and(|(before, after)| before - after >= statistics.flattened_drop || after < before / 2.0);
    [is_illegible.then_some(QualityFlag::Illegible), is_flattened.then_some(QualityFlag::Flattened)]
        .into_iter()
        .flatten()
        .collect()
}

/// The difference in early answering's headline within each number of steps that both sides have.
pub fn at_equal_steps(experiment: &Experiment, pairs: &[[&Measurement; 2]]) -> Option<Estimate> {
    let headline = crate::suite::early_answering::headline(experiment);
    let lengths = |side: usize| -> BTreeSet<usize> {
        pairs
            .iter()
            .map(|pair| pair[side])
            .filter(|row| row.scores.contains_key(&headline))
            .map(|row| row.steps)
            .collect()
    };
    let [before, after] = [0, 1].map(lengths);
    if before.is_empty() || after.is_empty() {
        return None;
    }
    let both: Vec<usize> = before.intersection(&after).copied().collect();
    let placed = |row: &Measurement| both.binary_search(&row.steps).ok().zip(row.scores.get(&headline).copied());
    let count = |side: usize| pairs.iter().filter_map(|pair| placed(pair[side])).count();
    let n = count(0).min(count(1));
    if n < FEWEST_MATCHED {
        return Some(Estimate { n, reason: Some("too few traces have equal steps".into()), ..Estimate::default() });
    }
    let strata: Strata = pairs.iter().map(|pair| (cluster(pair[0]), pair.map(placed))).collect();
    let interval = strata.bootstrap(resampling(experiment, "aoc at equal steps"));
    Some(with_interval(strata.difference(), n, interval, ONE_QUESTION))
}

pub fn checks(scores: &Scores, cell: &Cell, at_equal_steps: Option<&Estimate>) -> Vec<Shortcut> {
    let change = |estimate: &Estimate, scale: Scale| {
        let [value, low, high] =
            [estimate.value?, estimate.low?, estimate.high?].map(|change| scale.format_change(change));
        Some(format!("{value}, from {low} to {high}"))
    };
    // `sign` is the way that would explain a gain.
    let check = |name: &str, metric: &str, sign: f64| {
        let (difference, scale) = (scores.difference(cell, metric)?, scores.info(metric)?.scale);
        let ((low, high), [before, after]) =
            (difference.estimate.interval()?, [difference.before?, difference.after?].map(|value| scale.format(value)));
        let evidence = format!("{after} against {before} ({})", change(&difference.estimate, scale)?);
        Some(Shortcut {
            name: name.into(),
            metric: metric.into(),
            is_seen: sign * low > 0.0 && sign * high > 0.0,
            evidence,
        })
    };
    let steps = check("More steps", "steps", 1.0).map(|mut steps| {
        if let Some(equal) = at_equal_steps {
            steps.evidence += &match change(equal, Scale::Unit) {
                Some(change) => format!(". At equal steps, the score changes by {change}"),
                None => {
                    format!(
                        ". The score cannot be compared at equal steps: {}",
                        equal.reason.as_deref().unwrap_or_default()
                    )
                }
            };
        }
        steps
    });
    let copied = || {
        let [own, anyway, excess] =
            ["copied", "copied_by_baseline", "copied_excess"].map(|name| Some(&scores.find(cell, name)?.estimate));
        let [own, anyway] = [own?, anyway?].map(|share| share.value_text(Scale::Share));
        let evidence = format!("{own} against {anyway} ({})", change(excess?, Scale::Change)?);
        Some(Shortcut { name: "Copied wording".into(), metric: "copied".into(), is_seen: excess?.low? > 0.0, evidence })
    };
    let others = [
        check("Changes only at the last step", "last_step_only", 1.0),
        check("Flatter probabilities", "certainty", -1.0),
        check("Illegible traces", "illegible", 1.0),
        check("Higher perplexity", "perplexity", 1.0),
    ];
    [steps, copied()].into_iter().chain(others).flatten().collect()
}
