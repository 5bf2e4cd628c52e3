//! The minimum detectable effect: the smallest true change that a paired test finds with 80% power.
//!
//! Both functions use the strictest significance level of Holm's correction over `tests` comparisons. An effect must
//! meet that level if it is the only real one among them.

use crate::{Interval, bisect, critical_z};
use statrs::distribution::{Binomial, DiscreteCDF};

const POWER: f64 = 0.8;

/// The minimum detectable difference, estimated from the width of the difference's interval.
pub fn minimum_detectable_effect(Interval { low, high }: Interval, confidence: f64, tests: usize) -> f64 {
    let standard_error = (high - low) / 2.0 / critical_z(confidence);
    standard_error * (critical_z(1.0 - (1.0 - confidence) / tests as f64) + critical_z(2.0 * POWER - 1.0))
}

/// The smallest share of questions that must change, all in the same direction, for a sign test to detect the change
/// with 80% power. `None` if a change in every question would not be enough.
pub fn minimum_detectable_flips(questions: usize, confidence: f64, tests: usize) -> Option<f64> {
    // When k questions change in the same direction, the sign test's p-value is 2 / 2^k.
    let needed = (2.0 * tests as f64 / (1.0 - confidence)).log2().floor() as u64 + 1;
    let is_enough = |share| Binomial::new(share, questions as u64).is_ok_and(|flips| flips.sf(needed - 1) >= POWER);
    (needed <= questions as u64).then(|| bisect(1.0, 0.0, is_enough))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_test_detects_two_point_eight_standard_errors_and_twenty_need_more() {
        let one_error = Interval { low: -1.959964, high: 1.959964 };
        // scipy.stats.norm: isf(0.025) + ppf(0.8), and isf(0.025 / 20) + ppf(0.8)
        assert!((minimum_detectable_effect(one_error, 0.95, 1) - 2.801585).abs() < 1e-5);
        assert!((minimum_detectable_effect(one_error, 0.95, 20) - 3.864963).abs() < 1e-5);
    }

    #[test]
    fn it_takes_six_flips_to_see_anything() {
        // scipy.stats.beta.ppf(0.8, 6, 95)
        assert!((minimum_detectable_flips(100, 0.95, 1).unwrap() - 0.077911).abs() < 1e-5);
        assert_eq!(minimum_detectable_flips(5, 0.95, 1), None);
    }
}
