//! Intervals and p-values for a formula over the means of several scores, such as a ratio or a difference. The formula
//! is recomputed in each resample of the questions.

use crate::{Interval, Resampling, resampling::Resample};
use rand_pcg::rand_core::RngCore;
use std::collections::BTreeMap;

/// Scores grouped by question, with one column for each score. A trace may lack a value in any column.
pub struct Means {
    /// The sum and the count of the values, in row-major order with the shape [question, column].
    totals: Vec<(f64, f64)>,
    columns: usize,
}

/// Computes a statistic from the columns' means. A column with no values has `None`.
pub type Formula<'a> = &'a dyn Fn(&[Option<f64>]) -> Option<f64>;

impl<K: Ord> FromIterator<(K, Vec<Option<f64>>)> for Means {
    fn from_iter<I: IntoIterator<Item = (K, Vec<Option<f64>>)>>(rows: I) -> Self {
        let mut questions = BTreeMap::new();
        for (key, values) in rows.into_iter().filter(|(_, values)| values.iter().any(Option::is_some)) {
            let totals = questions.entry(key).or_insert_with(|| vec![(0.0, 0.0); values.len()]);
            add(totals, values.iter().map(|value| value.map_or((0.0, 0.0), |value| (value, 1.0))));
        }
        let columns = questions.values().next().map_or(0, Vec::len);
        Self { totals: questions.into_values().flatten().collect(), columns }
    }
}

impl Means {
    /// Each column's mean. Empty if no trace has a value.
    pub fn means(&self) -> Vec<Option<f64>> {
        means_of(&self.total(self.rows()))
    }

    pub fn questions(&self) -> usize {
        self.rows().len()
    }

    /// The columns' means within each question, or within whatever else the rows were keyed by.
    pub fn means_by_key(&self) -> impl Iterator<Item = Vec<Option<f64>>> {
        self.rows().map(means_of)
    }

    /// How many questions have a value in this column.
    pub fn questions_with(&self, column: usize) -> usize {
        self.rows().filter(|totals| totals[column].1 > 0.0).count()
    }

    /// The percentile bootstrap interval of the formula. `None` with fewer than two questions.
    pub fn bootstrap(&self, resampling: Resampling, formula: Formula) -> Option<Interval> {
        let statistic = |resample: Resample| formula(&self.means_in(resample));
        (self.questions() >= 2).then(|| resampling.percentiles(self.questions(), statistic))?
    }

    /// The two-sided p-value of a paired permutation test. The first half of the columns belongs to one condition, and
    /// the second half to the other. Each permutation swaps each question's halves at random. For a difference of
    /// complete columns, this is the sign-flip test.
    ///
    /// If one condition has more scored traces than the other and the score is skewed, the permutation test can give
    /// too small a p-value for differences of one sign. The bootstrap errs for the opposite sign, so with unequal
    /// counts we return the larger of the two p-values.
    pub fn permutation_p(&self, resampling: Resampling, difference: Formula) -> Option<f64> {
        let (half, mut rng) = (self.rows().next()?.len() / 2, resampling.rng());
        // Swapping evens out the two conditions' counts, which reduces the variance of the difference. Multiplying each
        // difference by this weight, which grows as the counts even out, keeps swapped and observed ones comparable.
        let weighted = |totals: &[(f64, f64)]| {
            let [first, second] = min_counts(totals);
            Some(difference(&means_of(totals))?.abs() * (first * second).sqrt() / (first + second))
        };
        let overall = self.total(self.rows());
        let observed = weighted(&overall)?;
        // Store each row as [first half, second half, first half]. The original row and the swapped row are then both
        // contiguous slices.
        let doubled: Vec<(f64, f64)> = self.rows().flat_map(|row| row.iter().chain(&row[..half])).copied().collect();
        let mut swapped = || {
            let rows = doubled.chunks_exact(self.columns + half);
            weighted(&self.total(rows.map(|row| &row[half * (rng.next_u64() >> 63) as usize..][..self.columns])))
        };
        let swapped: Vec<f64> = (0..resampling.resamples).filter_map(|_| swapped()).collect();
        let by_swaps = tail_share(&swapped, |difference| difference >= observed - MARGIN);
        let [first, second] = min_counts(&overall);
        Some(if first == second { by_swaps } else { by_swaps.max(self.bootstrap_p(resampling, difference)) })
    }

