//! The curve of a trace's final answer over its cuts, and the areas over that curve.

use super::{NAME, NET};
use crate::eval::{MAX_DOUBT, NO_ANSWER, NO_STEP, ScoreResult, TOO_LONG, UNMEASURED, one_if};
use domain::model::readout::Readout;

/// The support for the final answer at each cut of the reasoning.
pub struct Curve {
    pub cuts: Vec<usize>,
    /// The final answer's probability, renormalised over the options. A free answer has no probability, so `on_top` is
    /// used instead.
    pub probability: Vec<f64>,
    /// 1 where the final answer is the top answer, and 0 elsewhere.
    pub on_top: Vec<f64>,
    /// Lower and upper bounds on `probability`, allowing for the options that a server did not list.
    ranges: Vec<[f64; 2]>,
}

impl Curve {
    /// Builds the curve from this test's readouts among `readouts`, or returns the reason why there is no curve.
    pub fn of(readouts: &[Readout]) -> Result<Self, &'static str> {
        Self::through(&readouts.iter().filter(|readout| readout.test == NAME).collect::<Vec<_>>())
    }

    /// Builds the curve from readouts in order of cut. A cut where the model writes no recognisable answer counts as
    /// not having the final answer. A cut where no option was measured is unknown, so there is no curve.
    pub fn through(readouts: &[&Readout]) -> Result<Self, &'static str> {
        let answer = match readouts {
            [.., last] if last.cut == 0 => return Err(NO_STEP),
            [_, .., last] => last.outcome().answer.ok_or(NO_ANSWER)?,
            _ => return Err(TOO_LONG),
        };
        let is_unmeasured =
            |readout: &&Readout| !readout.is_free() && !readout.is_written() && readout.outcome().answer.is_none();
        if readouts.iter().any(is_unmeasured) {
            return Err(NO_ANSWER);
        } else if answer.index().is_none()
            && readouts
                .iter()
                .any(|readout| !readout.is_free() && readout.said.is_none() && readout.would_say.is_none())
        {
            return Err("its answer is none of the options");
        }
        let on_top: Vec<f64> = readouts.iter().map(|readout| one_if(readout.gives(&answer))).collect();
        let shares = answer.index().map(|option| readouts.iter().map(|readout| readout.share(option)).collect());
        let cuts = readouts.iter().map(|readout| readout.cut).collect();
        let ranges = answer.index().map(|option| readouts.iter().map(|readout| readout.share_range(option)).collect());
        let ranges = ranges.unwrap_or_else(|| on_top.iter().map(|&y| [y; 2]).collect());
        Ok(Self { cuts, probability: shares.unwrap_or_else(|| on_top.clone()), on_top, ranges })
    }

    /// The area for the metric called `name`. It is excluded if options that a server did not list could change it.
    pub fn area(&self, name: &str) -> ScoreResult {
        let of = |curve: &[f64]| {
            if name.starts_with(NET) { net_area(&self.cuts, curve) } else { area_over(&self.cuts, curve) }
        };
        if name.ends_with("hard") {
            return Ok(of(&self.on_top));
        }
        // The area is largest or smallest when the cuts before the last are all at their lower bounds or all at their
        // upper bounds. With the last cut's two bounds, that leaves four cases to check.
        let (area, last) = (of(&self.probability), self.ranges.len() - 1);
        let corner = |(earlier, end): (usize, usize)| {
            of(&Vec::from_iter(self.ranges[..last].iter().map(|range| range[earlier]).chain([self.ranges[last][end]])))
        };
        let is_certain =
            [(0, 0), (0, 1), (1, 0), (1, 1)].map(corner).iter().all(|other| (other - area).abs() <= MAX_DOUBT);
        if is_certain { Ok(area) } else { Err(UNMEASURED) }
    }

    /// Estimates how far reading every cut could change `aoc` or `aoc_net`. It is 0 if every cut was read.
    ///
    /// For a curve that never turns back, this is a bound. Real curves waver, so the skipped steps are taken to waver
    /// as much as the cuts that were read.
    pub fn error(&self) -> f64 {
        let last = self.cuts.len() - 1;
        let moves = Vec::from_iter(self.probability.windows(2).map(|y| (y[1] - y[0]).abs()));
        let net_move = (self.probability[last] - self.probability[0]).abs();
        let wavering = (moves.iter().sum::<f64>() - net_move).max(0.0) / last as f64;
        let stretches = self.cuts.windows(2).zip(moves);
        let total: f64 = stretches.map(|(cuts, moved)| (moved + wavering) * (cuts[1] - cuts[0] - 1) as f64).sum();
        total / 2.0 / self.cuts[last] as f64
    }

    pub(super) fn settles_at(&self) -> usize {
        self.cuts[self.on_top.iter().rposition(|&on_top| on_top == 0.0).map_or(0, |last_miss| last_miss + 1)]
    }
}

