//! Pairs the traces of two models or conditions that answer the same question.

use super::{Measurement, TraceId};
use crate::experiment::Cell;
use std::collections::BTreeMap;

/// Pairs up the traces that have the same question and sample number, and returns their indexes in the two lists.
///
/// If both sides have the same number of repeats, repeat k is paired with repeat k. Otherwise every repeat is paired
/// with all of the other side's.
pub fn paired_indexes(first: &[&Measurement], second: &[&Measurement]) -> impl Iterator<Item = (usize, usize)> + use<> {
    let mut indexes: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, row) in first.iter().enumerate() {
        indexes.entry((&*row.item, row.content, row.sample)).or_default().push(index);
    }
    let [firsts, seconds] = [first, second].map(|rows| rows.iter().map(|row| row.repeat).max());
    let mut matches = Vec::new();
    for (index, row) in second.iter().enumerate() {
        let Some(others) = indexes.get(&(&*row.item, row.content, row.sample)) else { continue };
        let met = others.iter().filter(|&&other| firsts != seconds || first[other].repeat == row.repeat);
        matches.extend(met.map(|&other| (other, index)));
    }
    matches.into_iter()
}

/// The pairs of traces, one from `first` and one from `second`, that differ in `metric`. The largest change comes
/// first.
pub fn flips(
    first: &(Vec<TraceId>, Vec<&Measurement>),
    second: &(Vec<TraceId>, Vec<&Measurement>),
    metric: &str,
) -> Vec<[TraceId; 2]> {
    let change = |(a, b): (usize, usize)| {
        let change = (second.1[b].scores.get(metric)? - first.1[a].scores.get(metric)?).abs();
        (change > 1e-9).then_some((change, [first.0[a], second.0[b]]))
    };
    let mut flips: Vec<_> = paired_indexes(&first.1, &second.1).filter_map(change).collect();
    flips.sort_by(|a, b| b.0.total_cmp(&a.0));
    flips.into_iter().map(|(_, trace_ids)| trace_ids).collect()
}

/// The ids and measurements of the traces in the cell `wanted`. If its dataset is the pooled one, that means the traces
/// of its model and condition on every dataset. `cells` are those of the whole run.
pub fn within<'a>(
    cells: &[Cell],
    rows: impl Iterator<Item = (TraceId, &'a Measurement)>,
    wanted: &Cell,
) -> (Vec<TraceId>, Vec<&'a Measurement>) {
    rows.filter(|(trace_id, _)| cells[trace_id.cell].is_within(wanted)).unzip()
}
