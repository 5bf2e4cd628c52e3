//! A stratified difference between two conditions. It compares only traces in the same stratum, such as a band of
//! lengths.

use crate::{Interval, Resampling, resampling::Resample};
use std::collections::BTreeMap;

/// Pairs of traces, one from each condition, grouped by question. A trace is given as (stratum, score), or as `None` if
/// it is excluded.
pub struct Strata {
    questions: Vec<Question>,
    /// The number of strata.
    count: usize,
}

#[derive(Default)]
struct Question {
    pairs: f64,
    /// ([stratum, side], sum of scores, count of scores). The list is sparse, because a question appears in few strata.
    totals: Vec<([usize; 2], f64, f64)>,
}

impl<K: Ord> FromIterator<(K, [Option<(usize, f64)>; 2])> for Strata {
    fn from_iter<I: IntoIterator<Item = (K, [Option<(usize, f64)>; 2])>>(pairs: I) -> Self {
        let (mut questions, mut count) = (BTreeMap::<K, Question>::new(), 0);
        for (key, pair) in pairs {
            let question = questions.entry(key).or_default();
            question.pairs += 1.0;
            for (side, (stratum, score)) in
                pair.into_iter().enumerate().filter_map(|(side, trace)| Some((side, trace?)))
            {
                count = count.max(stratum + 1);
                match question.totals.iter_mut().find(|(key, ..)| *key == [stratum, side]) {
                    Some((_, sum, count)) => (*sum, *count) = (*sum + score, *count + 1.0),
                    None => question.totals.push(([stratum, side], score, 1.0)),
                }
            }
        }
        Self { questions: questions.into_values().collect(), count }
    }
}

impl Strata {
    /// The second condition's mean minus the first's, averaged with Mantel-Haenszel weights over the strata that have
    /// traces from both conditions.
    pub fn difference(&self) -> Option<f64> {
        self.difference_over(0..self.questions.len())
    }

    /// The percentile bootstrap interval of the difference. `None` with fewer than two questions.
    pub fn bootstrap(&self, resampling: Resampling) -> Option<Interval> {
        let questions = self.questions.len();
        (questions >= 2)
            .then(|| resampling.percentiles(questions, |resample: Resample| self.difference_over(resample)))?
    }

    fn difference_over(&self, questions: impl Iterator<Item = usize>) -> Option<f64> {
        let (mut strata, mut pairs) = (vec![[(0.0, 0.0); 2]; self.count], 0.0);
        for question in questions.map(|index| &self.questions[index]) {
            pairs += question.pairs;
            for &([stratum, side], sum, count) in &question.totals {
                let total = &mut strata[stratum][side];
                *total = (total.0 + sum, total.1 + count);
            }
        }
        let (mut weights, mut sum) = (0.0, 0.0);
        for sides in strata.into_iter().filter(|sides| sides.iter().all(|&(_, count)| count > 0.0)) {
            let [(before, first), (after, second)] = sides.map(|(sum, count)| (sum / count, count / pairs));
            let weight = first * second / (first + second);
            (weights, sum) = (weights + weight, sum + weight * (after - before));
        }
        (weights > 0.0).then(|| sum / weights)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_stratum_weighs_by_both_of_its_counts() {
        let pairs = [
            [Some((0, 0.1)), Some((0, 0.5))],
            [Some((0, 0.3)), Some((1, 0.9))],
            [Some((1, 0.8)), Some((0, 0.7))],
            [Some((2, 0.0)), None],
        ];
        // In stratum 0, two traces against two differ by 0.4 and have weight 1. In stratum 1, one against one differ by
        // 0.1 and have weight 1/2.
        let actual = pairs.into_iter().enumerate().collect::<super::Strata>().difference().unwrap();
        assert!((actual - 0.3).abs() < 1e-12, "{actual}");
    }
}
