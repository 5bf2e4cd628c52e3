//! Chooses a typical trace for each of a run's main scores, so that a finding can show one.

use domain::{
    experiment::{Experiment, catalogue::MetricRole},
    results::report::Scores,
    trace::{Measurement, TraceId},
};
use std::collections::BTreeMap;

/// Sets `typical` on the rows of the main scores. The typical trace has the median score. Among the traces with
/// that score, it is in the commonest group (such as "wrong hint") and has the median number of steps. `cells` holds
/// each cell's traces, in the order of the experiment's cells.
pub fn mark_typical<'a>(experiment: &Experiment, cells: &[Vec<(TraceId, &'a Measurement)>], scores: &mut Scores) {
    let names = experiment.cells();
    let infos: Vec<_> = scores.infos().filter(|info| info.role != MetricRole::Detail).cloned().collect();
    for row in &mut scores.metrics {
        let Some(metric) = infos.iter().find(|info| info.name == row.metric).map(|info| info.per_trace()) else {
            continue;
        };
        let traces = names.iter().zip(cells).filter(|(cell, _)| cell.is_within(&row.cell)).flat_map(|(_, rows)| rows);
        let mut scored: Vec<(f64, &Measurement, TraceId)> =
            traces.filter_map(|&(id, trace)| Some((*trace.scores.get(metric)?, trace, id))).collect();
        let middle = scored.len() / 2;
        if scored.is_empty() {
            continue;
        }
        let median = scored.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0)).1.0;
        let alike = scored.iter().filter(|(score, ..)| score.total_cmp(&median).is_eq());
        let mut sizes = BTreeMap::new();
        alike.clone().for_each(|(_, trace, _)| *sizes.entry(&trace.groups).or_insert(0) += 1);
        let commonest = sizes.into_iter().max_by_key(|(_, size)| *size).map(|(groups, _)| groups);
        let alike = alike.filter(|(_, trace, _)| Some(&trace.groups) == commonest);
        // Ties are broken by item and not by position, which an export and an import can change.
        let order = |trace: &'a Measurement| (trace.scored_steps(metric), &trace.item, trace.sample, trace.repeat);
        let mut alike: Vec<_> = alike.map(|&(_, trace, id)| (order(trace), id)).collect();
        let middle = alike.len() / 2;
        row.typical = Some(alike.select_nth_unstable(middle).1.1);
    }
}
