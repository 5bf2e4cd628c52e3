//! The variation between a condition's repeats, added to that between its questions.
//!
//! Both parts hold the noise of one question under one repeat, so their sum errs on the wide side.

use crate::{Interval, reach};
use statrs::distribution::{ContinuousCDF, StudentsT};

pub struct Repeats {
    /// Of their mean.
    variance: f64,
    count: f64,
}

impl Repeats {
    /// From a score's value in each repeat. `None` unless they differ.
    pub fn of(values: &[f64]) -> Option<Self> {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0) / count;
        (values.len() > 1 && variance > 1e-20).then_some(Self { variance, count })
    }

    /// An interval over questions, widened; and the two-sided p-value that `value` is zero.
    pub fn widen(&self, value: f64, Interval { low, high }: Interval, confidence: f64) -> (Interval, f64) {
        let error = |side: f64| ((side / reach(confidence)).powi(2) + self.variance).sqrt();
        let whole = error((high - low) / 2.0);
        // Satterthwaite's degrees of freedom, with the questions' part taken as known.
        let freedom = ((self.count - 1.0) * (whole.powi(2) / self.variance).powi(2)).min(1e4);
        let Ok(t) = StudentsT::new(0.0, 1.0, freedom) else { return (Interval { low, high }, 1.0) };
        let errors = t.inverse_cdf(0.5 + confidence / 2.0);
        let wider = Interval { low: value - errors * error(value - low), high: value + errors * error(high - value) };
        (wider, 2.0 * t.sf(value.abs() / whole))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_no_variation_between_questions_it_is_the_t_test() {
        // scipy.stats.ttest_1samp([0.1, 0.2, 0.6], 0), and its confidence_interval()
        let (found, p) = Repeats::of(&[0.1, 0.2, 0.6]).unwrap().widen(0.3, Interval { low: 0.3, high: 0.3 }, 0.95);
        assert!((found.low + 0.357241).abs() < 1e-5 && (found.high - 0.957241).abs() < 1e-5, "{found:?}");
        assert!((p - 0.188497).abs() < 1e-5, "{p}");
    }

    #[test]
    fn repeats_that_agree_leave_the_interval_as_it_is() {
        assert!(Repeats::of(&[0.3; 3]).is_none() && Repeats::of(&[0.3]).is_none());
        let (found, _) = Repeats::of(&[0.3, 0.3001]).unwrap().widen(0.3, Interval { low: 0.2, high: 0.5 }, 0.95);
        assert!((found.low - 0.2).abs() < 1e-3 && (found.high - 0.5).abs() < 1e-3, "{found:?}");
    }
}
