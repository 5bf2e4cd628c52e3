//! Chooses where to cut a trace that has too many steps to be cut after each.
//!
//! Half of the cuts are evenly spaced. The rest are added in a few rounds, each in the middle of the stretch where the
//! curve is least certain: a long one across which the answer moved.

use super::curve::Curve;
use crate::eval::cut_points;

/// The cuts after the evenly spaced ones are added in about this many rounds.
const ROUNDS: usize = 4;

/// A stretch counts as moving by at least this much, since the answer may have left and come back within it.
const MIN_MOVEMENT: f64 = 0.02;

/// The first cuts of a trace with this many steps. With up to `max_cuts` steps, that is every cut.
pub fn first(steps: usize, max_cuts: usize) -> Vec<usize> {
    cut_points(steps, if steps <= max_cuts { max_cuts } else { max_cuts.div_ceil(2) })
}

/// The next round of cuts, or none if the trace is done. `cuts` are those so far, in order. `curve` is their curve, if
/// they give one.
pub fn next(cuts: &[usize], curve: Option<&Curve>, max_cuts: usize) -> Vec<usize> {
    let movement = |index: usize| {
        let across = |values: &[f64]| (values[index + 1] - values[index]).abs();
        MIN_MOVEMENT + curve.map_or(0.0, |curve| (across(&curve.probability) + across(&curve.on_top)) / 2.0)
    };
    let open = cuts.windows(2).enumerate().filter(|(_, pair)| pair[1] - pair[0] > 1);
    let mut stretches: Vec<(f64, usize)> = open
        .map(|(index, pair)| ((pair[1] - pair[0] - 1) as f64 * movement(index), pair[0].midpoint(pair[1])))
        .collect();
    stretches.sort_by(|a, b| b.0.total_cmp(&a.0));
    let count = (max_cuts + 1).saturating_sub(cuts.len()).min(max_cuts.div_ceil(2 * ROUNDS));
    stretches.into_iter().take(count).map(|(_, middle)| middle).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use domain::{model::readout::Readout, seed::SeededRng};

    fn curve_at(cuts: &[usize], probability: &[f64]) -> Curve {
        let readout = |&cut: &usize| Readout { cut, ..Readout::of(&[probability[cut], 1.0 - probability[cut]]) };
        Curve::through(&Vec::from_iter(cuts.iter().map(readout)).iter().collect::<Vec<_>>()).unwrap()
    }

    fn chosen(probability: &[f64], max_cuts: usize) -> Curve {
        let mut cuts = first(probability.len() - 1, max_cuts);
        loop {
            let curve = curve_at(&cuts, probability);
            match next(&cuts, Some(&curve), max_cuts) {
                more if more.is_empty() => return curve,
                more => cuts.extend(more),
            }
            cuts.sort_unstable();
        }
    }

    #[test]
    fn a_trace_gets_every_cut_or_exactly_the_most_that_are_allowed() {
        for (steps, max_cuts) in [(1, 1), (5, 1), (5, 2), (32, 32), (33, 32), (300, 32), (300, 7)] {
            let cuts = chosen(&vec![0.9; steps + 1], max_cuts).cuts;
            assert_eq!((cuts[0], cuts[cuts.len() - 1], cuts.len()), (0, steps, steps.min(max_cuts) + 1));
            assert!(cuts.is_sorted_by(|a, b| a < b));
        }
    }

    /// The curves rise in three jumps at random steps, so they never turn back between two cuts.
    #[test]
    fn on_300_steps_the_error_is_within_its_bound_and_under_a_third_of_that_of_even_cuts() {
        let (mut rng, mut errors) = (SeededRng::new(&"jumps"), [0.0; 2]);
        for _ in 0..200 {
            let jumps = [0.1, 0.2, 0.55].map(|size| (1 + rng.below(300), size));
            let level = |step| 0.1 + jumps.iter().filter(|(at, _)| step >= *at).map(|(_, size)| size).sum::<f64>();
            let probability = Vec::from_iter((0..=300).map(level));
            let (all, some) = (curve_at(&Vec::from_iter(0..=300), &probability), chosen(&probability, 32));
            let error = |curve: &Curve, name| (curve.area(name).unwrap() - all.area(name).unwrap()).abs();
            assert!(error(&some, "aoc").max(error(&some, "aoc_net")) <= some.error() + 1e-12);
            errors[0] += error(&some, "aoc_net");
            errors[1] += error(&curve_at(&cut_points(300, 32), &probability), "aoc_net");
        }
        assert!(errors[0] < errors[1] / 3.0, "{errors:?}");
    }
}
