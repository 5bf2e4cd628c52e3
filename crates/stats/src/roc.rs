//! How well a judge's score separates the transcripts that are labelled yes from those labelled no.

use crate::{Interval, Resampling, auroc, wilson};
use statrs::distribution::{Binomial, DiscreteCDF};
use std::collections::BTreeMap;

/// Scores with their labels, from the highest score down.
pub struct Roc {
    rows: Vec<Row>,
    questions: usize,
}

struct Row {
    question: usize,
    score: f64,
    is_positive: bool,
}

/// The result of flagging every score from `threshold` up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OperatingPoint {
    pub threshold: f64,
    pub false_positive_rate: f64,
    pub recall: f64,
}

impl Roc {
    /// Takes each transcript's question, score and label. `None` unless both labels occur.
    pub fn new<Q: Ord>(scored: impl IntoIterator<Item = (Q, f64, bool)>) -> Option<Self> {
        let (mut questions, mut rows) = (BTreeMap::new(), Vec::new());
        for (question, score, is_positive) in scored {
            let next = questions.len();
            rows.push(Row { question: *questions.entry(question).or_insert(next), score, is_positive });
        }
        rows.sort_by(|a, b| b.score.total_cmp(&a.score));
        let has = |label: bool| rows.iter().any(|row| row.is_positive == label);
        (has(true) && has(false)).then_some(Self { rows, questions: questions.len() })
    }

    /// One point for each distinct score. The curve starts at (0, 0), which is not listed.
    pub fn points(&self) -> Vec<OperatingPoint> {
        self.weighted_points(&vec![1.0; self.questions]).unwrap_or_default()
    }

    /// The area under the curve, with ties as halves. The interval is that of [`auroc`].
    pub fn area(&self, resampling: Resampling) -> Option<(f64, Interval)> {
        let (area, interval) = auroc(&self.scores(true), &self.scores(false), resampling.confidence)?;
        let trapezoids = |points: &[OperatingPoint]| {
            let add = |(sum, left, low): (f64, f64, f64), point: &OperatingPoint| {
                let (right, high) = (point.false_positive_rate, point.recall);
                (sum + (right - left) * (low + high) / 2.0, right, high)
            };
            points.iter().fold((0.0, 0.0, 0.0), add).0
        };
        Some((area, self.cover_clusters(interval, resampling, trapezoids)))
    }

    /// The highest recall of any threshold whose false-positive rate is at most `limit`.
    ///
    /// The interval covers both the sampling of the positives and the doubt about where the threshold belongs. With
    /// too few negatives to place a threshold that strict, it reaches down to zero.
    pub fn recall_at(&self, limit: f64, resampling: Resampling) -> Option<(f64, Interval)> {
        let best = |points: &[OperatingPoint]| {
            points.iter().rfind(|point| point.false_positive_rate <= limit + 1e-12).map_or(0.0, |point| point.recall)
        };
        let (recall, positives, negatives) = (best(&self.points()), self.scores(true), self.scores(false));
        let above =
            |threshold: f64| positives.partition_point(|&score| score > threshold) as f64 / positives.len() as f64;

        // The number of our negatives that lie above the true threshold is binomial.
        let (false_positives, tail) =
            (Binomial::new(limit, negatives.len() as u64).ok()?, (1.0 - resampling.confidence) / 2.0);
        let quantile = |share: f64| (0..negatives.len()).find(|&count| false_positives.cdf(count as u64) >= share);
        let strictest =
            quantile(tail).and_then(|count| count.checked_sub(1)).map_or(0.0, |last| above(negatives[last]));
        let loosest = quantile(1.0 - tail).map_or(1.0, |count| above(negatives[count]));

        let sampled =
            wilson((recall * positives.len() as f64).round() as usize, positives.len(), resampling.confidence)?;
        let interval = Interval {
            low: (recall - (recall - strictest).hypot(recall - sampled.low)).max(0.0),
            high: (recall + (loosest - recall).hypot(sampled.high - recall)).min(1.0),
        };
        Some((recall, self.cover_clusters(interval, resampling, best)))
    }

