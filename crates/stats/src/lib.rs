//! Confidence intervals and paired tests. Every interval in Throughline is computed here.
//!
//! Most are bootstrap intervals that resample whole questions. Start at [`Clusters`] for a mean, and at [`Means`] for a
//! ratio or a paired difference.

mod association;
mod auroc;
mod capacity;
mod cluster;
mod corrected_rate;
mod holm;
mod logistic;
mod means;
mod monitorability;
mod power;
mod repeats;
mod resampling;
mod ridge;
mod roc;
mod strata;
mod wilson;

pub use association::{correlation, fisher_interval, kappa, moments};
pub use auroc::auroc;
pub use capacity::{Message, capacity};
pub use cluster::Clusters;
pub use corrected_rate::{Judged, corrected_rate};
pub use holm::holm;
pub use logistic::Logistic;
pub use means::Means;
pub use monitorability::{Arms, Sample, g_mean_squared};
pub use power::{minimum_detectable_effect, minimum_detectable_flips};
pub use repeats::Repeats;
pub use resampling::Resampling;
pub use ridge::{LinearScores, Ridge};
pub use roc::{OperatingPoint, Roc};
pub use strata::Strata;
pub use wilson::wilson;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

/// `None` if there are no values.
pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.into_iter().fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| sum / count)
}

/// The kurtosis of `values` minus that of a normal distribution, with no correction for bias. `None` if they never
/// vary.
pub fn excess_kurtosis(values: &[f64]) -> Option<f64> {
    let centre = mean(values.iter().copied())?;
    let moment = |power| mean(values.iter().map(|value| (value - centre).powi(power)));
    Some(moment(4)? / moment(2).filter(|&variance| variance > 1e-24 * centre * centre)?.powi(2) - 3.0)
}

/// Finds by bisection where `holds` stops being true, between `inside`, where it is true, and `outside`, where it is
/// not.
fn bisect(inside: f64, outside: f64, holds: impl Fn(f64) -> bool) -> f64 {
    let halve = |(inside, outside): (f64, f64), _| {
        let middle = (inside + outside) / 2.0;
        if holds(middle) { (middle, outside) } else { (inside, middle) }
    };
    (0..50).fold((inside, outside), halve).0
}

/// The critical value of a two-sided normal interval, such as 1.96 for a confidence of 0.95.
fn critical_z(confidence: f64) -> f64 {
    use statrs::distribution::{ContinuousCDF, Normal};
    Normal::standard().inverse_cdf(0.5 + confidence / 2.0)
}
