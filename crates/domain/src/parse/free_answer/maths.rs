//! Reads an answer as mathematics: normalises its notation, separates its unit, and evaluates the rest.

use super::{expression::Value, latex, normalise::to_half_width, pattern};
use regex_lite::Regex;
use std::sync::LazyLock;

/// The maximum length in bytes of an answer that is parsed as mathematics. It bounds the parser's time and depth. A
/// longer answer is compared word by word.
const MAX_LENGTH: usize = 300;

/// Patterns that normalise notation, with their replacements. They are applied in this order.
const REWRITES: [(&str, &str); 18] = [
    (r"(sin|cos|tan|cot|sec|csc)\s*(\()?\s*([0-9.]+)\s*(?:\^\{?\\circ\}?|°)", r"$1$2($3\pi/180)"),
    (r"\\\\", " ↵ "),
    (r"\\(?:left|right|big|Big|displaystyle|boxed|mathbf)\b|\\[,!;()\[\]]|\\?\$|\*\*|\^\{?\\circ\}?|°", ""),
    (r"\\ |\\q?quad\b|~", " "),
    (r"\\(?:text|mbox|mathrm)\{\s*(or|and)\s*\}|\b(?:or|and)\b|;", ", "),
    (r",\s*,", ","),
    (r"\{,\}", ""),
    (r"\\[cdt]frac", r"\frac"),
    (r"(^|[^0-9.^_])([0-9]+)\s*\\frac\{([0-9]+)\}\{([0-9]+)\}", "$1($2+$3/$4)"),
    (r"(^|[^0-9.^_])([0-9]+) ([0-9]+)/([0-9]+)", "$1($2+$3/$4)"),
    (r"\\(?:times|cdot)|[×·]", "*"),
    (r"\\div|÷", "/"),
    (r"\\leq?(?:slant)?\b|<=", "≤"),
    (r"\\geq?(?:slant)?\b|>=", "≥"),
    (r"\\neq?\b|!=", "≠"),
    (r"\\pm|\+/-", "±"),
    (r"[−–]", "-"),
    (r"^\s*[a-z]\s*(?:\\in\b|∈)", ""),
];

const SYMBOLS: [(char, &str); 6] =
    [('π', r"\pi "), ('√', r"\sqrt "), ('∞', r"\infty "), ('∪', r"\cup "), ('²', "^2"), ('³', "^3")];

/// An answer that was parsed as mathematics.
pub struct Maths {
    value: Value,
    /// The words after the value.
    unit: String,
    pub is_percentage: bool,
    /// Whether inequalities are joined by "or", and whether they are joined by "and".
    joints: [bool; 2],
}

impl Maths {
    /// Parses an answer. Returns `None` for words, for a date and for a range of numbers.
    pub fn read(text: &str) -> Option<Self> {
        static PATTERNS: LazyLock<[(Regex, &str); REWRITES.len()]> =
            LazyLock::new(|| REWRITES.map(|(from, to)| (pattern(from), to)));
        static UNIT: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"(?:\\(?:text|mbox|mathrm)\{[a-zA-Z ./]*\}(?:\^\{?[23]\}?)?|(?: [a-z]{4,})+|\\?%)[ }]*$")
        });
        static DATE_OR_RANGE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[0-9]+(?:-[0-9]+|[-/][0-9]+[-/][0-9]+)$"));
        static THOUSANDS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[^(\[,]*\b[0-9]{1,3}(?:,[0-9]{3})+\b[^,]*$"));
        if text.len() > MAX_LENGTH
            || text.chars().all(|mark| mark.is_ascii_alphabetic() || mark == ' ') && text.len() > 1
        {
            return None;
        }
        let has_word = |word: &str| text.split(|mark: char| !mark.is_alphabetic()).any(|part| part == word);
        let joints = ["or", "and"].map(has_word);
        let text = SYMBOLS.iter().fold(to_half_width(text), |text, (symbol, name)| text.replace(*symbol, name));
        let text = PATTERNS.iter().fold(text, |text, (from, to)| from.replace_all(&text, *to).into_owned());
        let text = latex::without_outer_braces(text.trim().trim_end_matches('.'));
        let (text, unit) = text.split_at(UNIT.find(text).map_or(text.len(), |unit| unit.start()));
        if DATE_OR_RANGE.is_match(text) {
            return None;
        }
        let text = if THOUSANDS.is_match(text) { text.replace(',', "") } else { text.into() };
        let value = match text.contains('±') {
            false => latex::parse(&text)?,
            true => {
                let [plus, minus] = ["+", "-"].map(|sign| latex::parse(&text.replace('±', sign)).map(Value::members));
                Value::Set([plus?, minus?].concat())
            }
        };
        let words =
            unit.rsplit_once("text").map_or(unit, |(_, words)| words).replace(|mark: char| !mark.is_alphanumeric(), "");
        let has_inequalities = value.clone().members().iter().any(|member| matches!(member, Value::Inequalities(_)));
        let joints = joints.map(|has| has && has_inequalities);
        Some(Self { value, joints, unit: words, is_percentage: unit.contains('%') })
    }

    /// Whether two answers have the same value and compatible units. A percentage such as 25% equals both 25 and 0.25.
    pub fn equals(&self, other: &Self) -> bool {
        let is_share = |percentage: &Self, plain: &Self| match &percentage.value {
            Value::Scalar(samples) if percentage.is_percentage && !plain.is_percentage => {
                Value::Scalar(samples.map(|value| value / 100.0)).equals(&plain.value)
            }
            _ => false,
        };
        let units_agree = self.unit.is_empty() || other.unit.is_empty() || self.unit == other.unit;
        let are_opposed = self.joints[0] != self.joints[1] && self.joints == [other.joints[1], other.joints[0]];
        units_agree
            && !are_opposed
            && (self.value.equals(&other.value) || is_share(self, other) || is_share(other, self))
    }

    /// Whether the answer is a tuple, a set, a union or an inequality, instead of one expression or equation.
    pub fn has_parts(&self) -> bool {
        !matches!(self.value, Value::Scalar(_) | Value::Equation { .. })
    }

    pub fn is_unsolved_equation(&self) -> bool {
        matches!(self.value, Value::Equation { is_solved: false, .. })
    }
}
