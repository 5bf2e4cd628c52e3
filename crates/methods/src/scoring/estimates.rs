//! Estimates one metric over a set of traces: its value, its exclusions, and an interval that suits its scale.

use super::{CellRows, cluster, missing_verdicts, question, reasoning_kinds::MainKind};
use crate::eval::{Metric, Values};
use domain::{
    experiment::{
        Experiment,
        catalogue::{MetricInfo, Scale},
    },
    results::report::{self, Estimate},
    seed,
    trace::Measurement,
};
use stats::{Clusters, Interval, Means, Repeats, Resampling};
use std::collections::{BTreeMap, HashSet};

pub const ONE_QUESTION: &str = "an interval takes at least two questions";

/// For a metric on the `Change` scale: if every trace's value is within this distance of the mean, the bootstrap
/// interval collapses and has to be widened.
const MIN_SPREAD: f64 = 0.1;

/// The metric's row for the whole cell, followed by a row for each group that the metric is split into. If the metric
/// reads the reasoning and the traces have several kinds of it, each rarer kind is in a group of its own and no other.
pub fn rows(experiment: &Experiment, group: &CellRows, test: &str, metric: &Metric) -> Vec<report::MetricRow> {
    let mut parts: BTreeMap<Option<&str>, Vec<&Measurement>> = BTreeMap::new();
    let applicable = Vec::from_iter(group.rows.iter().copied().filter(|row| metric.applies_to(row)));
    let main = MainKind::of(&applicable, metric);
    for row in applicable {
        if let Some(kind) = main.other_group(row) {
            parts.entry(Some(kind)).or_default().push(row);
            continue;
        }
        let split = metric.info.split.as_ref().and_then(|key| row.groups.get(key)).map(String::as_str);
        [None].into_iter().chain(split.map(Some)).for_each(|part| parts.entry(part).or_default().push(row));
    }
    let row = |(part, rows): (Option<&str>, Vec<&Measurement>)| {
        let Summary { estimate, count, exclusions } = summarise(experiment, &rows, metric);
        report::MetricRow {
            cell: group.cell.clone(),
            test: test.into(),
            metric: part.map_or(metric.info.name.clone(), |part| format!("{}/{part}", metric.info.name)),
            group: part.map(String::from),
            questions: questions(rows.iter().copied(), &metric.info),
            excluded: rows.len() - estimate.n,
            estimate,
            count,
            exclusions,
            typical: None,
        }
    };
    parts.into_iter().map(row).collect()
}

/// The estimate over all of `rows`, not split into groups. `None` if the metric applies to none of them.
pub fn overall(experiment: &Experiment, rows: &[&Measurement], metric: &Metric) -> Option<Estimate> {
    let mut rows: Vec<&Measurement> = rows.iter().copied().filter(|row| metric.applies_to(row)).collect();
    let main = MainKind::of(&rows, metric);
    rows.retain(|row| !main.sets_apart(row));
    (!rows.is_empty()).then(|| summarise(experiment, &rows, metric).estimate)
}

/// Counts the distinct questions that have this score or one of its inputs.
pub fn questions<'a>(rows: impl Iterator<Item = &'a Measurement>, info: &MetricInfo) -> usize {
    let has_it = |row: &&Measurement| info.inputs.iter().chain([&info.name]).any(|name| row.scores.contains_key(name));
    rows.filter(has_it).map(question).collect::<HashSet<_>>().len()
}

struct Summary {
    estimate: Estimate,
    count: Option<usize>,
    exclusions: BTreeMap<String, usize>,
}

/// Summarises a metric, with an interval that covers any values of the verdicts that the judge failed to give. The
/// metric must apply to every row.
fn summarise(experiment: &Experiment, rows: &[&Measurement], metric: &Metric) -> Summary {
    let mut summary = summarise_known(experiment, rows, metric);
    for filled in missing_verdicts::extremes(rows, metric) {
        missing_verdicts::cover(
            &mut summary.estimate,
            &summarise_known(experiment, &Vec::from_iter(&filled), metric).estimate,
        );
    }
    summary
}

