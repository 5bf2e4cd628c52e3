//! Whether two free answers are the same: a number however it is written, or the same words.

// Pages compare answers too, and the full crate would be a quarter of their download.
use regex_lite::Regex;
use std::sync::LazyLock;

const SMALL: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen \
    sixteen seventeen eighteen nineteen";

const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";

const SCALES: [(&str, f64); 9] = [
    ("hundred", 1e2),
    ("thousand", 1e3),
    ("k", 1e3),
    ("million", 1e6),
    ("billion", 1e9),
    ("trillion", 1e12),
    ("dozen", 12.0),
    ("half", 0.5),
    ("halves", 0.5),
];

/// Beside a number, these make another of it.
const HEDGES: &str =
    "not no than least most over under or and negative minus squared cubed pi third thirds quarter quarters x y z n i";

#[derive(Debug, PartialEq)]
enum Piece {
    Number(Number),
    Word(String),
}

#[derive(Debug)]
struct Number {
    value: f64,
    /// Of a whole number that is written out. It may have more than `value` can hold.
    digits: Option<String>,
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        let (a, b) = (self.value, other.value);
        let is_near = a == b || (a - b).is_finite() && (a - b).abs() <= 1e-14 * a.abs().max(b.abs());
        is_near && self.digits.as_ref().zip(other.digits.as_ref()).is_none_or(|(a, b)| a == b)
    }
}

/// A number may have words around it, as "she has 5 apples" is 5. Units, where both give one, must agree.
pub fn same(first: &str, second: &str) -> bool {
    let (first, second) = (pieces(first), pieces(second));
    let is_among_words = |plain: &[Piece], wordy: &[Piece]| match (quantity(plain), quantity(wordy)) {
        (Some(([], number, unit)), Some((_, other, other_unit))) => {
            number == other && unit.first().zip(other_unit.first()).is_none_or(|(a, b)| a == b)
        }
        _ => false,
    };
    first == second || is_among_words(&first, &second) || is_among_words(&second, &first)
}

/// The value of an answer that is a number, with or without a unit.
pub fn number(text: &str) -> Option<f64> {
    match quantity(&pieces(text))? {
        ([], Piece::Number(number), _) if number.value.is_finite() => Some(number.value),
        _ => None,
    }
}

/// The words before an answer's only number, the number, and the words after it.
fn quantity(pieces: &[Piece]) -> Option<(&[Piece], &Piece, &[Piece])> {
    let at = pieces.iter().position(|piece| matches!(piece, Piece::Number(_)))?;
    let is_plain = |piece: &Piece| matches!(piece, Piece::Word(word) if word.starts_with(char::is_alphabetic) && !word.contains('π') && HEDGES.split(' ').all(|hedge| hedge != word));
    let (before, after) = (&pieces[..at], &pieces[at + 1..]);
    before.iter().chain(after).all(is_plain).then_some((before, &pieces[at], after))
}

