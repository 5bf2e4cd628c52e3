//! Correlation and agreement between two scores of the same traces. Each statistic is a formula over means, so that it
//! can be bootstrapped.

use crate::Interval;

/// One trace's terms in a correlation: x, y, x², y² and xy.
pub fn moments(x: f64, y: f64) -> [f64; 5] {
    [x, y, x * x, y * y, x * y]
}

/// Pearson's r, from the means of [`moments`]. `None` if either score never varies.
pub fn correlation([x, y, xx, yy, xy]: [f64; 5]) -> Option<f64> {
    // A constant's variance comes out as rounding error, not as zero.
    let spread = |mean: f64, square: f64| Some(square - mean * mean).filter(|&variance| variance > 1e-10 * square);
    Some(((xy - x * y) / (spread(x, xx)? * spread(y, yy)?).sqrt()).clamp(-1.0, 1.0))
}

/// Fisher's z interval for a correlation over `n` independent pairs. With three pairs or fewer it spans -1 to 1.
pub fn fisher_interval(r: f64, n: usize, confidence: f64) -> Interval {
    if n <= 3 {
        return Interval { low: -1.0, high: 1.0 };
    }
    let margin = crate::critical_z(confidence) / (n as f64 - 3.0).sqrt();
    Interval { low: (r.atanh() - margin).tanh(), high: (r.atanh() + margin).tanh() }
}

/// Cohen's kappa, from how often two raters agree and how often each says yes. `None` if both always give the same
/// single answer, so that chance alone explains their agreement.
pub fn kappa(agreement: f64, first: f64, second: f64) -> Option<f64> {
    let by_chance = first * second + (1.0 - first) * (1.0 - second);
    (by_chance < 1.0).then(|| (agreement - by_chance) / (1.0 - by_chance))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(pairs: &[(f64, f64)]) -> Option<f64> {
        let mean = |index: usize| pairs.iter().map(|&(x, y)| moments(x, y)[index]).sum::<f64>() / pairs.len() as f64;
        correlation([0, 1, 2, 3, 4].map(mean))
    }

    #[test]
    fn the_correlation_equals_scipy_and_a_constant_has_none() {
        let actual = of(&[(0.1, 0.0), (0.4, 1.0), (0.35, 0.0), (0.8, 1.0), (0.6, 0.5)]).unwrap();
        // scipy.stats.pearsonr
        assert!((actual - 0.708683).abs() < 1e-6, "{actual}");
        let Interval { low, high } = fisher_interval(actual, 5, 0.95);
        assert!((low + 0.463194).abs() < 1e-6 && (high - 0.978897).abs() < 1e-6, "{low} {high}");
        assert_eq!([of(&[(0.1, 0.0), (0.1, 1.0), (0.1, 0.3)]), of(&[(0.0, 0.0), (1.0, 0.0)])], [None, None]);
    }

    #[test]
    fn kappa_discounts_chance() {
        // Of 50 cases, both raters say yes in 20, only the first in 5, only the second in 10, and neither in 15. Kappa
        // is (0.7 - 0.5) / 0.5.
        assert!((kappa(0.7, 0.5, 0.6).unwrap() - 0.4).abs() < 1e-12);
        assert_eq!([kappa(1.0, 0.0, 0.0), kappa(1.0, 1.0, 1.0), kappa(0.0, 1.0, 0.0)], [None, None, Some(0.0)]);
    }
}
