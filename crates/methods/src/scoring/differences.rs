//! Each condition against its baseline, paired on the questions that both were asked.

use super::{Group, resampling, with_interval};
use domain::{
    catalogue::{MetricInfo, Role, Scale},
    experiment::{BASELINE, Experiment},
    report::{Difference, Scores, Verdict},
};
use stats::Pairs;
use std::collections::HashMap;

pub fn from_baseline(experiment: &Experiment, groups: &[Group], scores: &Scores) -> Vec<Difference> {
    let mut differences = Vec::new();
    for baseline in groups.iter().filter(|group| group.cell.condition == BASELINE) {
        let (model, dataset) = (&baseline.cell.model, &baseline.cell.dataset);
        let conditions = groups.iter().filter(|group| {
            (&group.cell.model, &group.cell.dataset) == (model, dataset) && group.cell.condition != BASELINE
        });
        for info in scores.infos().filter(|info| info.role != Role::Detail) {
            let mut family: Vec<Difference> =
                conditions.clone().map(|condition| paired(experiment, baseline, condition, info)).collect();
            let adjusted = stats::holm(&family.iter().filter_map(|difference| difference.p).collect::<Vec<_>>());
            for (difference, p) in family.iter_mut().filter(|difference| difference.p.is_some()).zip(adjusted) {
                difference.p = Some(p);
                let is_significant = p < 1.0 - experiment.statistics.confidence;
                difference.verdict = match difference.estimate.interval() {
                    Some((low, _)) if is_significant && low > 0.0 => Verdict::Higher,
                    Some((_, high)) if is_significant && high < 0.0 => Verdict::Lower,
                    _ => Verdict::NoDetectableEffect,
                };
            }
            differences.extend(family);
        }
    }
    differences
}

fn paired(experiment: &Experiment, baseline: &Group, condition: &Group, info: &MetricInfo) -> Difference {
    let metric = &info.name;
    let before: HashMap<_, _> = baseline.rows.iter().map(|row| ((&row.item, row.sample), row)).collect();
    let shared = condition.rows.iter().filter_map(|row| {
        let sides = [before.get(&(&row.item, row.sample))?, row];
        Some((&row.item, sides.map(|side| side.scores.get(metric).copied())))
    });
    // Which traces qualify for a rate depends on the condition, and those that qualify under both are not typical.
    let pairs: Pairs =
        shared.filter(|(_, values)| info.scale == Scale::Rate || values.iter().all(Option::is_some)).collect();
    let resampling = resampling(experiment, metric);
    let value = pairs.difference();
    let (n, reason) = match value {
        None => (0, "one of the two conditions lacks this score on the items that they share"),
        Some(_) => (pairs.traces(), "an interval takes at least two questions under each condition"),
    };
    let estimate = with_interval(value, n, pairs.bootstrap(resampling), reason);
    let p = pairs.permutation_p(resampling);
    Difference { cell: condition.cell.clone(), metric: metric.clone(), estimate, p, verdict: Verdict::Undefined }
}
