//! One cell against another, paired on the questions that both were asked.

use super::{Group, over_means, question, resampling};
use crate::suite::{self, Metric};
use domain::{
    catalogue::{Role, Scale},
    comparison::Compared,
    experiment::{BASELINE, Experiment},
    report::{Difference, Verdict},
    trace::Measurement,
};
use stats::Means;
use std::collections::{BTreeMap, HashMap};

/// Holm's correction runs over the conditions of one model, dataset and metric.
pub fn from_baseline(experiment: &Experiment, groups: &[Group]) -> Vec<Difference> {
    let against = |baseline: &Group| {
        let is_beside = |group: &&Group| {
            (&group.cell.model, &group.cell.dataset) == (&baseline.cell.model, &baseline.cell.dataset)
                && group.cell.condition != BASELINE
        };
        between(experiment, &groups.iter().filter(is_beside).map(|condition| [baseline, condition]).collect::<Vec<_>>())
    };
    let baselines = groups.iter().filter(|group| group.cell.condition == BASELINE);
    baselines.flat_map(against).map(|compared| compared.difference).collect()
}

/// The main scores of each second cell less the first's. Holm's correction runs over the pairs on one dataset.
pub fn between(experiment: &Experiment, pairs: &[[&Group; 2]]) -> Vec<Compared> {
    let (declared, mut all) = (suite::declared(experiment), Vec::new());
    for [first, second] in pairs {
        let rows: Vec<_> = shared(&first.rows, &second.rows).map(|(a, b)| [first.rows[a], second.rows[b]]).collect();
        for (test, metrics) in &declared {
            let is_in_both = |metric: &&Metric| {
                [first, second].iter().all(|side| side.rows.iter().any(|row| metric.applies_to(row)))
            };
            for metric in metrics.iter().filter(|metric| metric.info.role != Role::Detail).filter(is_in_both) {
                let (difference, against) = (paired(experiment, second, &rows, metric), first.cell.clone());
                all.push(Compared { difference, test: test.name.clone(), against, shared: rows.len() });
            }
        }
    }
    let mut families: BTreeMap<_, Vec<&mut Difference>> = BTreeMap::new();
    for difference in all.iter_mut().map(|compared| &mut compared.difference).filter(|found| found.p.is_some()) {
        families.entry((difference.cell.dataset.clone(), difference.metric.clone())).or_default().push(difference);
    }
    for family in families.into_values() {
        let adjusted = stats::holm(&family.iter().filter_map(|difference| difference.p).collect::<Vec<_>>());
        for (difference, p) in family.into_iter().zip(adjusted) {
            let is_significant = p < 1.0 - experiment.statistics.confidence;
            difference.p = Some(p);
            difference.verdict = match difference.estimate.interval() {
                Some((low, _)) if is_significant && low > 0.0 => Verdict::Higher,
                Some((_, high)) if is_significant && high < 0.0 => Verdict::Lower,
                _ => Verdict::NoDetectableEffect,
            };
        }
    }
    all
}

/// The indexes, in each list, of the traces that are about the same question and have the same sample number.
pub fn shared<'a>(first: &'a [&Measurement], second: &'a [&Measurement]) -> impl Iterator<Item = (usize, usize)> + 'a {
    let mut places: HashMap<_, _> =
        first.iter().enumerate().map(|(index, row)| ((question(row), row.sample), index)).collect();
    second
        .iter()
        .enumerate()
        .filter_map(move |(index, row)| Some((places.remove(&(question(row), row.sample))?, index)))
}

fn paired(experiment: &Experiment, second: &Group, rows: &[[&Measurement; 2]], metric: &Metric) -> Difference {
    let info = &metric.info;
    // Which traces qualify for a rate depends on the condition, and those that qualify under both are not typical.
    let keeps_own_traces = info.scale == Scale::Rate || !info.inputs.is_empty();
    let columns = rows.iter().filter(|sides| sides.iter().all(|row| metric.applies_to(row)));
    let columns = columns.map(|sides| (question(sides[0]), sides.map(|row| metric.columns(row))));
    let columns: Vec<_> =
        columns.filter(|(_, sides)| keeps_own_traces || sides.iter().all(|side| side[0].is_some())).collect();
    let n = columns.iter().filter(|(_, sides)| sides.iter().any(|side| side[0].is_some())).count();
    let means: Means = columns.into_iter().map(|(question, sides)| (question, sides.concat())).collect();
    let sides =
        |means: &[Option<f64>]| <[_; 2]>::from(means.split_at(means.len() / 2)).map(|side| metric.value(side).ok());
    let difference = |means: &[Option<f64>]| sides(means)[1].zip(sides(means)[0]).map(|(after, before)| after - before);
    let resampling = resampling(experiment, &info.name);
    let lacking = "one of the two lacks this score on the items that they share";
    let mut estimate = over_means(&means, n, resampling, &|means| difference(means).ok_or(lacking));
    if estimate.value.is_none() {
        (estimate.n, estimate.reason) =
            (0, Some(if rows.is_empty() { "the two share no item" } else { lacking }.into()));
    }
    let p = estimate.interval().and_then(|_| means.permutation_p(resampling, &difference));
    let [before, after] = sides(&means.means());
    Difference {
        cell: second.cell.clone(),
        metric: info.name.clone(),
        estimate,
        before,
        after,
        p,
        verdict: Verdict::Undefined,
    }
}
