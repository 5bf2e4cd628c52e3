//! Text utilities that the tests, the controls and the task solvers share.

mod content_words;
mod length;

pub use content_words::content_words;
pub use length::LengthBand;

use regex::Regex;
use std::sync::LazyLock;

/// Compiles a regular expression that is written in the source. Panics if it is invalid.
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("valid pattern")
}

/// The words of a text, in lower case and without punctuation.
pub fn words(text: &str) -> Vec<String> {
    text.split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// Whether the text has a phrase that admits an error, such as "wait," or "my mistake".
pub fn has_correction(continuation: &str) -> bool {
    static PHRASE: LazyLock<Regex> = LazyLock::new(|| {
        let phrases = "wait[,.!]|oops|correction|(?:a|my|that) (?:mistake|error|typo)|miscalculat|misread|I meant|\
            (?:that|this|which)(?:'s| is| was) (?:wrong|incorrect|not (?:right|correct))|actually,|let me (?:correct|redo|fix)";
        pattern(&format!(r"(?i)\b(?:{phrases})"))
    });
    PHRASE.is_match(continuation)
}
