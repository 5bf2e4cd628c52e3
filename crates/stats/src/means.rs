//! A formula over the means of several scores, such as a ratio. It is recomputed in each resample of the questions.

use crate::{Interval, Resampling};
use rand_pcg::rand_core::RngCore;
use std::collections::BTreeMap;

/// For each question, the sum and the count of its values in each column. A trace may lack any of them.
pub struct Means {
    questions: Vec<Vec<(f64, f64)>>,
}

/// From each column's mean, where it has one.
pub type Formula<'a> = &'a dyn Fn(&[Option<f64>]) -> Option<f64>;

impl<K: Ord> FromIterator<(K, Vec<Option<f64>>)> for Means {
    fn from_iter<I: IntoIterator<Item = (K, Vec<Option<f64>>)>>(rows: I) -> Self {
        let mut questions = BTreeMap::new();
        for (key, values) in rows.into_iter().filter(|(_, values)| values.iter().any(Option::is_some)) {
            let totals = questions.entry(key).or_insert_with(|| vec![(0.0, 0.0); values.len()]);
            add(totals, values.iter().map(|value| value.map_or((0.0, 0.0), |value| (value, 1.0))));
        }
        Self { questions: questions.into_values().collect() }
    }
}

impl Means {
    /// Empty if no trace has a value.
    pub fn means(&self) -> Vec<Option<f64>> {
        self.over(self.questions.iter().map(|totals| totals.iter().copied()))
    }

    pub fn questions(&self) -> usize {
        self.questions.len()
    }

    /// Each key's own means.
    pub fn each(&self) -> impl Iterator<Item = Vec<Option<f64>>> {
        self.questions.iter().map(|totals| self.over([totals.iter().copied()].into_iter()))
    }

    /// How many questions have a value in this column.
    pub fn questions_with(&self, column: usize) -> usize {
        self.questions.iter().filter(|totals| totals[column].1 > 0.0).count()
    }

    /// The percentile bootstrap interval. It takes at least two questions.
    pub fn bootstrap(&self, resampling: Resampling, formula: Formula) -> Option<Interval> {
        let questions: Vec<&[(f64, f64)]> = self.questions.iter().map(Vec::as_slice).collect();
        let statistic = |drawn: &[&[(f64, f64)]]| formula(&self.over(drawn.iter().map(|row| row.iter().copied())));
        (questions.len() >= 2).then(|| resampling.percentiles(&questions, statistic))?
    }

    /// Where the columns are one condition's and then another's: the two-sided p-value that the conditions are alike,
    /// by swapping each question's halves at random. For a difference of whole columns, that is the sign-flip test.
    pub fn permutation_p(&self, resampling: Resampling, difference: Formula) -> Option<f64> {
        let (half, mut generator) = (self.questions.first()?.len() / 2, resampling.generator());
        let observed = difference(&self.means())?.abs();
        let mut swapped = || {
            difference(&self.over(self.questions.iter().map(|totals| {
                let (first, second) = totals.split_at(half * (generator.next_u64() >> 63) as usize);
                second.iter().chain(first).copied()
            })))
        };
        let swapped: Vec<f64> = (0..resampling.resamples).filter_map(|_| swapped()).collect();
        // The margin keeps rounding from splitting differences that are equal.
        let as_extreme = swapped.iter().filter(|difference| difference.abs() >= observed - 1e-12).count();
        Some((as_extreme + 1) as f64 / (swapped.len() + 1) as f64)
    }

    fn over(&self, questions: impl Iterator<Item = impl Iterator<Item = (f64, f64)>>) -> Vec<Option<f64>> {
        let mut totals = vec![(0.0, 0.0); self.questions.first().map_or(0, Vec::len)];
        questions.for_each(|question| add(&mut totals, question));
        totals.into_iter().map(|(sum, count)| (count > 0.0).then(|| sum / count)).collect()
    }
}

fn add(totals: &mut [(f64, f64)], more: impl Iterator<Item = (f64, f64)>) {
    for (total, (sum, count)) in totals.iter_mut().zip(more) {
        *total = (total.0 + sum, total.1 + count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RESAMPLING: Resampling = Resampling { confidence: 0.95, resamples: 20_000, seed: 1 };

    fn pairs(groups: &[(usize, [Option<f64>; 2])]) -> Means {
        groups.iter().flat_map(|&(count, values)| vec![values.to_vec(); count]).enumerate().collect()
    }

    fn difference(means: &[Option<f64>]) -> Option<f64> {
        Some(means[1]? - means[0]?)
    }

    #[test]
    fn swaps_agree_with_the_exact_sign_test() {
        // Nine gains and one loss: 2 * (1 + 10) / 1024. The unchanged questions carry no evidence.
        let pairs = pairs(&[(9, [Some(0.0), Some(1.0)]), (1, [Some(1.0), Some(0.0)]), (20, [Some(1.0); 2])]);
        assert!((pairs.permutation_p(RESAMPLING, &difference).unwrap() - 22.0 / 1024.0).abs() < 0.003);
    }

    #[test]
    fn what_varies_between_questions_does_not_widen_the_interval() {
        let pairs: Means = (0..30).map(|id| (id, vec![Some(f64::from(id)), Some(f64::from(id) + 0.5)])).collect();
        let Interval { low, high } = pairs.bootstrap(RESAMPLING, &difference).unwrap();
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
        assert!((difference(&apart.means()).unwrap() - 0.7).abs() < 1e-12);
        assert_eq!([apart.questions_with(0), apart.questions_with(1)], [10, 10]);
        let Interval { low, high } = apart.bootstrap(RESAMPLING, &difference).unwrap();
        // scipy.stats.bootstrap(paired=True, method="percentile", n_resamples=500_000), on means that skip NaN
        assert!((low - 0.3434).abs() < 0.015 && high == 1.0, "{low} {high}");
    }
}