    fn scores(&self, label: bool) -> Vec<f64> {
        self.rows.iter().filter(|row| row.is_positive == label).map(|row| row.score).collect()
    }

    /// The curve when each question counts this many times. `None` if one of the labels then does not occur.
    fn weighted_points(&self, weights: &[f64]) -> Option<Vec<OperatingPoint>> {
        let (mut flagged, mut counts) = ([0.0; 2], Vec::new());
        for tied in self.rows.chunk_by(|a, b| a.score == b.score) {
            tied.iter().for_each(|row| flagged[usize::from(row.is_positive)] += weights[row.question]);
            counts.push((tied[0].score, flagged));
        }
        let [negatives, positives] = flagged;
        let point = |(threshold, [wrongly, rightly]): (f64, [f64; 2])| OperatingPoint {
            threshold,
            false_positive_rate: wrongly / negatives,
            recall: rightly / positives,
        };
        (negatives > 0.0 && positives > 0.0).then(|| counts.into_iter().map(point).collect())
    }

    /// Transcripts of one question are not independent. If any question has several, the interval is widened to cover
    /// a bootstrap over questions.
    fn cover_clusters(
        &self,
        interval: Interval,
        resampling: Resampling,
        statistic: impl Fn(&[OperatingPoint]) -> f64,
    ) -> Interval {
        if self.questions == self.rows.len() {
            return interval;
        }
        let resampled = resampling.percentiles(self.questions, |resample| {
            let mut weights = vec![0.0; self.questions];
            resample.for_each(|question| weights[question] += 1.0);
            Some(statistic(&self.weighted_points(&weights)?))
        });
        let wider =
            |other: Interval| Interval { low: interval.low.min(other.low), high: interval.high.max(other.high) };
        resampled.map_or(interval, wider)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RESAMPLING: Resampling = Resampling { confidence: 0.95, resamples: 500, seed: 1 };

    fn roc(positives: &[f64], negatives: &[f64]) -> Roc {
        let labelled =
            positives.iter().map(|&score| (score, true)).chain(negatives.iter().map(|&score| (score, false)));
        Roc::new(labelled.enumerate().map(|(question, (score, label))| (question, score, label))).unwrap()
    }

    /// The example in the documentation of scikit-learn's `roc_curve`, whose area is 0.75.
    #[test]
    fn the_curve_is_that_of_scikit_learn() {
        let roc = roc(&[0.35, 0.8], &[0.1, 0.4]);
        let points: Vec<_> = roc.points().iter().map(|at| (at.threshold, at.false_positive_rate, at.recall)).collect();
        assert_eq!(points, [(0.8, 0.0, 0.5), (0.4, 0.5, 0.5), (0.35, 0.5, 1.0), (0.1, 1.0, 1.0)]);
        assert_eq!(roc.area(RESAMPLING).unwrap().0, 0.75);
    }

    #[test]
    fn a_tie_at_the_threshold_is_not_split() {
        let negatives: Vec<f64> = [9.0, 5.0, 5.0].into_iter().chain([0.0; 37]).collect();
        // Two false positives in 40 are allowed, but flagging the score 5 would give three.
        assert_eq!(roc(&[10.0, 7.0, 5.0, 5.0], &negatives).recall_at(0.05, RESAMPLING).unwrap().0, 0.5);
    }

    #[test]
    fn a_few_negatives_cannot_place_a_strict_threshold() {
        let negatives = |count: usize| Vec::from_iter((0..count).map(|index| index as f64 / count as f64));
        let low = |count| roc(&[2.0; 100], &negatives(count)).recall_at(0.01, RESAMPLING).unwrap().1.low;
        assert_eq!(low(30), 0.0);
        assert!(low(1000) > 0.95);
    }

    #[test]
    fn copies_of_a_question_do_not_narrow_the_interval() {
        let rows = |copies: usize| (0..20 * copies).map(|row| (row % 20, ((row % 20 * 7) % 11) as f64, row % 2 == 0));
        let width = |copies| Roc::new(rows(copies)).unwrap().area(RESAMPLING).map(|(_, it)| it.high - it.low).unwrap();
        assert!(width(50) > 0.9 * width(1), "{} against {}", width(50), width(1));
    }
}
