//! Holm's correction for multiple comparisons.

/// Holm's step-down adjustment of a family of p-values, returned in the order given.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let mut adjusted = vec![0.0; p_values.len()];
    let mut floor = 0.0_f64;
    for (rank, &index) in order.iter().enumerate() {
        floor = floor.max((order.len() - rank) as f64 * p_values[index]).min(1.0);
        adjusted[index] = floor;
    }
    adjusted
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_equals_statsmodels() {
        // multipletests(p, method="holm")
        let actual = super::holm(&[0.04, 0.01, 0.03, 0.6, 0.005]);
        let expected = [0.09, 0.04, 0.09, 0.6, 0.025];
        assert!(actual.iter().zip(expected).all(|(actual, expected)| (actual - expected).abs() < 1e-12), "{actual:?}");
    }
}
