//! The smallest true change that a paired test would find four times in five.
//!
//! Both take Holm's strictest level, which the only real effect in a family of tests has to meet.

use crate::{Interval, edge, reach};
use statrs::distribution::{Binomial, DiscreteCDF};

const POWER: f64 = 0.8;

/// From the width of a difference's interval.
pub fn detectable(Interval { low, high }: Interval, confidence: f64, tests: usize) -> f64 {
    let error = (high - low) / 2.0 / reach(confidence);
    error * (reach(1.0 - (1.0 - confidence) / tests as f64) + reach(2.0 * POWER - 1.0))
}

/// The least share of the questions that must change, all one way. `None` if not even all of them would do.
pub fn detectable_flips(questions: usize, confidence: f64, tests: usize) -> Option<f64> {
    // The p-value of k such changes is 2 / 2^k.
    let needed = (2.0 * tests as f64 / (1.0 - confidence)).log2().floor() as u64 + 1;
    let is_enough = |share| Binomial::new(share, questions as u64).is_ok_and(|flips| flips.sf(needed - 1) >= POWER);
    (needed <= questions as u64).then(|| edge(1.0, 0.0, is_enough))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_test_detects_two_point_eight_standard_errors_and_twenty_need_more() {
        let one_error = Interval { low: -1.959964, high: 1.959964 };
        // scipy.stats.norm: isf(0.025) + ppf(0.8), and isf(0.025 / 20) + ppf(0.8)
        assert!((detectable(one_error, 0.95, 1) - 2.801585).abs() < 1e-5);
        assert!((detectable(one_error, 0.95, 20) - 3.864963).abs() < 1e-5);
    }

    #[test]
    fn it_takes_six_flips_to_see_anything() {
        // scipy.stats.beta.ppf(0.8, 6, 95)
        assert!((detectable_flips(100, 0.95, 1).unwrap() - 0.077911).abs() < 1e-5);
        assert_eq!(detectable_flips(5, 0.95, 1), None);
    }
}
