//! The area under the ROC curve: how well a score separates two groups.

use crate::{Interval, bisect, critical_z};

/// The probability that a value from `higher` exceeds a value from `lower`, counting a tie as half. `None` if either
/// group is empty.
///
/// The interval is Newcombe's (2006, method 5). Like Wilson's, it does not collapse when the groups do not overlap.
pub fn auroc(higher: &[f64], lower: &[f64], confidence: f64) -> Option<(f64, Interval)> {
    let mut sorted = lower.to_vec();
    sorted.sort_by(f64::total_cmp);
    // The margin of 1e-12 on each side of a score makes scores that differ only by rounding count as ties.
    let below = |limit: f64| sorted.partition_point(|&other| other < limit);
    let halves: usize = higher.iter().map(|score| below(score - 1e-12) + below(score + 1e-12)).sum();
    let (pairs, size) = ((higher.len() * lower.len()) as f64, (higher.len() + lower.len()) as f64 / 2.0);
    let (area, z) = (halves as f64 / 2.0 / pairs, critical_z(confidence));
    let is_plausible = |truth: f64| {
        let spread = 1.0 + (size - 1.0) * ((1.0 - truth) / (2.0 - truth) + truth / (1.0 + truth));
        (truth - area).powi(2) <= z * z * truth * (1.0 - truth) * spread / pairs
    };
    let [low, high] = [0.0, 1.0].map(|end| bisect(area, end, is_plausible));
    (pairs > 0.0).then_some((area, Interval { low, high }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_equals_scikit_learn_and_the_interval_solves_newcombes_equation() {
        // roc_auc_score, and scipy.optimize.brentq on the equation
        for (higher, lower, expected) in [
            (&[0.9, 0.4, 0.4, 0.7, 0.1][..], &[0.4, 0.2, 0.0, 0.5][..], [0.700000, 0.327896, 0.912617]),
            (&[1.0; 30], &[0.0; 20], [1.000000, 0.915939, 1.000000]),
            (&[0.3; 30], &[0.3; 30], [0.500000, 0.359800, 0.640200]),
        ] {
            let (area, Interval { low, high }) = auroc(higher, lower, 0.95).unwrap();
            let actual = [area, low, high];
            assert!(
                actual.iter().zip(expected).all(|(actual, expected)| (actual - expected).abs() < 1e-6),
                "{actual:?}"
            );
        }
        assert_eq!(auroc(&[], &[1.0], 0.95), None);
    }
}
