//! Handles yes-or-no verdicts that the judge was asked for and did not give. A score's interval must hold whether each
//! missing verdict is yes or no.

use crate::eval::Metric;
use domain::{results::report::Estimate, trace::Measurement};
use std::collections::BTreeMap;

/// Copies of the rows with the missing verdicts filled in: one copy for each way of setting each of the metric's inputs
/// to its lower or upper bound. The first copy has all lower bounds and the last all upper bounds. Empty if no verdict
/// is missing.
///
/// Against a label, the worst case is a judge that is always wrong. So there, its verdicts on the transcripts labelled no,
/// on those labelled yes and on the unlabelled are each set apart.
pub fn extremes(rows: &[&Measurement], metric: &Metric) -> Vec<Vec<Measurement>> {
    let open: Vec<&String> =
        metric.inputs().iter().filter(|input| rows.iter().any(|row| row.bounds.contains_key(*input))).collect();
    let label = metric
        .inputs()
        .get(1)
        .filter(|_| metric.info.name.contains(".vs.") && open.first() == metric.inputs().first().as_ref());
    let bit_of = |row: &Measurement, input: usize| match (label, input) {
        (Some(label), 0) => row.scores.get(label).map_or(2, |&label| usize::from(label == 1.0)),
        (Some(_), _) => input + 2,
        (None, _) => input,
    };
    let bits = open.len() + if label.is_some() { 2 } else { 0 };
    let filled = |way: usize| {
        let fill = |row: &&Measurement| {
            let known = |input: &String| Some((input.clone(), *row.scores.get(input)?));
            let mut scores: BTreeMap<String, f64> = metric.inputs().iter().filter_map(known).collect();
            let bounds = open.iter().enumerate().filter_map(|(index, &input)| {
                Some((input.clone(), row.bounds.get(input)?[way >> bit_of(row, index) & 1]))
            });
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
    if open.is_empty() { Vec::new() } else { (0..1 << bits).map(filled).collect() }
}

/// Widens an estimate's interval to contain that of `other`.
pub fn cover(estimate: &mut Estimate, other: &Estimate) {
    if let Some(((low, high), (other_low, other_high))) = estimate.interval().zip(other.interval()) {
        (estimate.low, estimate.high) = (Some(low.min(other_low)), Some(high.max(other_high)));
    }
}
