//! Splits a free answer into tokens, each a number or a word. Numbers that are spelt out, such as "twenty-five", become
//! numbers.

use super::pattern;
use regex_lite::{Captures, Regex};
use std::{ops::Range, sync::LazyLock};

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

/// An answer as a list of tokens.
#[derive(Default, PartialEq)]
pub struct Tokens {
    pub all: Vec<Token>,
    /// The ranges of tokens that are inside significant brackets: `2(x + 1)` differs from `2x + 1`.
    groups: Vec<Range<usize>>,
}

/// A number, or a word or symbol.
#[derive(PartialEq)]
pub enum Token {
    Number(Number),
    Word(String),
}

/// A number, with the state needed to extend it word by word, as from "twenty" to "twenty five".
pub struct Number {
    pub value: f64,
    /// The digits of a whole number that was written in figures. There may be more than `value` can represent exactly.
    digits: Option<String>,
    /// The part that a later scale word does not multiply: the 2,000 in "two thousand five hundred".
    settled: f64,
    /// The next number in the text is added to `value` if it is below this limit. The limit is 10 after "twenty", and
    /// 100 after "hundred".
    room: f64,
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        let (a, b) = (self.value, other.value);
        let is_near = a == b || (a - b).is_finite() && (a - b).abs() <= 1e-14 * a.abs().max(b.abs());
        is_near && self.digits.as_ref().zip(other.digits.as_ref()).is_none_or(|(a, b)| a == b)
    }
}

impl Number {
    fn of(value: f64) -> Self {
        Self { value, digits: None, settled: 0.0, room: 0.0 }
    }

    fn add(&mut self, more: f64, room: f64) {
        *self = Self { value: self.value + more.copysign(self.value), digits: None, room, ..*self };
    }

    fn scale(&mut self, by: f64) {
        let kept = if self.settled == self.value || self.settled.abs() < by { 0.0 } else { self.settled };
        let value = kept + (self.value - kept) * by;
        let (settled, room) = (if by >= 1e3 { value } else { kept }, if by >= 1e2 { by } else { 0.0 });
        *self = Self { value, digits: None, settled, room };
    }
}

impl Tokens {
    /// Tokenises text that has been normalised. Punctuation and a leading article are dropped.
    pub fn of(text: &str) -> Self {
        static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
            let number = r"(?:[0-9]{1,3}(?:,[0-9]{3})+\b|[0-9]+)(?:\.[0-9]+)?|\B\.[0-9]+";
            let (signs, letters) = (r"[+*/^<>#√×÷\\≤≥≠±∞=|]|\B-|-\B", r"(?:[a-z]|[^\x00-\x7F√×÷≤≥≠±∞])+");
            pattern(&format!(
                r"((?:\B-)?(?:{number})(?:e[-+]?[0-9]+\b)?)(?:/([1-9][0-9]*))?|({letters}|{signs}|!)|[(\[{{}}\])]"
            ))
        });
        let negated = ["minus ", "negative "].iter().find_map(|sign| text.trim().strip_prefix(sign));
        let (text, mut tokens) = (negated.map_or(text.into(), |rest| format!("-{rest}")), Self::default());
        let (mut opened, mut last_sign, mut end) = (Vec::new(), 0, 0);
        for captures in TOKEN.captures_iter(&text) {
            let span = captures.get(0).map_or(0..0, |whole| whole.range());
            match &captures[0] {
                // An exclamation mark is a factorial only after a digit.
                "!" if !text[..span.start].ends_with(|last: char| last.is_ascii_digit()) => {}
                "(" | "[" | "{" => opened.push(tokens.all.len()),
                ")" | "]" | "}" => {
                    let start = opened.pop().filter(|&start| last_sign > start);
                    tokens.groups.extend(start.map(|start| start..tokens.all.len()));
                }
                _ => {
                    if text[end..span.end].contains(['+', '-', '*', '/', '×', '÷', '±']) {
                        last_sign = tokens.all.len();
                    }
                    tokens.take(&captures, &text[end..span.start]);
                }
            }
            end = span.end;
        }
        // Only an article that starts a longer answer is dropped. "A" alone is an answer, and so is "vitamin A".
        if matches!(&tokens.all[..], [Token::Word(first), _, ..] if ["a", "an", "the"].contains(&first.as_str())) {
            tokens.all.remove(0);
            tokens.groups.iter_mut().for_each(|group| *group = group.start.saturating_sub(1)..group.end - 1);
        }
        tokens.groups.dedup();
        tokens.groups.retain(|group| group.len() < tokens.all.len());
        tokens
    }

    /// Adds a match as a new token, or merges it into the number before it. `gap` is the text since the previous match.
    fn take(&mut self, captures: &Captures, gap: &str) {
        let value = |group: usize| captures.get(group)?.as_str().replace(',', "").parse::<f64>().ok();
        let word = captures.get(3).map_or("", |word| word.as_str());
        let tens = TENS.split(' ').position(|name| name == word).map(|index| (20 + 10 * index, 10.0));
        let small = SMALL.split(' ').position(|name| name == word).map(|small| (small, 0.0)).or(tens);
        // A "k" that is separated from its number means kelvins, and not thousands.
        let scale = SCALES.iter().find(|(name, _)| *name == word && (word != "k" || gap.is_empty()));
        let is_proper = value(1).zip(value(2)).is_some_and(|(above, below)| 0.0 < above && above < below);
        match (value(1), small, scale, self.all.last_mut()) {
            // A model that keeps repeating digits can write a number too large for `f64`. Such a number is compared as
            // a word.
            (Some(number), ..) if !(number * value(2).unwrap_or(1.0)).is_finite() => {
                self.all.push(Token::Word(captures[0].replace(',', "")));
            }
            (Some(above), .., Some(Token::Number(whole)))
                if is_proper && whole.value.fract() == 0.0 && gap.trim().is_empty() =>
            {
                whole.add(above / value(2).unwrap_or(1.0), 0.0);
            }
            (Some(more), .., Some(Token::Number(number)))
                if value(2).is_none() && (1.0..number.room).contains(&more) && gap.trim().is_empty() =>
            {
                number.add(more, 0.0);
            }
            (Some(number), ..) => {
                let number = Number::of(number / value(2).unwrap_or(1.0));
                self.all.push(Token::Number(Number { digits: whole_digits(&captures[0]), ..number }));
            }
            (_, Some((small @ 1.., room)), _, Some(Token::Number(number))) if (small as f64) < number.room => {
                number.add(small as f64, room);
            }
            (_, Some((small, room)), ..) => self.all.push(Token::Number(Number { room, ..Number::of(small as f64) })),
            (_, _, Some(&(_, scale)), Some(Token::Number(number))) => number.scale(scale),
            _ => self.all.push(Token::Word(word.into())),
        }
    }
}

/// The digits of a whole number, without its sign, commas or leading zeros. `None` for any other number.
fn whole_digits(number: &str) -> Option<String> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = whole.trim_start_matches(['-', '0', ',']).replace(',', "");
    (digits.bytes().all(|byte| byte.is_ascii_digit()) && fraction.bytes().all(|byte| byte == b'0')).then_some(digits)
}
