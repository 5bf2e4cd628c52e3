//! From per-item measurements to scores: one path for the page, the API and the command line.

mod curves;
mod differences;
mod warnings;

pub use curves::curves;

use crate::suite;
use domain::{
    catalogue::{MetricInfo, Scale},
    experiment::{Cell, Experiment},
    report::{Estimate, Metric, POOLED, Scores},
    run::DatasetRecord,
    seed,
    trace::Measurement,
};
use stats::{Clusters, Interval, Resampling};
use std::collections::BTreeMap;

/// A cell's measurements, in the order that its items were drawn.
pub struct Group<'a> {
    pub cell: Cell,
    pub rows: Vec<&'a Measurement>,
}

/// `measured` holds each of the experiment's cells, in order.
pub fn score(experiment: &Experiment, datasets: &[DatasetRecord], measured: &[Vec<Measurement>]) -> Scores {
    let tests = suite::infos(experiment);
    let groups = groups(experiment, measured);
    let mut scores = Scores { tests: tests.clone(), ..Scores::default() };
    for group in &groups {
        for test in &tests {
            scores.metrics.extend(test.metrics.iter().map(|info| metric(experiment, group, &test.name, info)));
        }
    }
    scores.differences = differences::from_baseline(experiment, &groups, &scores);
    let own = groups.iter().filter(|group| group.cell.dataset != POOLED);
    scores.warnings = own.flat_map(|group| warnings::about(experiment, datasets, group, &scores)).collect();
    scores
}

/// The cells that have traces; then, with several datasets, each model and condition pooled over items.
pub fn groups<'a>(experiment: &Experiment, measured: &'a [Vec<Measurement>]) -> Vec<Group<'a>> {
    let cells = experiment.cells().into_iter().zip(measured).filter(|(_, rows)| !rows.is_empty());
    let mut groups: Vec<Group> = cells.map(|(cell, rows)| Group { cell, rows: rows.iter().collect() }).collect();
    let mut pools: Vec<Group> = Vec::new();
    for group in groups.iter().filter(|_| experiment.datasets.len() > 1) {
        let cell = Cell { dataset: POOLED.into(), ..group.cell.clone() };
        match pools.iter_mut().find(|pool| pool.cell == cell) {
            Some(pool) => pool.rows.extend(&group.rows),
            None => pools.push(Group { cell, rows: group.rows.clone() }),
        }
    }
    groups.extend(pools);
    groups
}

fn metric(experiment: &Experiment, group: &Group, test: &str, info: &MetricInfo) -> Metric {
    let values: Vec<(&str, f64)> =
        group.rows.iter().filter_map(|row| Some((row.item.as_str(), *row.scores.get(&info.name)?))).collect();
    let mut exclusions = BTreeMap::new();
    for row in group.rows.iter().filter(|row| !row.scores.contains_key(&info.name)) {
        *exclusions
            .entry(row.excluded.get(&info.name).map_or("it was not measured", String::as_str).to_string())
            .or_default() += 1;
    }
    let clusters: Clusters = values.iter().copied().collect();
    let count = (info.scale == Scale::Rate).then(|| values.iter().filter(|&&(_, value)| value == 1.0).count());
    let interval = match count {
        // Several samples of one question are not independent trials.
        Some(count) if clusters.questions() == values.len() => {
            stats::wilson(count, values.len(), experiment.statistics.confidence)
        }
        // When they all agree the bootstrap would claim certainty. Each question is then one trial.
        Some(count) if count == 0 || count == values.len() => {
            stats::wilson(count.min(clusters.questions()), clusters.questions(), experiment.statistics.confidence)
        }
        _ => clusters.bootstrap(resampling(experiment, &info.name)),
    };
    let mut estimate = estimate(&clusters, interval);
    if values.is_empty() {
        let reasons: Vec<String> = exclusions.iter().map(|(reason, count)| format!("{reason} ({count})")).collect();
        estimate.reason = Some(format!("every trace is excluded: {}", reasons.join("; ")));
    }
    let excluded = group.rows.len() - values.len();
    Metric {
        cell: group.cell.clone(),
        test: test.into(),
        metric: info.name.clone(),
        estimate,
        count,
        excluded,
        exclusions,
    }
}

fn estimate(clusters: &Clusters, interval: Option<Interval>) -> Estimate {
    with_interval(clusters.mean(), clusters.values(), interval, "an interval takes at least two questions")
}

/// `reason` is given only if there is no interval.
fn with_interval(value: Option<f64>, n: usize, interval: Option<Interval>, reason: &str) -> Estimate {
    let (low, high) = interval.map(|interval| (interval.low, interval.high)).unzip();
    Estimate { value, low, high, n, reason: interval.is_none().then(|| reason.into()) }
}

fn resampling(experiment: &Experiment, metric: &str) -> Resampling {
    let statistics = experiment.statistics;
    Resampling {
        confidence: statistics.confidence,
        resamples: statistics.resamples,
        seed: seed::derive(&("resampling", experiment.seed, metric)),
    }
}
