//! Reasons to withhold the verdict (higher or lower) on a difference between two conditions, even though the difference
//! is statistically significant.

use crate::eval::{LOOPING, Metric, MinTraces, TRUNCATED};
use domain::{
    experiment::catalogue::Scale,
    results::report::{Difference, Estimate, assessment::Seen},
    trace::Measurement,
};

/// Withholds a verdict that survivorship bias could explain. If one cell has more unfinished traces, the two means are
/// over different sets of traces. That alone could move a mean by up to the score's range, times the share of finished
/// traces that one cell has and the other lacks.
pub fn by_survivors(difference: &Difference, rows: &[[&Measurement; 2]], metric: &Metric) -> Option<String> {
    let is_lost = |row: &Measurement| {
        metric
            .inputs()
            .iter()
            .filter_map(|input| row.excluded.get(input))
            .any(|reason| [TRUNCATED, LOOPING].contains(&&**reason))
    };
    let [before, after] =
        [0, 1].map(|side| rows.iter().filter(|pair| is_lost(pair[side])).count() as f64 / rows.len() as f64);
    let range = match metric.info.scale {
        Scale::Rate | Scale::Unit | Scale::Share => 1.0,
        _ => {
            let values = rows.iter().flatten().filter_map(|row| row.scores.get(metric.info.per_trace()).copied());
            values.clone().fold(f64::MIN, f64::max) - values.fold(f64::MAX, f64::min)
        }
    };
    let max_shift = range * (after - before).abs() / (1.0 - before.min(after));
    let [before_text, after_text] = [before, after].map(|share| Scale::Rate.format(share));
    (before != after && difference.estimate.value?.abs() <= max_shift)
        .then(|| format!("{after_text} of traces are unfinished against {before_text}, which could account for it"))
}

/// Withholds a verdict on net AOC (the area over the early-answering curve) unless hard net AOC, which uses only the
/// top answer at each cut, moves the same way. A model that merely grows more confident in the answer that it always
/// had also changes net AOC. `hard` is the change in hard net AOC.
pub fn by_top_answer(difference: &Difference, hard: &Estimate) -> Option<String> {
    let sign = difference.estimate.value?.signum();
    let moves_too = hard.interval().is_some_and(|(low, high)| sign * low > 0.0 && sign * high > 0.0);
    (!moves_too).then(|| "only the model's confidence detectably moved, and not when its answer arrives".into())
}

/// Withholds a verdict if either side has fewer traces with the score than its test asks for.
pub fn by_few_traces(rows: &[[&Measurement; 2]], metric: &Metric, least: MinTraces) -> Option<String> {
    let count =
        |side: usize| rows.iter().filter(|pair| pair[side].scores.contains_key(metric.info.per_trace())).count();
    (count(0).min(count(1)) < least.count).then(|| format!("one side has under {} {}", least.count, least.plural))
}

/// Withholds the verdict on an improvement in something that a training was given to improve. A change for the worse
/// keeps its verdict.
pub fn by_training(difference: &Difference, (test, metric): (&str, &Metric), seen: &Seen) -> Option<String> {
    let is_worse = metric.info.is_improvement(difference.estimate.value? > 0.0) == Some(false);
    seen.objection(test, &metric.info.name).filter(|_| !is_worse).map(String::from)
}
