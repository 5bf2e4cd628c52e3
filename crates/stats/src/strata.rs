//! The difference between two conditions among traces that are alike in some way, such as their length.

use crate::{Interval, Resampling, resampling::Drawn};
use std::collections::BTreeMap;

/// Pairs of traces, grouped by question. Each trace has its stratum and its score, unless it is left out.
pub struct Strata {
    questions: Vec<Question>,
    count: usize,
}

#[derive(Default)]
struct Question {
    pairs: f64,
    /// A stratum and a side, with the sum and the count of the scores there. A question is in few of the strata.
    totals: Vec<([usize; 2], f64, f64)>,
}

impl<K: Ord> FromIterator<(K, [Option<(usize, f64)>; 2])> for Strata {
    fn from_iter<I: IntoIterator<Item = (K, [Option<(usize, f64)>; 2])>>(pairs: I) -> Self {
        let (mut questions, mut count) = (BTreeMap::<K, Question>::new(), 0);
        for (key, pair) in pairs {
            let question = questions.entry(key).or_default();
            question.pairs += 1.0;
            for (side, (stratum, score)) in pair.into_iter().enumerate().filter_map(|(side, own)| Some((side, own?))) {
                count = count.max(stratum + 1);
                match question.totals.iter_mut().find(|(place, ..)| *place == [stratum, side]) {
                    Some((_, sum, count)) => (*sum, *count) = (*sum + score, *count + 1.0),
                    None => question.totals.push(([stratum, side], score, 1.0)),
                }
            }
        }
        Self { questions: questions.into_values().collect(), count }
    }
}

impl Strata {
    /// The second side's mean less the first's in each stratum that has both, with Mantel and Haenszel's weights.
    pub fn difference(&self) -> Option<f64> {
        self.over(0..self.questions.len())
    }

    /// Its percentile bootstrap interval. It takes at least two questions.
    pub fn bootstrap(&self, resampling: Resampling) -> Option<Interval> {
        let questions = self.questions.len();
        (questions >= 2).then(|| resampling.percentiles(questions, |drawn: Drawn| self.over(drawn)))?
    }

    fn over(&self, questions: impl Iterator<Item = usize>) -> Option<f64> {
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
        // Two against two differ by 0.4 and weigh 1; one against one differ by 0.1 and weigh 1/2.
        let found = pairs.into_iter().enumerate().collect::<super::Strata>().difference().unwrap();
        assert!((found - 0.3).abs() < 1e-12, "{found}");
    }
}