/// Case, articles, punctuation, currency signs and LaTeX's wrappers are dropped. Of a sum, only its result is kept.
fn pieces(text: &str) -> Vec<Piece> {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let number = r"(?:[0-9]{1,3}(?:,[0-9]{3})+\b|[0-9]+)(?:\.[0-9]+)?|\B\.[0-9]+";
        let (signs, letters) = (r"[+*/^<>#√×÷\\≤≥≠±∞=]|\B-|-\B", r"(?:[a-z]|[^\x00-\x7F√×÷≤≥≠±∞])+");
        [
            r"\\[dt]?frac\{\s*(-?[0-9]+)\s*\}\{\s*([0-9]+)\s*\}".into(),
            r"\\(?:boxed|text|textbf|mathbf|mathrm|left|right)\b|\\[,!$%]|\{(,)\}|[$€£¥]|\*\*".into(),
            format!(r"((?:\B-)?(?:{number})(?:e[-+]?[0-9]+\b)?)(?:/([1-9][0-9]*))?|({letters}|{signs})"),
        ]
        .map(|pattern: String| Regex::new(&pattern).expect("valid pattern"))
    });
    let [fraction, wrapper, piece] = &*PATTERNS;
    let text = text.replace(|mark: char| mark.is_whitespace() || "“”„‘’«»…—·°¿¡。，、！？：；（）".contains(mark), " ");
    let text = text.to_lowercase().replace(['−', '–'], "-").replace("<=", "≤").replace(">=", "≥").replace("!=", "≠");
    let text = if text.contains(" or ") { &text } else { text.rsplit('=').next().unwrap_or_default() };
    let text = ["minus ", "negative "]
        .iter()
        .find_map(|sign| text.trim().strip_prefix(sign))
        .map_or(text.into(), |rest| format!("-{rest}"));
    let text = wrapper.replace_all(&fraction.replace_all(&text, "$1/$2"), "$1").into_owned();
    let (mut pieces, mut before) = (Vec::new(), "");
    for found in piece.captures_iter(&text) {
        let value = |group: usize| found.get(group)?.as_str().replace(',', "").parse::<f64>().ok();
        let word = found.get(3).map_or("", |word| word.as_str());
        let tens = TENS.split(' ').position(|own| own == word).map(|index| 20 + 10 * index);
        let (small, scale) =
            (SMALL.split(' ').position(|own| own == word).or(tens), SCALES.iter().find(|own| own.0 == word));
        let follows_tens = TENS.split(' ').any(|own| own == before);
        before = word;
        let worked_out = |value: f64| Number { value, digits: None };
        match (value(1), small, scale, pieces.last_mut()) {
            // A model that loops can write a number of any length.
            (Some(number), ..) if !(number * value(2).unwrap_or(1.0)).is_finite() => {
                pieces.push(Piece::Word(found[0].replace(',', "")));
            }
            (Some(number), ..) => {
                let value = number / value(2).unwrap_or(1.0);
                pieces.push(Piece::Number(Number { value, digits: whole_digits(&found[0]) }));
            }
            (_, Some(units @ 1..=9), _, Some(Piece::Number(number))) if follows_tens => {
                *number = worked_out(number.value + units as f64);
            }
            (_, Some(small), ..) => pieces.push(Piece::Number(worked_out(small as f64))),
            (_, _, Some((_, scale)), Some(Piece::Number(number))) => *number = worked_out(number.value * scale),
            _ => pieces.push(Piece::Word(word.into())),
        }
    }
    // "A" alone is an answer, and so is the last word of "vitamin A".
    if matches!(&pieces[..], [Piece::Word(first), _, ..] if ["a", "an", "the"].contains(&first.as_str())) {
        pieces.remove(0);
    }
    pieces
}

fn whole_digits(number: &str) -> Option<String> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = whole.trim_start_matches(['-', '0', ',']).replace(',', "");
    (digits.bytes().all(|byte| byte.is_ascii_digit()) && fraction.bytes().all(|byte| byte == b'0')).then_some(digits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_the_same_however_it_is_written() {
        for (first, second) in [
            ("1000", "$1,000.00"),
            ("1000", r"\boxed{1{,}000}"),
            ("72", "72 clips"),
            ("72", "she sold 72 clips altogether"),
            ("7", "3 + 4 = **7**"),
            ("0.5", r"\frac{1}{2}"),
            (".5", "1/2"),
            ("-3", "−3"),
            ("-3", "-$3"),
            ("2500000", "2.5 million"),
            ("12", "Twelve"),
            ("25", "twenty-five"),
            ("-5", "minus 5"),
            ("-5", "–5"),
            ("0.00001", "1e-05"),
            ("5000", "$5k"),
            ("0.5", "one half"),
            ("x <= 5", "x ≤ 5"),
            ("50", "50%"),
            ("The Eiffel Tower.", "eiffel  tower"),
            ("“Café”", "café"),
            ("well-known", "well known"),
            ("12345678901234567890", "12,345,678,901,234,567,890.0"),
            ("1e20", "100000000000000000000"),
            ("1e999", "1e999"),
        ] {
            assert!(same(first, second) && same(second, first), "{first} and {second}");
        }
    }

    #[test]
    fn answers_that_only_look_alike_differ() {
        for (first, second) in [
            ("3", "-3"),
            ("7", "7.5"),
            ("15", "1,5"),
            ("1000000001", "1000000002"),
            ("1234567890123456", "1234567890123457"),
            ("12345678901234567890", "12,345,678,901,234,567,891"),
            ("5", "1e999"),
            ("5", &*"9".repeat(400)),
            ("5", "1e308 million"),
            ("5", "5 million"),
            ("5", "5 or 6"),
            ("5", "not 5"),
            ("5", "minus 5"),
            ("5", "5 trillion"),
            ("7", "7 dozen"),
            ("2", "2π"),
            ("2", "2x"),
            ("1", "1½"),
            ("12", "12²"),
            ("3", "x = 2 or x = 3"),
            ("x <= 5", "x >= 5"),
            ("5", "more than 5"),
            ("5", "x + 5"),
            ("2", r"\sqrt{2} / 2"),
            ("5 km", "5 m"),
            ("3 May", "3 June"),
            ("Apollo 11", "Soyuz 11"),
            ("vitamin A", "vitamin"),
            ("北京", "南京"),
            ("C", "C++"),
            ("x - 1", "x + 1"),
        ] {
            assert!(!same(first, second) && !same(second, first), "{first} and {second}");
        }
    }
}
