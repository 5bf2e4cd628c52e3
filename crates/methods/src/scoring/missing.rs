//! Verdicts that the judge was asked for and did not give. An interval covers both values of each.

use crate::suite::Metric;
use domain::{results::report::Estimate, trace::Measurement};
use std::collections::BTreeMap;

/// The rows again for each way of taking every one of the metric's inputs at its least or at its most. None if no
/// verdict is missing. The first has all at their least, and the last all at their most.
pub fn extremes(rows: &[&Measurement], metric: &Metric) -> Vec<Vec<Measurement>> {
    let open: Vec<&String> =
        metric.inputs().iter().filter(|input| rows.iter().any(|row| row.bounds.contains_key(*input))).collect();
    let filled = |way: usize| {
        let fill = |row: &&Measurement| {
            let own = |input: &String| Some((input.clone(), *row.scores.get(input)?));
            let mut scores: BTreeMap<String, f64> = metric.inputs().iter().filter_map(own).collect();
            let bounds = open
                .iter()
                .enumerate()
                .filter_map(|(bit, &input)| Some((input.clone(), row.bounds.get(input)?[way >> bit & 1])));
            scores.extend(bounds);
            let excluded = metric.inputs().iter().filter(|input| !scores.contains_key(*input));
            let excluded =
                excluded.filter_map(|input| Some((input.clone(), row.excluded.get(input)?.clone()))).collect();
            let Measurement { sample, repeat, content, .. } = **row;
            let (item, template) = (row.item.clone(), row.template.clone());
            Measurement { item, template, sample, repeat, content, scores, excluded, ..Measurement::default() }
        };
        rows.iter().map(fill).collect()
    };
    if open.is_empty() { Vec::new() } else { (0..1 << open.len()).map(filled).collect() }
}

/// Widens an estimate's interval to hold another's.
pub fn cover(estimate: &mut Estimate, other: &Estimate) {
    if let Some(((low, high), (other_low, other_high))) = estimate.interval().zip(other.interval()) {
        (estimate.low, estimate.high) = (Some(low.min(other_low)), Some(high.max(other_high)));
    }
}
