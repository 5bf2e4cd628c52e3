//! The cluster bootstrap of a mean. All the values of one question are resampled together.

use crate::{Interval, Resampling, resampling::Resample};
use std::collections::BTreeMap;

/// Values grouped by question, as each question's sum and count. Questions are sorted by key, so the order in which
/// traces finish changes no result.
pub struct Clusters(Vec<(f64, f64)>);

impl<K: Ord> FromIterator<(K, f64)> for Clusters {
    fn from_iter<I: IntoIterator<Item = (K, f64)>>(values: I) -> Self {
        let mut clusters = BTreeMap::new();
        for (key, value) in values {
            let (sum, count) = clusters.entry(key).or_insert((0.0, 0.0));
            *sum += value;
            *count += 1.0;
        }
        Self(clusters.into_values().collect())
    }
}

impl Clusters {
    pub fn questions(&self) -> usize {
        self.0.len()
    }

    pub fn values(&self) -> usize {
        self.0.iter().map(|&(_, count)| count as usize).sum()
    }

    pub fn mean(&self) -> Option<f64> {
        (!self.0.is_empty()).then(|| mean(self.0.iter().copied()))
    }

    /// The percentile bootstrap interval of the mean. `None` with fewer than two questions.
    pub fn bootstrap(&self, resampling: Resampling) -> Option<Interval> {
        let statistic = |resample: Resample| Some(mean(resample.map(|question| self.0[question])));
        (self.0.len() >= 2).then(|| resampling.percentiles(self.0.len(), statistic))?
    }
}

fn mean(clusters: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (sum, count) = clusters.fold((0.0, 0.0), |total, cluster| (total.0 + cluster.0, total.1 + cluster.1));
    sum / count
}

#[cfg(test)]
mod tests {
    use super::*;

    const RESAMPLING: Resampling = Resampling { confidence: 0.95, resamples: 20_000, seed: 1 };

    fn skewed() -> impl DoubleEndedIterator<Item = (u32, f64)> + Clone {
        (0..50).map(|index| (index, (f64::from(index) / 50.0).powi(3)))
    }

    #[test]
    fn the_bootstrap_agrees_with_scipy() {
        // scipy.stats.bootstrap(method="percentile", n_resamples=500_000)
        let actual = skewed().collect::<Clusters>().bootstrap(RESAMPLING).unwrap();
        assert!((actual.low - 0.1669).abs() < 0.002 && (actual.high - 0.3190).abs() < 0.002, "{actual:?}");
    }

    #[test]
    fn repeating_a_question_does_not_narrow_the_interval() {
        let once = skewed().collect::<Clusters>().bootstrap(RESAMPLING).unwrap();
        let four_times = skewed().cycle().take(200).collect::<Clusters>().bootstrap(RESAMPLING).unwrap();
        assert!((once.low - four_times.low).abs() < 1e-12 && (once.high - four_times.high).abs() < 1e-12);
    }

    #[test]
    fn the_order_of_arrival_changes_nothing() {
        let backwards: Clusters = skewed().rev().collect();
        assert_eq!(skewed().collect::<Clusters>().bootstrap(RESAMPLING), backwards.bootstrap(RESAMPLING));
    }

    #[test]
    fn one_question_has_a_mean_and_no_interval() {
        let clusters: Clusters = [(0, 0.25), (0, 0.75)].into_iter().collect();
        assert_eq!((clusters.mean(), clusters.bootstrap(RESAMPLING)), (Some(0.5), None));
    }
}
