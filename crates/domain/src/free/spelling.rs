//! Gives a free answer one spelling, before it is cut into pieces.

use super::pattern;
use regex_lite::{Captures, Regex};
use std::sync::LazyLock;

/// Other ways to write the same, in the order that they are replaced.
const SPELLINGS: [(&str, &str); 14] = [
    ("−", "-"),
    ("–", "-"),
    ("<=", "≤"),
    (">=", "≥"),
    ("!=", "≠"),
    ("½", r"\frac{1}{2}"),
    ("¼", r"\frac{1}{4}"),
    ("¾", r"\frac{3}{4}"),
    (" and a half", " 1/2"),
    ("millions", "million"),
    ("billions", "billion"),
    ("hundred and ", "hundred "),
    ("thousand and ", "thousand "),
    ("million and ", "million "),
];

/// Between two numbers or variables, a hyphen is a minus sign. It is none in `1e-05`, `5-year` or `well-known`.
const MINUS: (&str, &str) = (r"(\b[a-z]|[0-9][a-df-z]?|[)}\]²³])\s*-\s*([0-9(\\]|[a-z]\b)", "$1 − $2");

/// Patterns and their replacements, in order. A minus takes the next one's left side, so it needs two passes.
const REWRITES: [(&str, &str); 12] = [
    (r"([$€£][0-9][0-9.,]*) ?m\b", "$1 million"),
    (r"([$€£][0-9][0-9.,]*) ?bn?\b", "$1 billion"),
    (r"\\(?:boxed|text|textbf|mathbf|mathrm|left|right)\b|\\[,!$%()\[\]]|\{(,)\}|[$€£¥]|\*\*", "$1"),
    (r"\^\\circ\b|\^\{\\circ\}|\\[ ;]|\\q?quad\b", " "),
    (r"\b([cmk]?m|in|ft|units?)(\}?)\^(?:2\b|\{2\})", "$1²$2"),
    (r"\b([cmk]?m|in|ft|units?)(\}?)\^(?:3\b|\{3\})", "$1³$2"),
    (r"(\b(?:m|[a-z]{2,}))/(h|hr|s|kg|lb)\b|/(hour|sec|second|min|minute|day|week|month|year)\b", "$1 per $2$3"),
    // A date is no fraction.
    (r"([0-9]+)/([0-9]+)/([0-9]+)", "$1 / $2 / $3"),
    (r"\ba (hundred|thousand|million|billion|dozen)\b", "one $1"),
    MINUS,
    MINUS,
    ("−", "-"),
];

/// In lower case, without currency signs and LaTeX's wrappers.
pub fn plain(text: &str) -> String {
    static FRACTION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"([0-9]?)\\[dt]?frac\{\s*(-?[0-9]+)\s*\}\{\s*([0-9]+)\s*\}"));
    static PATTERNS: LazyLock<[(Regex, &str); REWRITES.len()]> =
        LazyLock::new(|| REWRITES.map(|(from, to)| (pattern(from), to)));
    let text = text.replace(|mark: char| mark.is_whitespace() || "“”„‘’«»…—·°¿¡。，、！？：；（）".contains(mark), " ");
    let text = SPELLINGS.iter().fold(text.to_lowercase(), |text, (other, own)| text.replace(other, own));
    let apart = |found: &Captures| {
        format!("{}{}{}/{} ", &found[1], if found[1].is_empty() { "" } else { " " }, &found[2], &found[3])
    };
    let text = FRACTION.replace_all(&text, apart).into_owned();
    PATTERNS.iter().fold(text, |text, (from, to)| from.replace_all(&text, *to).into_owned())
}

/// What stands before the first equals sign of a plain text, and after the last. Several assignments are one result.
pub fn sides(text: &str) -> (&str, &str) {
    static ANOTHER: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"\\?(?:[a-z]|[^\x00-\x7F])[a-z0-9_{}()']*";
        pattern(&format!(r"=[^=]*(?:(?:[,;]|\band|\\\\)\s*{name}|[0-9]\s+[xyz])\s*="))
    });
    match text.split_once('=').zip(text.rsplit_once('=')) {
        Some(((subject, _), (_, result))) if !text.contains(" or ") && !ANOTHER.is_match(text) => (subject, result),
        _ => ("", text),
    }
}
