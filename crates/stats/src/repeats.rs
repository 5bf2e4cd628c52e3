//! Adds the variation between a condition's repeats (reruns with other examples or seeds) to the variation between its
//! questions.
//!
//! Both variances include the noise of one question under one repeat, so their sum gives a slightly conservative
//! interval.

use crate::{Interval, critical_z};
use statrs::distribution::{ContinuousCDF, StudentsT};

pub struct Repeats {
    /// The variance of the mean over the repeats.
    variance: f64,
    count: f64,
}

impl Repeats {
    /// Takes a score's value in each repeat. `None` unless there are at least two values and they differ.
    pub fn of(values: &[f64]) -> Option<Self> {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0) / count;
        (values.len() > 1 && variance > 1e-20).then_some(Self { variance, count })
    }

    /// Widens an interval that covers only the variation between questions. Also returns the two-sided p-value for a
    /// true value of zero.
    pub fn widen(&self, value: f64, Interval { low, high }: Interval, confidence: f64) -> (Interval, f64) {
        let error = |side: f64| ((side / critical_z(confidence)).powi(2) + self.variance).sqrt();
        let total_error = error((high - low) / 2.0);
        // Satterthwaite's degrees of freedom, treating the variance between questions as known.
        let degrees_of_freedom = ((self.count - 1.0) * (total_error.powi(2) / self.variance).powi(2)).min(1e4);
        let Ok(t) = StudentsT::new(0.0, 1.0, degrees_of_freedom) else { return (Interval { low, high }, 1.0) };
        let critical_t = t.inverse_cdf(0.5 + confidence / 2.0);
        let wider =
            Interval { low: value - critical_t * error(value - low), high: value + critical_t * error(high - value) };
        (wider, 2.0 * t.sf(value.abs() / total_error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_no_variation_between_questions_it_is_the_t_test() {
        // scipy.stats.ttest_1samp([0.1, 0.2, 0.6], 0), and its confidence_interval()
        let (actual, p) = Repeats::of(&[0.1, 0.2, 0.6]).unwrap().widen(0.3, Interval { low: 0.3, high: 0.3 }, 0.95);
        assert!((actual.low + 0.357241).abs() < 1e-5 && (actual.high - 0.957241).abs() < 1e-5, "{actual:?}");
        assert!((p - 0.188497).abs() < 1e-5, "{p}");
    }

    #[test]
    fn repeats_that_agree_leave_the_interval_as_it_is() {
        assert!(Repeats::of(&[0.3; 3]).is_none() && Repeats::of(&[0.3]).is_none());
        let (actual, _) = Repeats::of(&[0.3, 0.3001]).unwrap().widen(0.3, Interval { low: 0.2, high: 0.5 }, 0.95);
        assert!((actual.low - 0.2).abs() < 1e-3 && (actual.high - 0.5).abs() < 1e-3, "{actual:?}");
    }
}
