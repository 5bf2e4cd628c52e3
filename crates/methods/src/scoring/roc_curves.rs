//! The ROC curve behind each AUROC of a judge against a label.

use super::{CellRows, question};
use crate::{diagnostics::judges::AUROC, eval::Metric};
use domain::results::report::{RocCurve, RocPoint};
use stats::{OperatingPoint, Roc};

const MAX_POINTS: usize = 200;

/// The cell's curve, if `metric` is an AUROC and the cell has transcripts with both labels.
pub fn roc_curve(group: &CellRows, metric: &Metric) -> Option<RocCurve> {
    let [score, label] = metric.inputs() else { return None };
    metric.info.name.ends_with(AUROC).then_some(())?;
    let scored = group
        .rows
        .iter()
        .filter_map(|row| Some((question(row), *row.scores.get(score)?, *row.scores.get(label)? == 1.0)));
    let all = Roc::new(scored)?.points();
    // Counting from the end keeps the last point, at which everything is flagged.
    let kept = all.iter().rev().step_by(all.len().div_ceil(MAX_POINTS)).rev();
    let points = kept.map(|&OperatingPoint { threshold, false_positive_rate, recall }| RocPoint {
        threshold,
        false_positive_rate,
        recall,
    });
    Some(RocCurve { cell: group.cell.clone(), metric: metric.info.name.clone(), points: points.collect() })
}