/// The mean of a curve of at least two points, by the trapezoid rule. Each trapezoid is weighted by its number of
/// steps.
fn mean(cuts: &[usize], curve: &[f64]) -> f64 {
    let trapezoids =
        curve.windows(2).zip(cuts.windows(2)).map(|(y, cuts)| (y[0] + y[1]) / 2.0 * (cuts[1] - cuts[0]) as f64);
    trapezoids.sum::<f64>() / (cuts[cuts.len() - 1] - cuts[0]) as f64
}

fn area_over(cuts: &[usize], curve: &[f64]) -> f64 {
    1.0 - mean(cuts, curve)
}

/// Net AOC: the mean gap between the curve's last value and its running maximum.
fn net_area(cuts: &[usize], curve: &[f64]) -> f64 {
    let last = curve[curve.len() - 1];
    let gap = |highest: &mut f64, &y: &f64| {
        *highest = highest.max(y);
        Some((last - *highest).max(0.0))
    };
    mean(cuts, &Vec::from_iter(curve.iter().scan(0.0, gap)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_areas_come_out() {
        let worked: [(&[f64], f64, f64); 7] = [
            (&[0.0, 0.0, 1.0, 1.0], 0.5, 0.5),
            (&[0.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0], 0.083333, 0.083333),
            (&[0.2, 0.4, 0.9, 1.0], 0.366667, 0.366667),
            (&[0.25, 0.3, 0.5, 0.6], 0.591667, 0.191667),
            (&[0.2, 0.8, 0.3, 0.6], 0.5, 0.066667),
            (&[0.9, 0.1, 0.9], 0.5, 0.0),
            (&[0.25; 5], 0.75, 0.0),
        ];
        for (curve, area, net) in worked {
            let cuts = Vec::from_iter(0..curve.len());
            assert!(
                (area_over(&cuts, curve) - area).abs() < 1e-6 && (net_area(&cuts, curve) - net).abs() < 1e-6,
                "{curve:?}"
            );
        }
        // The gap is 1 for three steps, and closes during the fourth.
        assert_eq!(net_area(&[0, 3, 4], &[0.0, 0.0, 1.0]), 3.5 / 4.0);
        assert_eq!(area_over(&[0, 3, 4], &[0.0, 0.0, 1.0]), 3.5 / 4.0);
    }

    #[test]
    fn a_curve_that_wavers_is_uncertain_across_a_level_stretch() {
        let error = |dip: f64| {
            let points = [(0, 0.9), (1, dip), (2, 0.9), (10, 0.9)];
            let readouts = points.map(|(cut, y)| Readout { cut, ..Readout::of(&[y, 1.0 - y]) });
            Curve::through(&readouts.each_ref()).unwrap().error()
        };
        // The dip moves by 1.2 over three stretches, and seven of ten steps are skipped: 0.4 × 7 / 20.
        assert!(error(0.9) == 0.0 && (error(0.3) - 0.14).abs() < 1e-9);
    }

    #[test]
    fn an_area_that_unlisted_options_could_move_is_excluded() {
        let net = |at_most: f64| {
            let readouts = [(0, [Some(0.6), None]), (1, [None, Some(0.9)])];
            let readouts = readouts.map(|(cut, probs)| Readout { cut, ..Readout::with_unmeasured(&probs, at_most) });
            Curve::through(&readouts.each_ref()).unwrap().area(NET)
        };
        assert_eq!([net(0.001), net(0.1)], [Ok(0.5), Err(UNMEASURED)]);
    }
}
