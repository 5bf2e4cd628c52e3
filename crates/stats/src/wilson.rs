//! Wilson's interval for a proportion.

use crate::Interval;

/// Wilson's score interval for `count` successes in `n` independent trials.
pub fn wilson(count: usize, n: usize, confidence: f64) -> Option<Interval> {
    if n == 0 {
        return None;
    }
    let z = crate::critical_z(confidence);
    let (rate, trials) = (count as f64 / n as f64, n as f64);
    let shrink = 1.0 + z * z / trials;
    let centre = (rate + z * z / (2.0 * trials)) / shrink;
    let margin = z * (rate * (1.0 - rate) / trials + z * z / (4.0 * trials * trials)).sqrt() / shrink;
    // With no successes the lower end is exactly 0, and with no failures the upper end is exactly 1. Rounding could
    // otherwise put the rate outside its own interval.
    Some(Interval {
        low: if count == 0 { 0.0 } else { centre - margin },
        high: if count == n { 1.0 } else { centre + margin },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_equals_statsmodels() {
        // proportion_confint(count, n, alpha, method="wilson")
        for (count, n, confidence, low, high) in [
            (15, 20, 0.95, 0.531299, 0.888138),
            (0, 10, 0.95, 0.000000, 0.277533),
            (10, 10, 0.95, 0.722467, 1.000000),
            (27, 100, 0.9, 0.203748, 0.348370),
        ] {
            let actual = wilson(count, n, confidence).unwrap();
            assert!((actual.low - low).abs() < 1e-6 && (actual.high - high).abs() < 1e-6, "{count}/{n}: {actual:?}");
        }
    }

    #[test]
    fn no_trials_give_no_interval() {
        assert_eq!(wilson(0, 0, 0.95), None);
    }
}
