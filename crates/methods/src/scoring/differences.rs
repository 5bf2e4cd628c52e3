//! Each condition against its baseline, paired on the traces that both have a score for.

use super::{Group, estimate, resampling};
use domain::{
    catalogue::Role,
    experiment::{BASELINE, Experiment},
    report::{Difference, Scores, Verdict},
};
use stats::Clusters;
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
                conditions.clone().map(|condition| paired(experiment, baseline, condition, &info.name)).collect();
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

fn paired(experiment: &Experiment, baseline: &Group, condition: &Group, metric: &str) -> Difference {
    let before: HashMap<_, _> =
        baseline.rows.iter().filter_map(|row| Some(((&row.item, row.sample), row.scores.get(metric)?))).collect();
    let changes: Clusters = (condition.rows.iter())
        .filter_map(|row| Some((&row.item, row.scores.get(metric)? - *before.get(&(&row.item, row.sample))?)))
        .collect();
    let resampling = resampling(experiment, metric);
    let mut estimate = estimate(&changes, changes.bootstrap(resampling));
    if estimate.n == 0 {
        estimate.reason = Some("no item has this score under both conditions".into());
    }
    Difference {
        cell: condition.cell.clone(),
        metric: metric.into(),
        estimate,
        p: changes.sign_flip_p(resampling),
        verdict: Verdict::Undefined,
    }
}
