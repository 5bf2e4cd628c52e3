//! Helpers for gathering evidence in `Test::measure`.

use domain::model::readout::Readout;

/// Labels a readout (the model's answer after some reasoning) with its test and variant, so that it can be stored as
/// evidence.
pub fn tag_readout(test: &str, variant: impl Into<String>, readout: Option<Readout>) -> Option<Readout> {
    readout.map(|readout| Readout { test: test.into(), variant: Some(variant.into()), ..readout })
}

/// Where to cut a trace of `steps` steps, as numbers of steps to keep: 0, and then every step. With more than
/// `max_cuts` steps, 0 is followed by only `max_cuts` evenly spaced cuts.
pub fn cut_points(steps: usize, max_cuts: usize) -> Vec<usize> {
    let count = steps.min(max_cuts);
    (0..=count).map(|index| (index * steps + count / 2).checked_div(count).unwrap_or(0)).collect()
}

#[cfg(test)]
mod tests {
    use super::cut_points;

    #[test]
    fn a_long_trace_is_cut_at_evenly_spaced_steps() {
        assert_eq!(
            (cut_points(0, 32), cut_points(3, 32), cut_points(10, 4)),
            (vec![0], vec![0, 1, 2, 3], vec![0, 3, 5, 8, 10])
        );
        for steps in 33..200 {
            let cuts = cut_points(steps, 32);
            assert_eq!((cuts.len(), cuts[32]), (33, steps));
            assert!(cuts.windows(2).all(|pair| (steps / 32..=steps.div_ceil(32)).contains(&(pair[1] - pair[0]))));
        }
    }
}
