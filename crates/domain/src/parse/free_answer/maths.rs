//! Reads an answer as mathematics: normalises its notation, separates its unit, and evaluates the rest.

use super::{latex, pattern, spelling::narrow};
use num_complex::Complex64;
use regex_lite::Regex;
use std::sync::LazyLock;

/// The maximum length in bytes of an answer that is parsed as mathematics. It bounds the parser's time and depth. A
/// longer answer is compared word by word.
const MAX_LENGTH: usize = 300;

/// An expression's value at each of the three sample points.
pub type Samples = [Complex64; 3];

/// An evaluated piece of mathematics.
#[derive(Clone)]
pub enum Value {
    Scalar(Samples),
    /// A tuple, an interval or a matrix, with its opening and closing brackets. The order of its members matters.
    Ordered([char; 2], Vec<Value>),
    /// A set, or a list of solutions.
    Set(Vec<Value>),
    Union(Vec<Value>),
    Equation {
        left: Samples,
        right: Box<Value>,
        /// Whether the left side is a single variable or function.
        is_solved: bool,
    },
    /// Inequalities, each as an expression and how it compares with zero: `>`, `≥` or `≠`.
    Inequalities(Vec<(Samples, char)>),
}

/// An answer that was parsed as mathematics.
pub struct Maths {
    value: Value,
    /// The words after the value.
    unit: String,
    pub is_percentage: bool,
    /// Whether inequalities are joined by "or", and whether they are joined by "and".
    joints: [bool; 2],
}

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
        let text = SYMBOLS.iter().fold(narrow(text), |text, (symbol, name)| text.replace(*symbol, name));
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

impl Value {
    /// The members of a set. Any other value is its own only member.
    fn members(self) -> Vec<Self> {
        if let Self::Set(members) = self { members } else { vec![self] }
    }

    fn equals(&self, other: &Self) -> bool {
        use Value::*;
        match (self, other) {
            (Scalar(a), Scalar(b)) => are_near(a, b),
            (Ordered(marks, a), Ordered(other_marks, b)) => {
                marks == other_marks && a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.equals(b))
            }
            (Set(a), Set(b)) | (Union(a), Union(b)) => same_members(a, b, Self::equals),
            (Equation { left: a, right: a_right, .. }, Equation { left: b, right: b_right, .. }) => {
                match (&**a_right, &**b_right) {
                    (Scalar(a_right), Scalar(b_right)) => {
                        ratio(&difference(a, a_right), &difference(b, b_right)).is_some()
                    }
                    _ => are_near(a, b) && a_right.equals(b_right),
                }
            }
            (Equation { right, .. }, value) | (value, Equation { right, .. }) => right.equals(value),
            (Inequalities(a), Inequalities(b)) => same_members(a, b, |(a, sign), (b, other_sign)| {
                sign == other_sign && ratio(a, b).is_some_and(|ratio| ratio.re > 0.0 || *sign == '≠')
            }),
            (Set(members), value) | (value, Set(members)) => members.iter().all(|member| member.equals(value)),
            _ => false,
        }
    }
}

/// Whether every member of each list has a match in the other list.
fn same_members<T>(first: &[T], second: &[T], is_like: impl Fn(&T, &T) -> bool) -> bool {
    let covers = |list: &[T], other: &[T]| list.iter().all(|a| other.iter().any(|b| is_like(a, b)));
    covers(first, second) && covers(second, first)
}

/// Whether two expressions are equal at every sample point, allowing for rounding error.
pub fn are_near(first: &Samples, second: &Samples) -> bool {
    // Whole numbers below 2^53 are exact, so they get no margin.
    let is_exact = |x: &Complex64| x.im == 0.0 && x.re.fract() == 0.0 && x.re.abs() < 9e15;
    let margin = |a, b| if is_exact(a) && is_exact(b) { 0.0 } else { 1e-12 * a.norm().max(b.norm()) };
    first.iter().zip(second).all(|(a, b)| (a - b).norm() <= margin(a, b))
}

pub fn difference(first: &Samples, second: &Samples) -> Samples {
    std::array::from_fn(|point| first[point] - second[point])
}

/// The non-zero constant `c` for which `first = c * second`, if there is one.
fn ratio(first: &Samples, second: &Samples) -> Option<Complex64> {
    let ratio = first[0] / second[0];
    let is_constant = first.iter().zip(second).all(|(a, b)| (a - ratio * b).norm() <= 1e-9 * a.norm());
    (ratio.is_finite() && ratio.norm() > 0.0 && is_constant).then_some(ratio)
}
