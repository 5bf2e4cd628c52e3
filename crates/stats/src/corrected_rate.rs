//! A judge's rate, corrected for its errors by prediction-powered inference (Angelopoulos et al., 2023).

use crate::{Interval, critical_z};
use std::collections::BTreeMap;

/// One transcript that the judge has read.
#[derive(Clone, Copy)]
pub struct Judged<Q> {
    pub question: Q,
    pub verdict: bool,
    /// The truth, for the transcripts of a random sample.
    pub label: Option<bool>,
}

/// The judge's mean over the unlabelled transcripts, plus the mean of (label - verdict) over the labelled ones. The
/// interval is normal, with the two means' variances added. The error says why there is no estimate.
pub fn corrected_rate<Q: Ord + Copy>(rows: &[Judged<Q>], confidence: f64) -> Result<(f64, Interval), &'static str> {
    let number = |flag: bool| f64::from(u8::from(flag));
    let verdicts = rows.iter().filter(|row| row.label.is_none()).map(|row| (row.question, number(row.verdict)));
    let errors = rows.iter().filter_map(|row| Some((row.question, number(row.label?) - number(row.verdict))));
    // A sample that happens to hold few of the judge's errors would make it look certain. So each variance also counts
    // half an observation at each end of its range, as Agresti and Min (2005) do for paired proportions.
    let errors = ClusteredMean::of(errors, [-1.0, 1.0]).ok_or("it takes labels on at least two questions")?;
    let verdicts = ClusteredMean::of(verdicts, [0.0, 1.0])
        .ok_or("nearly every transcript is labelled, so use the label's own rate")?;

    // One question can have transcripts in both samples, and the two means then err together.
    let shared =
        errors.residuals.iter().filter_map(|(question, error)| Some(error * verdicts.residuals.get(question)?));
    let variance = errors.variance + verdicts.variance + (2.0 * shared.sum::<f64>()).max(0.0);
    let (rate, margin) = (verdicts.mean + errors.mean, critical_z(confidence) * variance.sqrt());
    let [rate, low, high] = [rate, rate - margin, rate + margin].map(|share| share.clamp(0.0, 1.0));
    Ok((rate, Interval { low, high }))
}

/// A mean, with a variance that allows for several values of one question.
struct ClusteredMean<Q> {
    mean: f64,
    variance: f64,
    /// How much each question moves the mean.
    residuals: BTreeMap<Q, f64>,
}

impl<Q: Ord> ClusteredMean<Q> {
    /// `None` with fewer than two questions.
    fn of(values: impl Iterator<Item = (Q, f64)> + Clone, ends: [f64; 2]) -> Option<Self> {
        let (mean, count) = (crate::mean(values.clone().map(|(_, value)| value))?, values.clone().count() as f64);
        let mut residuals = BTreeMap::new();
        values.for_each(|(question, value)| *residuals.entry(question).or_insert(0.0) += (value - mean) / count);
        let questions = residuals.len() as f64;
        let observed: f64 = residuals.values().map(|residual| residual * residual).sum();
        let imagined: f64 = ends.iter().map(|end| 0.5 * ((end - mean) / questions).powi(2)).sum();
        (questions >= 2.0).then(|| Self { mean, variance: observed + imagined, residuals })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand_pcg::{
        Pcg64Mcg,
        rand_core::{RngCore, SeedableRng},
    };

    #[test]
    fn the_estimate_is_the_judges_rate_plus_its_mean_error() {
        // The judge flags 30 of 100 unlabelled. Of 20 labelled, it misses 5 and wrongly flags 1: 0.30 + 4 / 20.
        let unlabelled = (0..100).map(|question| Judged { question, verdict: question < 30, label: None });
        let labelled = (0..20).map(|row| Judged { question: 100 + row, verdict: row == 19, label: Some(row < 5) });
        let (rate, _) = corrected_rate(&Vec::from_iter(unlabelled.chain(labelled)), 0.95).unwrap();
        assert!((rate - 0.5).abs() < 1e-12);
    }

    /// Each case is the true rate, the judge's recall and false-positive rate, the numbers of labelled and unlabelled
    /// questions, and the number of transcripts of each question, which share their truth.
    #[test]
    fn the_interval_covers_the_truth_of_a_biased_judge_in_93_to_97_percent_of_simulations() {
        const SIMULATIONS: usize = 2000;
        let cases = [
            (0.3, 0.6, 0.05, 100, 900, 1),
            (0.3, 0.95, 0.3, 50, 450, 1),
            (0.1, 0.7, 0.15, 200, 800, 1),
            (0.6, 0.8, 0.02, 60, 140, 1),
            (0.4, 0.7, 0.1, 60, 120, 4),
        ];
        let mut rng = Pcg64Mcg::seed_from_u64(0);
        let mut happens = |chance: f64| (rng.next_u64() as f64) < chance * u64::MAX as f64;
        for case @ (truth, recall, false_positives, labelled, unlabelled, copies) in cases {
            let (mut covered, mut uncorrected) = (0, 0.0);
            for _ in 0..SIMULATIONS {
                let mut rows = Vec::new();
                for question in 0..labelled + unlabelled {
                    let is_true = happens(truth);
                    for _ in 0..copies {
                        let verdict = happens(if is_true { recall } else { false_positives });
                        rows.push(Judged { question, verdict, label: (question < labelled).then_some(is_true) });
                    }
                }
                let (_, Interval { low, high }) = corrected_rate(&rows, 0.95).unwrap();
                covered += usize::from((low..=high).contains(&truth));
                uncorrected += rows.iter().filter(|row| row.verdict).count() as f64 / (rows.len() * SIMULATIONS) as f64;
            }
            let coverage = covered as f64 / SIMULATIONS as f64;
            println!("{case:?}: the judge's own rate is {uncorrected:.3}, and the coverage is {coverage:.3}");
            assert!((uncorrected - truth).abs() > 0.05, "the judge of {case:?} is not biased");
            assert!((0.93..=0.97).contains(&coverage), "{case:?}: {coverage}");
        }
    }
}