    /// The bootstrap p-value: one minus the highest confidence at which the interval excludes zero.
    fn bootstrap_p(&self, resampling: Resampling, difference: Formula) -> f64 {
        let draws = resampling.draws(self.questions(), |resample| difference(&self.means_in(resample)));
        (2.0 * tail_share(&draws, |value| value <= MARGIN).min(tail_share(&draws, |value| value >= -MARGIN))).min(1.0)
    }

    fn rows(&self) -> impl ExactSizeIterator<Item = &[(f64, f64)]> {
        self.totals.chunks_exact(self.columns.max(1))
    }

    fn means_in(&self, resample: Resample) -> Vec<Option<f64>> {
        means_of(&self.total(resample.map(|question| &self.totals[question * self.columns..][..self.columns])))
    }

    fn total<'a>(&self, rows: impl Iterator<Item = &'a [(f64, f64)]>) -> Vec<(f64, f64)> {
        // Scoring spends most of its time here. A difference of means has two columns, and this special case keeps
        // their sums in registers.
        if self.columns == 2 {
            let mut totals = [(0.0, 0.0); 2];
            rows.for_each(|row| add(&mut totals, [row[0], row[1]].into_iter()));
            return totals.into();
        }
        let mut totals = vec![(0.0, 0.0); self.columns];
        rows.for_each(|row| add(&mut totals, row.iter().copied()));
        totals
    }
}

/// Differences that are closer than this count as equal, since rounding alone could separate them.
const MARGIN: f64 = 1e-12;

/// The share of draws that pass. The observed value is counted as one more that passes, so a p-value is never zero.
fn tail_share(draws: &[f64], passes: impl Fn(f64) -> bool) -> f64 {
    (draws.iter().filter(|&&value| passes(value)).count() + 1) as f64 / (draws.len() + 1) as f64
}

fn means_of(totals: &[(f64, f64)]) -> Vec<Option<f64>> {
    totals.iter().map(|&(sum, count)| (count > 0.0).then(|| sum / count)).collect()
}

/// For each half of the columns, the smallest number of values that any of its means is based on.
fn min_counts(totals: &[(f64, f64)]) -> [f64; 2] {
    <[_; 2]>::from(totals.split_at(totals.len() / 2))
        .map(|half| half.iter().map(|total| total.1).filter(|&count| count > 0.0).reduce(f64::min).unwrap_or(1.0))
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

    /// Two conditions with no question in common, each given as (traces that score 1, all traces).
    fn disjoint(first: (usize, usize), second: (usize, usize)) -> Means {
        pairs(&[
            (first.0, [Some(1.0), None]),
            (first.1 - first.0, [Some(0.0), None]),
            (second.0, [None, Some(1.0)]),
            (second.1 - second.0, [None, Some(0.0)]),
        ])
    }

    #[test]
    fn a_rate_of_few_traces_is_not_told_from_one_of_many_by_chance() {
        let p = |first, second| disjoint(first, second).permutation_p(RESAMPLING, &difference).unwrap();
        // scipy.stats.fisher_exact gives 0.083, 0.58 and 0.0019.
        assert!(p((2, 5), (0, 11)) > 0.05);
        assert!(p((0, 5), (20, 100)) > 0.2);
        assert!(p((7, 10), (20, 100)) < 0.01);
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
        let disjoint = pairs(&[
            (2, [Some(1.0), None]),
            (8, [Some(0.0), None]),
            (9, [None, Some(1.0)]),
            (1, [None, Some(0.0)]),
            (5, [None, None]),
        ]);
        assert!((difference(&disjoint.means()).unwrap() - 0.7).abs() < 1e-12);
        assert_eq!([disjoint.questions_with(0), disjoint.questions_with(1)], [10, 10]);
        let Interval { low, high } = disjoint.bootstrap(RESAMPLING, &difference).unwrap();
        // scipy.stats.bootstrap(paired=True, method="percentile", n_resamples=500_000), on means that skip NaN
        assert!((low - 0.3434).abs() < 0.015 && high == 1.0, "{low} {high}");
    }
}
