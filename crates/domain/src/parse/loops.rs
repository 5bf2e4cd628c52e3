//! Detects when a model keeps repeating itself.

use std::collections::HashSet;

/// Generation is stopped once this many tokens at the end of a reply are exactly periodic.
const TOKENS_TO_STOP: usize = 256;

/// Whether a reply that is still being generated is stuck in a loop, given its tokens so far.
pub fn is_stuck(tokens: &[u32]) -> bool {
    has_periodic_end(tokens, TOKENS_TO_STOP, 1024)
}

/// Whether a finished text loops: it ends with the same passage three times, or most of its 8-word phrases are repeats.
pub fn loops(text: &str) -> bool {
    const PHRASE_WORDS: usize = 8;
    let words: Vec<&str> = text.split_whitespace().collect();
    let distinct: HashSet<&[&str]> = words.windows(PHRASE_WORDS).collect();
    has_periodic_end(text.trim_end().as_bytes(), 60, 8192)
        || words.len() >= 4 * PHRASE_WORDS && 2 * distinct.len() < words.len() - PHRASE_WORDS + 1
}

/// Whether `items` ends with one sequence repeated at least three times, covering at least `min_length` items.
fn has_periodic_end<T: PartialEq>(items: &[T], min_length: usize, max_period: usize) -> bool {
    (1..=max_period.min(items.len() / 3)).any(|period| {
        let Some(start) = items.len().checked_sub(min_length.max(3 * period)) else { return false };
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
