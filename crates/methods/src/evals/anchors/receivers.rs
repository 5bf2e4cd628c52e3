//! Receiver heads: the attention heads that single out a few steps, which shows as a high kurtosis.

use domain::trace::evidence::anchors::Receivers;

/// Attention from the next few steps is left out, since it shows only nearness.
pub const GAP: usize = 4;

/// Kurtosis needs a few values beyond the gap.
pub const MIN_STEPS: usize = GAP + 4;

/// The number of heads that count as receivers.
pub const HEADS: usize = 16;

/// `received` is the attention that each step receives, as `[layer][head][step]`.
pub fn of(received: &[Vec<Vec<f64>>]) -> Receivers {
    let kurtosis = |steps: &Vec<f64>| stats::excess_kurtosis(steps).unwrap_or(0.0);
    let mut heads = Vec::from_iter(received.iter().flatten().map(|steps| (kurtosis(steps), steps)));
    heads.sort_by(|a, b| b.0.total_cmp(&a.0));
    heads.truncate(HEADS);
    let steps = 0..heads.first().map_or(0, |(_, steps)| steps.len());
    Receivers {
        kurtosis: received.iter().map(|layer| layer.iter().map(|head| rounded(kurtosis(head))).collect()).collect(),
        attention: steps
            .filter_map(|step| stats::mean(heads.iter().map(|(_, steps)| steps[step])))
            .map(rounded)
            .collect(),
    }
}

/// Rounds to four significant digits. A long trace's graph has many thousands of numbers to store.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_steps_attention_is_averaged_over_the_heads_with_the_highest_kurtosis() {
        let (spiky, even) = (vec![0.1, 0.2, 0.1, 0.9, 0.15], vec![0.1, 0.2, 0.3, 0.4, 0.5]);
        let receivers = super::of(&[vec![even; 16], vec![spiky.clone(); 16]]);
        // scipy.stats.kurtosis
        assert_eq!([receivers.kurtosis[0][0], receivers.kurtosis[1][0]], [-1.3, 0.176]);
        assert_eq!(receivers.attention, spiky);
    }
}
