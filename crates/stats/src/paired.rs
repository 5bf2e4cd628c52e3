//! The difference between two conditions' means, on questions that both were asked.

use crate::{Interval, Resampling};
use rand_pcg::rand_core::RngCore;
use std::collections::BTreeMap;

/// For each question, the sum and the count of its values before and after. Either side may lack a value, as when a
/// rate is over the traces that qualify for it. Each mean is then recomputed over what its side has.
pub struct Pairs {
    questions: Vec<Sides>,
    traces: usize,
}

type Sides = [(f64, f64); 2];

impl<K: Ord> FromIterator<(K, [Option<f64>; 2])> for Pairs {
    fn from_iter<I: IntoIterator<Item = (K, [Option<f64>; 2])>>(pairs: I) -> Self {
        let (mut questions, mut traces) = (BTreeMap::<K, Sides>::new(), 0);
        for (key, values) in pairs.into_iter().filter(|(_, values)| values.iter().any(Option::is_some)) {
            let sides = questions.entry(key).or_default();
            *sides = add(*sides, values.map(|value| value.map_or((0.0, 0.0), |value| (value, 1.0))));
            traces += 1;
        }
        Self { questions: questions.into_values().collect(), traces }
    }
}

impl Pairs {
    /// The pairs with a value on either side.
    pub fn traces(&self) -> usize {
        self.traces
    }

    /// The mean after, less the mean before.
    pub fn difference(&self) -> Option<f64> {
        difference(self.questions.iter().copied())
    }

    /// The percentile bootstrap interval. It takes at least two questions on each side.
    pub fn bootstrap(&self, resampling: Resampling) -> Option<Interval> {
        self.has_two_on_each_side()
            .then(|| resampling.percentiles(&self.questions, |drawn| difference(drawn.iter().copied())))?
    }

    /// The two-sided p-value that the conditions are alike, by swapping each question's sides at random. Where both
    /// sides have every value, that is the sign-flip test.
    pub fn permutation_p(&self, resampling: Resampling) -> Option<f64> {
        let observed = self.difference().filter(|_| self.has_two_on_each_side())?.abs();
        let mut generator = resampling.generator();
        let mut swap = |&[a, b]: &Sides| if generator.next_u64() >> 63 == 1 { [b, a] } else { [a, b] };
        let swapped: Vec<f64> =
            (0..resampling.resamples).filter_map(|_| difference(self.questions.iter().map(&mut swap))).collect();
        // The margin keeps rounding from splitting differences that are equal.
        let as_extreme = swapped.iter().filter(|difference| difference.abs() >= observed - 1e-12).count();
        Some((as_extreme + 1) as f64 / (swapped.len() + 1) as f64)
    }

    fn has_two_on_each_side(&self) -> bool {
        [0, 1].iter().all(|&side| self.questions.iter().filter(|sides| sides[side].1 > 0.0).count() >= 2)
    }
}

fn add(a: Sides, b: Sides) -> Sides {
    [0, 1].map(|side| (a[side].0 + b[side].0, a[side].1 + b[side].1))
}

fn difference(questions: impl Iterator<Item = Sides>) -> Option<f64> {
    let [before, after] = questions.fold(Sides::default(), add).map(|(sum, count)| (count > 0.0).then(|| sum / count));
    Some(after? - before?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RESAMPLING: Resampling = Resampling { confidence: 0.95, resamples: 20_000, seed: 1 };

    fn pairs(groups: &[(usize, [Option<f64>; 2])]) -> Pairs {
        groups.iter().flat_map(|&(count, values)| vec![values; count]).enumerate().collect()
    }

    #[test]
    fn swaps_agree_with_the_exact_sign_test() {
        // Nine gains and one loss: 2 * (1 + 10) / 1024. The unchanged questions carry no evidence.
        let pairs = pairs(&[(9, [Some(0.0), Some(1.0)]), (1, [Some(1.0), Some(0.0)]), (20, [Some(1.0); 2])]);
        assert!((pairs.permutation_p(RESAMPLING).unwrap() - 22.0 / 1024.0).abs() < 0.003);
    }

    #[test]
    fn what_varies_between_questions_does_not_widen_the_interval() {
        let pairs: Pairs = (0..30).map(|id| (id, [Some(f64::from(id)), Some(f64::from(id) + 0.5)])).collect();
        let Interval { low, high } = pairs.bootstrap(RESAMPLING).unwrap();
        assert!((low - 0.5).abs() < 1e-12 && (high - 0.5).abs() < 1e-12);
    }

    #[test]
    fn each_rate_keeps_its_own_denominator() {
        // 2 of 10 against 9 of 10, with no question in both.
        let apart = pairs(&[
            (2, [Some(1.0), None]),
            (8, [Some(0.0), None]),
            (9, [None, Some(1.0)]),
            (1, [None, Some(0.0)]),
            (5, [None, None]),
        ]);
        assert!((apart.difference().unwrap() - 0.7).abs() < 1e-12);
        assert_eq!(apart.traces(), 20);
        let Interval { low, high } = apart.bootstrap(RESAMPLING).unwrap();
        // scipy.stats.bootstrap(paired=True, method="percentile", n_resamples=500_000), on means that skip NaN
        assert!((low - 0.3434).abs() < 0.015 && high == 1.0, "{low} {high}");
    }

    #[test]
    fn a_side_with_too_few_values_gives_no_interval() {
        let one = pairs(&[(5, [Some(1.0), None]), (1, [Some(1.0), Some(0.0)])]);
        assert_eq!(
            (one.difference(), one.bootstrap(RESAMPLING), one.permutation_p(RESAMPLING)),
            (Some(-1.0), None, None)
        );
        assert_eq!(pairs(&[(5, [Some(1.0), None])]).difference(), None);
    }
}
