//! Normalises the spelling of a free answer before it is split into tokens.

use super::pattern;
use regex_lite::{Captures, Regex};
use std::sync::LazyLock;

/// Alternative spellings and their standard forms. They are replaced in this order.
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

/// Marks a hyphen between two numbers or variables as a minus sign. It leaves `1e-05`, `5-year` and `well-known` alone.
const MINUS: (&str, &str) = (r"(\b[a-z]|[0-9][a-df-z]?|[)}\]²³])\s*-\s*([0-9(\\]|[a-z]\b)", "$1 − $2");

/// Patterns and their replacements, applied in this order. [`MINUS`] appears twice because its matches overlap in
/// `a-b-c`.
const REWRITES: [(&str, &str); 13] = [
    (r"([$€£][0-9][0-9.,]*) ?m\b", "$1 million"),
    (r"([$€£][0-9][0-9.,]*) ?bn?\b", "$1 billion"),
    (r"\\(?:boxed|text|textbf|mathbf|mathrm|left|right)\b|\\[,!$%()\[\]]|\{(,)\}|[$€£¥]|\*\*", "$1"),
    (r"\^\\circ\b|\^\{\\circ\}|\\[ ;]|\\q?quad\b", " "),
    (r"\b([cmk]?m|in|ft|units?)(\}?)\^(?:2\b|\{2\})", "$1²$2"),
    (r"\b([cmk]?m|in|ft|units?)(\}?)\^(?:3\b|\{3\})", "$1³$2"),
    (r"(\b(?:m|[a-z]{2,}))/(h|hr|s|kg|lb)\b|/(hour|sec|second|min|minute|day|week|month|year)\b", "$1 per $2$3"),
    (r"\bmph\b", "miles per hour"),
    // Adds spaces around the slashes of a date such as 1/2/2020, so that the date is not read as a fraction.
    (r"([0-9]+)/([0-9]+)/([0-9]+)", "$1 / $2 / $3"),
    (r"\ba (hundred|thousand|million|billion|dozen)\b", "one $1"),
    MINUS,
    MINUS,
    ("−", "-"),
];

/// The text in lower case and standard spelling, without currency symbols or LaTeX wrappers.
pub fn plain(text: &str) -> String {
    static FRACTION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"([0-9]?)\\[cdt]?frac\{\s*(-?[0-9]+)\s*\}\{\s*([0-9]+)\s*\}"));
    static PATTERNS: LazyLock<[(Regex, &str); REWRITES.len()]> =
        LazyLock::new(|| REWRITES.map(|(from, to)| (pattern(from), to)));
    let text = grouped_digits(&to_half_width(text));
    let text = text.replace(|mark: char| mark.is_whitespace() || "“”„‘’«»…—·°¿¡。，、！？：；（）".contains(mark), " ");
    let text = SPELLINGS.iter().fold(text.to_lowercase(), |text, (other, standard)| text.replace(other, standard));
    let apart = |parts: &Captures| {
        format!("{}{}{}/{} ", &parts[1], if parts[1].is_empty() { "" } else { " " }, &parts[2], &parts[3])
    };
    let text = FRACTION.replace_all(&text, apart).into_owned();
    PATTERNS.iter().fold(text, |text, (from, to)| from.replace_all(&text, *to).into_owned())
}

/// Converts full-width letters, digits and symbols to their ASCII forms.
pub fn to_half_width(text: &str) -> String {
    let convert =
        |mark: char| if ('！'..='～').contains(&mark) { char::from((mark as u32 - 0xfee0) as u8) } else { mark };
    text.chars().map(convert).collect()
}

/// Replaces the spaces in a number such as `1 250 000` with commas.
fn grouped_digits(text: &str) -> String {
    static SPACED: LazyLock<Regex> =
        LazyLock::new(|| pattern("(^|[^0-9,./])([0-9]{1,3}(?:[ \u{a0}\u{2009}\u{202f}][0-9]{3})+)($|[^0-9/])"));
    let join = |parts: &Captures| format!("{}{}{}", &parts[1], parts[2].replace(char::is_whitespace, ","), &parts[3]);
    SPACED.replace_all(text, join).into_owned()
}

/// Splits normalised text into what comes before the first equals sign and what comes after the last. Several
/// assignments, as in "x = 5, y = 3", are not split, and have an empty left side.
pub fn sides(text: &str) -> (&str, &str) {
    static ANOTHER: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"\\?(?:[a-z]|[^\x00-\x7F])[a-z0-9_{}()']*";
        pattern(&format!(r"=[^=]*(?:(?:[,;]|\band|\\\\)\s*{name}|[0-9]\s+[xyz])\s*="))
    });
    match text.split_once('=').zip(text.rsplit_once('=')) {
        Some(((left, _), (_, result))) if !text.contains(" or ") && !ANOTHER.is_match(text) => (left, result),
        _ => ("", text),
    }
}
