//! Decides when a step has been resampled enough.

/// Whether the standard error of the change in each answer's share is at most `tolerance`. `without` and `with` are the
/// answers with another step in this one's place, and with the step itself.
///
/// The shares come from both sets pooled. A rule that looked at the difference between the sets would tend to stop when
/// chance had made them differ, and so would bias the score.
pub fn is_known(without: &[usize], with: &[usize], tolerance: f64) -> bool {
    let pooled = [without, with].concat();
    let variance = |answer: &usize| {
        // Half an answer is added on either side, so that a few equal answers do not count as certainty.
        let share = (pooled.iter().filter(|other| *other == answer).count() as f64 + 0.5) / (pooled.len() as f64 + 1.0);
        share * (1.0 - share) * (1.0 / without.len() as f64 + 1.0 / with.len() as f64)
    };
    !without.is_empty() && !with.is_empty() && pooled.iter().all(|answer| variance(answer).sqrt() <= tolerance)
}

#[cfg(test)]
mod tests {
    use super::is_known;

    #[test]
    fn equal_answers_are_soon_known_and_split_ones_take_many_samples() {
        // With eight equal answers on each side, the error is √(16.5 × 0.5 / 17² × 2 / 8) = 0.0845.
        assert!(is_known(&[1; 8], &[1; 8], 0.085) && !is_known(&[1; 8], &[1; 8], 0.084));
        // With an even split of n on each side, it is √(0.25 × 2 / n).
        assert!(!is_known(&[0; 49], &[1; 49], 0.1) && is_known(&[0; 51], &[1; 51], 0.1));
        assert!(!is_known(&[], &[1; 100], 0.1) && !is_known(&[1; 100], &[1; 100], 0.0));
    }
}