/// Summarises a metric from the scores that are present, ignoring missing verdicts.
fn summarise_known(experiment: &Experiment, rows: &[&Measurement], metric: &Metric) -> Summary {
    let (mut estimate, count) = match metric.info.inputs[..] {
        [] => mean(experiment, rows, metric),
        _ => (unless_certain(derived(experiment, rows, metric)), None),
    };
    if rows.iter().any(|row| row.repeat > 0) {
        let by_repeat = rows.iter().map(|row| (row.repeat, metric.columns(row)));
        cover_repeats(experiment, &mut estimate, by_repeat, &|means| metric.value(means).ok());
        if matches!(metric.info.scale, Scale::Rate | Scale::Unit | Scale::Share) {
            (estimate.low, estimate.high) =
                (estimate.low.map(|low| low.max(0.0)), estimate.high.map(|high| high.min(1.0)));
        }
    }
    let mut exclusions = BTreeMap::new();
    for row in rows.iter().filter(|row| estimate.n < rows.len() && metric.columns(row)[0].is_none()) {
        let reason = metric.inputs().iter().find_map(|input| row.excluded.get(input));
        *exclusions.entry(reason.cloned().unwrap_or_default()).or_default() += 1;
    }
    if estimate.n == 0 {
        let reasons: Vec<String> = exclusions.iter().map(|(reason, count)| format!("{reason} ({count})")).collect();
        estimate.reason = Some(format!("every trace is excluded: {}", reasons.join("; ")));
    }
    Summary { estimate, count, exclusions }
}

/// Widens an interval to cover the variation of `formula` between repeats, and returns the p-value for a true value of
/// zero. Returns `None`, and changes nothing, if there is no interval or no variation between repeats.
pub fn cover_repeats(
    experiment: &Experiment,
    estimate: &mut Estimate,
    rows: impl Iterator<Item = (usize, Vec<Option<f64>>)>,
    formula: &dyn Fn(Values) -> Option<f64>,
) -> Option<f64> {
    let values: Vec<f64> = rows.collect::<Means>().means_by_key().filter_map(|means| formula(&means)).collect();
    let (low, high) = estimate.interval()?;
    let (wider, p) =
        Repeats::of(&values)?.widen(estimate.value?, Interval { low, high }, experiment.statistics.confidence);
    (estimate.low, estimate.high) = (Some(wider.low), Some(wider.high));
    Some(p)
}

/// The mean of the per-trace values, and its numerator if the metric is a rate.
fn mean(experiment: &Experiment, rows: &[&Measurement], Metric { info, .. }: &Metric) -> (Estimate, Option<usize>) {
    let values: Vec<_> = rows.iter().filter_map(|row| Some((cluster(row), *row.scores.get(&info.name)?))).collect();
    let clusters: Clusters = values.iter().copied().collect();
    let count_of = |wanted: f64| values.iter().filter(|&&(_, value)| value == wanted).count();
    let (ones, questions, confidence) = (count_of(1.0), clusters.questions(), experiment.statistics.confidence);
    let centre = clusters.mean().unwrap_or_default();
    let interval = match info.scale {
        // Wilson's interval needs independent trials, so it is used only if each question has one sample.
        Scale::Rate if questions == values.len() => stats::wilson(ones, questions, confidence),
        // A share of one try is such a trial too.
        Scale::Share if questions == values.len() && ones + count_of(0.0) == questions => {
            stats::wilson(ones, questions, confidence)
        }
        // If all values are 0 or all are 1, the bootstrap interval collapses. Use Wilson's, with each question as one
        // trial.
        Scale::Rate | Scale::Share if ones.max(count_of(0.0)) == values.len() => {
            stats::wilson(ones.min(questions), questions, confidence)
        }
        // If almost no question differs from the mean, the bootstrap interval collapses too.
        Scale::Change if values.iter().all(|(_, value)| (value - centre).abs() < MIN_SPREAD) => {
            if_others_differ(centre, -1.0, questions, confidence).map(|Interval { low, high }| {
                let bootstrap = clusters
                    .bootstrap(resampling(experiment, &info.name))
                    .unwrap_or(Interval { low: centre, high: centre });
                Interval { low: low.min(bootstrap.low), high: high.max(bootstrap.high) }
            })
        }
        _ => clusters.bootstrap(resampling(experiment, &info.name)),
    };
    let interval = match (interval, info.scale) {
        // Every question has the same mean.
        (Some(bounds), Scale::Rate | Scale::Share | Scale::Unit) if bounds.high - bounds.low < 1e-9 => {
            if_others_differ(centre, 0.0, questions, confidence)
        }
        (Some(bounds), _) if bounds.high - bounds.low < 1e-9 => {
            return (unless_certain(estimate(&clusters, interval)), None);
        }
        _ => interval,
    };
    (estimate(&clusters, interval), (info.scale == Scale::Rate).then_some(ones))
}

