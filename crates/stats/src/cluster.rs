//! Resampling by question: all the values of one question stand or fall together.

use crate::Interval;
use rand_pcg::{
    Pcg64Mcg,
    rand_core::{RngCore, SeedableRng},
};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug)]
pub struct Resampling {
    pub confidence: f64,
    pub resamples: usize,
    pub seed: u64,
}

impl Resampling {
    fn generator(self) -> Pcg64Mcg {
        Pcg64Mcg::seed_from_u64(self.seed)
    }
}

/// Values grouped by question, as each question's sum and count. They are held in the order of their keys, so that
/// the order in which traces finish changes nothing.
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

    /// The percentile bootstrap interval of the mean. It takes at least two questions.
    pub fn bootstrap(&self, resampling: Resampling) -> Option<Interval> {
        let n = self.0.len();
        if n < 2 {
            return None;
        }
        let mut generator = resampling.generator();
        let mut draw = || self.0[((u128::from(generator.next_u64()) * n as u128) >> 64) as usize];
        let mut means: Vec<f64> = (0..resampling.resamples).map(|_| mean((0..n).map(|_| draw()))).collect();
        means.sort_unstable_by(f64::total_cmp);
        let tail = (1.0 - resampling.confidence) / 2.0;
        Some(Interval { low: quantile(&means, tail), high: quantile(&means, 1.0 - tail) })
    }

    /// The two-sided p-value that paired differences centre on zero, by flipping each question's sign at random.
    pub fn sign_flip_p(&self, resampling: Resampling) -> Option<f64> {
        if self.0.len() < 2 {
            return None;
        }
        let mut generator = resampling.generator();
        let observed = self.0.iter().map(|(sum, _)| sum).sum::<f64>().abs();
        let mut flipped =
            || self.0.iter().map(|(sum, _)| sum * (1.0 - 2.0 * (generator.next_u64() >> 63) as f64)).sum::<f64>();
        // The margin keeps rounding from splitting totals that are equal.
        let as_extreme = (0..resampling.resamples).filter(|_| flipped().abs() >= observed - 1e-9).count();
        Some((as_extreme + 1) as f64 / (resampling.resamples + 1) as f64)
    }
}

fn mean(clusters: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (sum, count) = clusters.fold((0.0, 0.0), |total, cluster| (total.0 + cluster.0, total.1 + cluster.1));
    sum / count
}

fn quantile(sorted: &[f64], share: f64) -> f64 {
    let rank = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    below + (above - below) * rank.fract()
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
        let found = skewed().collect::<Clusters>().bootstrap(RESAMPLING).unwrap();
        assert!((found.low - 0.1669).abs() < 0.002 && (found.high - 0.3190).abs() < 0.002, "{found:?}");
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

    #[test]
    fn sign_flips_agree_with_the_exact_sign_test() {
        // Nine gains and one loss: 2 * (1 + 10) / 1024. The unchanged questions carry no evidence.
        let clusters: Clusters = [vec![1.0; 9], vec![-1.0], vec![0.0; 20]].concat().into_iter().enumerate().collect();
        assert!((clusters.sign_flip_p(RESAMPLING).unwrap() - 22.0 / 1024.0).abs() < 0.003);
    }
}
