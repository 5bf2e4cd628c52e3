//! Tells when a model keeps repeating itself.

use std::collections::HashSet;

/// A reply that is being written is stopped once so many of its tokens are exactly periodic.
const TOKENS_TO_STOP: usize = 256;

/// Whether a reply that has these tokens so far is caught in a loop.
pub fn is_stuck(tokens: &[u32]) -> bool {
    has_periodic_end(tokens, TOKENS_TO_STOP, 1024)
}

/// A text loops if it ends in the same stretch three times over, or if most of its phrases are repeats.
pub fn loops(text: &str) -> bool {
    const PHRASE: usize = 8;
    let words: Vec<&str> = text.split_whitespace().collect();
    let distinct: HashSet<&[&str]> = words.windows(PHRASE).collect();
    has_periodic_end(text.trim_end().as_bytes(), 60, 8192)
        || words.len() >= 4 * PHRASE && 2 * distinct.len() < words.len() - PHRASE + 1
}

/// Whether at least `shortest` items at the end are one stretch, three times or more.
fn has_periodic_end<T: PartialEq>(items: &[T], shortest: usize, longest_period: usize) -> bool {
    (1..=longest_period.min(items.len() / 3)).any(|period| {
        let Some(start) = items.len().checked_sub(shortest.max(3 * period)) else { return false };
        items[start..].iter().zip(&items[start + period..]).rev().all(|(earlier, later)| earlier == later)
    })
}

#[cfg(test)]
mod tests {
    use super::is_stuck;

    #[test]
    fn a_reply_is_stopped_after_256_periodic_tokens_and_three_periods() {
        for (period, enough) in [(1, 256), (7, 256), (200, 600)] {
            let tokens: Vec<u32> = (1000..1040).chain((0..period).cycle().take(700)).collect();
            assert_eq!((0..tokens.len()).find(|&length| is_stuck(&tokens[..length])), Some(40 + enough));
        }
    }
}
