//! Correlations between the tests: whether two tests give high scores to the same traces.

use crate::eval::{Metric, TestDescription};
use domain::experiment::catalogue::{MetricInfo, MetricRole::Detail, Scale::Number};

pub const ABOUT: TestDescription = TestDescription {
    name: "correlations",
    title: "Correlations",
    summary: "Whether two tests single out the same traces. They measure different things, so they need not.",
    needs: &[],
    pairing: None,
};

/// One correlation for each pair of `correlated` metrics from different tests. `tests` holds each test's metrics.
pub fn metrics(tests: &[&[Metric]]) -> Vec<Metric> {
    let is_correlated = tests.iter().enumerate().flat_map(|(test, metrics)| {
        metrics.iter().filter(|metric| metric.is_correlated).map(move |metric| (test, &metric.info))
    });
    let is_correlated: Vec<_> = is_correlated.collect();
    let pairs = is_correlated
        .iter()
        .flat_map(|first| is_correlated.iter().filter(|second| first.0 < second.0).map(|second| (first.1, second.1)));
    let metric = |(first, second): (&MetricInfo, &MetricInfo)| {
        between(&first.name, &second.name, &format!("{} with {}", first.full_title(), second.full_title()))
    };
    pairs.map(metric).collect()
}

pub fn between(first: &str, second: &str, title: &str) -> Metric {
    let metric = Metric::new(
        &format!("{first}~{second}"),
        title,
        Number,
        Detail,
        "How far the traces that score high on one score high on the other, from -1 to 1.",
        "Pearson's r, over the traces that have both scores; the interval covers both the bootstrap's and Fisher's",
    );
    Metric { narrowest: |r, questions, confidence| Some(stats::fisher_interval(r, questions, confidence)), ..metric }
        .derived(
            &[first, second],
            |scores| scores[0].zip(scores[1]).map_or([None; 5], |(x, y)| stats::moments(x, y).map(Some)).into(),
            |means| {
                let moments = std::array::from_fn(|index| means[index].unwrap_or_default());
                stats::correlation(moments).ok_or("one of the two scores is the same for every trace that has both")
            },
        )
}