/// An interval for a mean whose `questions` all have the same `value`. Wilson's interval bounds the share of questions
/// that could differ, and each of those could have any value from `lowest` to 1.
pub fn if_others_differ(value: f64, lowest: f64, questions: usize, confidence: f64) -> Option<Interval> {
    let others = stats::wilson(0, questions, confidence)?.high;
    Some(Interval { low: value + others * (lowest - value), high: value + others * (1.0 - value) })
}

/// Removes an interval of zero width. A formula at its bound, such as a normalised rate of 0, has the same value in
/// every resample, but that does not make the value certain.
pub fn unless_certain(estimate: Estimate) -> Estimate {
    match estimate.interval() {
        Some((low, high)) if high - low < 1e-6 => {
            with_interval(estimate.value, estimate.n, None, "every resample gives this value, so there is no interval")
        }
        _ => estimate,
    }
}

fn derived(experiment: &Experiment, rows: &[&Measurement], metric: &Metric) -> Estimate {
    let Some(estimator) = metric.estimator else {
        return derived_from(experiment, rows.iter().map(|row| (cluster(row), metric.columns(row))).collect(), metric);
    };
    let values = |row: &&Measurement| {
        Some((seed::derive(&question(row)), metric.columns(row).into_iter().collect::<Option<_>>()?))
    };
    let mut values: Vec<(u64, Vec<f64>)> = rows.iter().filter_map(values).collect();
    values.sort_by_key(|(question, _)| *question);
    match estimator(&values, resampling(experiment, &metric.info.name)) {
        Ok((value, interval)) => with_interval(Some(value), values.len(), interval, ONE_QUESTION),
        Err(reason) => with_interval(None, values.len(), None, reason),
    }
}

/// Estimates a derived metric. `columns` holds each row's question and its column values.
pub fn derived_from<Q: Ord>(experiment: &Experiment, columns: Vec<(Q, Vec<Option<f64>>)>, metric: &Metric) -> Estimate {
    let n = columns.iter().filter(|(_, columns)| columns[0].is_some()).count();
    let means: Means = columns.into_iter().collect();
    let mut estimate = over_means(&means, n, resampling(experiment, &metric.info.name), &|means| metric.value(means));
    let narrowest = estimate
        .value
        .and_then(|value| (metric.narrowest)(value, means.questions_with(0), experiment.statistics.confidence));
    if let Some(((low, high), narrowest)) = estimate.interval().zip(narrowest) {
        (estimate.low, estimate.high) = (Some(low.min(narrowest.low)), Some(high.max(narrowest.high)));
    }
    estimate
}

/// Evaluates a formula over column means, with a bootstrap interval. If that is impossible, the estimate has a reason.
pub fn over_means(
    means: &Means,
    n: usize,
    resampling: Resampling,
    formula: &dyn Fn(Values) -> Result<f64, &'static str>,
) -> Estimate {
    let whole = means.means();
    match if whole.is_empty() { Err("no trace has this score") } else { formula(&whole) } {
        Err(reason) => with_interval(None, n, None, reason),
        // A mean over one question would be the same in every resample, and so would look certain.
        Ok(value) if (0..whole.len()).any(|column| means.questions_with(column) == 1) => {
            with_interval(Some(value), n, None, ONE_QUESTION)
        }
        Ok(value) => {
            with_interval(Some(value), n, means.bootstrap(resampling, &|means| formula(means).ok()), ONE_QUESTION)
        }
    }
}

/// The mean of `values`, one for each question, with a bootstrap interval.
pub fn mean_of(experiment: &Experiment, values: &[f64]) -> Estimate {
    let clusters: Clusters = values.iter().copied().enumerate().collect();
    unless_certain(estimate(&clusters, clusters.bootstrap(resampling(experiment, "mean"))))
}

pub fn estimate(clusters: &Clusters, interval: Option<Interval>) -> Estimate {
    with_interval(clusters.mean(), clusters.values(), interval, ONE_QUESTION)
}

/// Builds an estimate. `reason` is recorded only if there is no interval.
pub fn with_interval(value: Option<f64>, n: usize, interval: Option<Interval>, reason: &str) -> Estimate {
    let (low, high) = interval.map(|interval| (interval.low, interval.high)).unzip();
    Estimate { value, low, high, n, reason: interval.is_none().then(|| reason.into()) }
}

/// The bootstrap's settings, with a seed that depends on the metric's name.
pub fn resampling(experiment: &Experiment, metric: &str) -> Resampling {
    let statistics = experiment.statistics;
    Resampling {
        confidence: statistics.confidence,
        resamples: statistics.resamples,
        seed: seed::derive(&("resampling", experiment.seed, metric)),
    }
}
