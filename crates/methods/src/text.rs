//! What several tests do with plain text.

use regex::Regex;

/// For a pattern that is part of the source.
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("valid pattern")
}

/// In lower case, without punctuation.
pub fn words(text: &str) -> Vec<String> {
    text.split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}
