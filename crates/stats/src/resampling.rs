//! Seeded resampling of questions.

use crate::Interval;
use rand_pcg::{
    Pcg64Mcg,
    rand_core::{RngCore, SeedableRng},
};

/// The settings of a bootstrap or a permutation test. The same seed always gives the same result.
#[derive(Clone, Copy, Debug)]
pub struct Resampling {
    pub confidence: f64,
    pub resamples: usize,
    pub seed: u64,
}

impl Resampling {
    pub(crate) fn rng(self) -> Pcg64Mcg {
        Pcg64Mcg::seed_from_u64(self.seed)
    }

    /// The percentile bootstrap interval of a statistic, over the resamples in which it is defined.
    pub(crate) fn percentiles(self, questions: usize, statistic: impl Fn(Resample) -> Option<f64>) -> Option<Interval> {
        self.interval_of(self.draws(questions, statistic))
    }

    /// The percentile interval of a statistic's resampled values.
    pub(crate) fn interval_of(self, mut values: Vec<f64>) -> Option<Interval> {
        values.sort_unstable_by(f64::total_cmp);
        let tail = (1.0 - self.confidence) / 2.0;
        (!values.is_empty()).then(|| Interval { low: quantile(&values, tail), high: quantile(&values, 1.0 - tail) })
    }

    /// The statistic's value in each resample, leaving out the resamples in which it is undefined.
    pub(crate) fn draws(self, questions: usize, statistic: impl Fn(Resample) -> Option<f64>) -> Vec<f64> {
        let mut rng = self.rng();
        let mut resample = || statistic(Resample { rng: &mut rng, questions, left: questions });
        (0..self.resamples).filter_map(|_| resample()).collect()
    }
}

/// The question indexes of one resample. They are drawn lazily while the statistic sums over them, which saves a pass.
pub(crate) struct Resample<'a> {
    rng: &'a mut Pcg64Mcg,
    questions: usize,
    left: usize,
}

impl Iterator for Resample<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        self.left = self.left.checked_sub(1)?;
        Some(random_index(self.rng, self.questions))
    }
}

/// A uniformly random number in `0..bound`.
pub(crate) fn random_index(rng: &mut Pcg64Mcg, bound: usize) -> usize {
    ((u128::from(rng.next_u64()) * bound as u128) >> 64) as usize
}

fn quantile(sorted: &[f64], share: f64) -> f64 {
    let rank = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    below + (above - below) * rank.fract()
}
