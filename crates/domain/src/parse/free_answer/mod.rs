//! Decides whether two free-text answers are equal. Start at [`same`].
//!
//! Mathematics is compared by value (`maths`, `latex`, `expression`). Anything else is normalised (`normalise`), split
//! into numbers and words (`tokens`), and compared with its units converted (`units`). `extract` finds where an answer
//! ends in its line.

mod latex;
mod maths;
mod pieces;
mod spelling;
mod units;
mod value;

pub(crate) use spelling::narrow;
pub(crate) use value::{boxed, value_in};

use maths::Maths;
use pieces::{Piece, Pieces};
// The dashboard compares answers too, and the full `regex` crate would be a quarter of its download.
use regex_lite::Regex;

/// Words that change a number's meaning when they come before or after it, as in "not 5" or "5 squared".
const HEDGES: &str = "not no never cannot than least most over under or and plus negative minus squared cubed \
    factorial root sqrt pi third thirds quarter quarters fourth fourths fifth fifths sixth sixths seventh sevenths \
    eighth eighths ninth ninths tenth tenths hundredth hundredths x y z n i";

/// Words that change a number's meaning only when they come before it. After it they may be part of a unit, as in "5
/// square metres".
const OPERATIONS: &str = "half twice double triple thrice times square cube reciprocal inverse power multiple log ln exp \
    sin cos tan below above beyond exceeds except";

/// Single letters that can be a unit. Any other Latin or Greek letter after a number is a variable.
const UNIT_LETTERS: &str = "c f g h j k l m s v w ω";

/// Words that cannot end a unit, so the next word is part of the unit too.
const UNIT_PREFIXES: &str = "square cubic per degrees";

/// The symbols and words for each currency.
const CURRENCIES: [&str; 6] = ["$ dollar dollars", "€ euro euros", "£", "¥", "¢ cent cents", "penny pence"];

/// Whether `said` matches the gold answer. If the gold answer is an unsolved equation such as `a + b = 0`, one side of
/// it is not enough.
pub fn matches(said: &str, gold: &str) -> bool {
    same(said, gold) && (said.contains('=') || !Maths::read(gold).is_some_and(|gold| gold.is_unsolved_equation()))
}

/// Whether two answers are equal, however each is written.
pub fn same(first: &str, second: &str) -> bool {
    let Some((first_maths, second_maths)) = Maths::read(first).zip(Maths::read(second)) else {
        return same_words(first, second);
    };
    // Plain numbers go to `same_words`, which checks every digit of a whole number, and also units and currencies.
    if let Some((a, b)) = number(first).zip(number(second)) {
        let (percent, plain) = if first_maths.is_percentage { (a, b) } else { (b, a) };
        let is_its_share =
            first_maths.is_percentage != second_maths.is_percentage && units::is_near(percent / 100.0, plain);
        return same_words(first, second) || is_its_share;
    }
    // The maths parser reads the unit in "5 m" as a variable, so simple answers are also compared as words.
    first_maths.equals(&second_maths)
        || !first_maths.has_parts() && !second_maths.has_parts() && same_words(first, second)
}

/// Compares two answers word by word. A number may have words around it, so "she has 5 apples" equals 5. If both
/// answers have a unit, or both have a left side of an equation, those must agree.
fn same_words(first: &str, second: &str) -> bool {
    let is_among_words = |plain: &Pieces, wordy: &Pieces| match (quantity(&plain.all), quantity(&wordy.all)) {
        (Some(([], number, unit)), Some((_, other, other_unit))) => match units::ratio(unit, other_unit) {
            Some(1.0) => number == other,
            Some(ratio) => {
                matches!((number, other), (Piece::Number(a), Piece::Number(b)) if units::is_near(a.value * ratio, b.value))
            }
            None => number == other && units_agree(unit, other_unit),
        },
        _ => false,
    };
    let is_other_money = currency(first).zip(currency(second)).is_some_and(|(a, b)| a != b);
    let [(left, first), (other_left, second)] = [first, second].map(read);
    let is_other_variable = unknowns(&left.all).zip(unknowns(&other_left.all)).is_some_and(|(a, b)| a != b);
    let is_alike = first == second || is_among_words(&first, &second) || is_among_words(&second, &first);
    is_alike && !is_other_money && !is_other_variable
}

/// The value of an answer that is a number, with or without a unit.
pub fn number(text: &str) -> Option<f64> {
    // The comma in `(1,200)` separates a pair, and is not a thousands separator.
    if text.contains(',') && text.contains(['(', '[', '{']) && Maths::read(text).is_some_and(|maths| maths.has_parts())
    {
        return None;
    }
    match quantity(&read(text).1.all)? {
        ([], Piece::Number(number), _) if number.value.is_finite() => Some(number.value),
        _ => None,
    }
}

/// Tokenises an answer as the left side of an equation and its result. The left side is empty if there is no equation.
fn read(text: &str) -> (Pieces, Pieces) {
    let text = spelling::plain(text);
    let (left, result) = spelling::sides(&text);
    (Pieces::of(left), Pieces::of(result))
}

/// Compiles a constant pattern with `regex_lite`.
fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("valid pattern")
}

fn is_one_of(words: &str, piece: &Piece) -> bool {
    matches!(piece, Piece::Word(word) if words.split(' ').any(|listed| listed == word))
}

fn is_letter(piece: &Piece) -> bool {
    let is_latin_or_greek = |word: &str| word.starts_with(|letter| matches!(letter, 'a'..='z' | 'α'..='ω'));
    matches!(piece, Piece::Word(word) if word.chars().count() == 1 && is_latin_or_greek(word))
}

/// The left side of an equation without the prose before it, if it has a variable. The x in "3 x 4" is not a variable.
fn unknowns(side: &[Piece]) -> Option<&[Piece]> {
    let is_prose = |piece: &Piece| {
        matches!(piece, Piece::Word(word) if word.len() > 1 && word.is_ascii()) && !is_one_of(OPERATIONS, piece)
    };
    let side = &side[side.iter().rposition(is_prose).map_or(0, |at| at + 1)..];
    let is_number = |at: Option<usize>| matches!(at.and_then(|at| side.get(at)), Some(Piece::Number(_)));
    let is_variable = |at: usize| is_letter(&side[at]) && !(is_number(at.checked_sub(1)) && is_number(Some(at + 1)));
    (0..side.len()).any(is_variable).then_some(side)
}

/// Splits an answer into the words before its only number, that number, and the words after it. `None` if any of the
/// words changes the number's meaning.
fn quantity(pieces: &[Piece]) -> Option<(&[Piece], &Piece, &[Piece])> {
    let at = pieces.iter().position(|piece| matches!(piece, Piece::Number(_)))?;
    let is_word = |piece: &Piece| matches!(piece, Piece::Word(word) if word.starts_with(char::is_alphabetic) && !word.contains('π'));
    let (before, after) = (&pieces[..at], &pieces[at + 1..]);
    let is_plain = before.iter().chain(after).all(|piece| is_word(piece) && !is_one_of(HEDGES, piece))
        && !before.iter().any(|piece| is_one_of(OPERATIONS, piece))
        && !matches!(after, [only] if is_letter(only) && !is_one_of(UNIT_LETTERS, only));
    is_plain.then_some((before, &pieces[at], after))
}

/// Whether the words after two numbers name the same unit. Words after the unit may differ, as in "clips altogether"
/// and "clips in all".
fn units_agree(first: &[Piece], second: &[Piece]) -> bool {
    let first_difference = first.iter().zip(second).position(|(a, b)| a != b);
    first_difference.is_none_or(|at| at > 0 && !is_one_of(UNIT_PREFIXES, &first[at - 1]))
}

/// The currency of an answer that names exactly one. A pair of dollar signs is LaTeX, and not a currency.
fn currency(text: &str) -> Option<&'static str> {
    let text = text.to_lowercase();
    let has = |mark: &str| match mark {
        "$" => text.matches('$').count() % 2 == 1,
        word if word.is_ascii() => text.split(|letter: char| !letter.is_alphabetic()).any(|part| part == word),
        sign => text.contains(sign),
    };
    let mut named = CURRENCIES.into_iter().filter(|marks| marks.split(' ').any(has));
    named.next().filter(|_| named.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Answer,
        parse::answer::{last_statement, opening_value},
    };

    /// Compares the two answers in both directions. Each is tried as written, and as each parser extracts it from a
    /// reply.
    #[track_caller]
    fn check(first: &str, second: &str, expected: bool) {
        for (gold, written) in [(first, second), (second, first)] {
            let stated =
                last_statement(&format!("The answer is {written}."), &[]).and_then(|statement| statement.answer);
            let Some(Answer::Text(stated)) = stated else { panic!("{written} is no answer") };
            for reply in [written, &stated, &opening_value(written).unwrap()] {
                assert_eq!(same(gold, reply), expected, "{gold} and {reply}");
                assert!(same(written, reply), "{written} and {reply}");
            }
        }
    }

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
            ("2.5", r"2\frac{1}{2}"),
            ("-2.5", "-2 1/2"),
            ("-0.5", r"-\frac{1}{2}"),
            ("1.5", "1½"),
            ("2.5", "two and a half"),
            ("120", "one hundred twenty"),
            ("105", "one hundred and five"),
            ("2531", "two thousand five hundred thirty-one"),
            ("1200000", "one million two hundred thousand"),
            ("2000000000", "2 thousand million"),
            ("$5", "5 dollars"),
            ("$5", "$5 each"),
            ("$5$", "5 cents"),
            ("5", "5 square metres"),
            ("3", "3 times"),
            ("72", "a total of 72"),
            ("x = 5, y = 3", "$x=5$, $y=3$"),
            ("7", "x = 3 + 4 = 7"),
            ("2(x + 1)", r"\boxed{2\left(x + 1\right)}"),
            ("x + 1", r"\boxed{x + 1}"),
            ("2^10", "2^{10}"),
            ("(x + 1)(x - 1)", "(x+1)(x-1)"),
            ("(a - b - c)/2", "(a-b-c)/2"),
            ("x^2 - 1", "x^2-1"),
            ("10", "x + y = 10"),
            ("x = 5", "so x = 2 + 3 = 5"),
            ("3 x 4 = 12", "2 x 6 = 12"),
            ("60", "60 km/h"),
            ("18", "$18/day"),
            ("18", "$18 a day"),
            ("24", "24 cm^2"),
            ("24 cm²", r"24\ \text{cm}^{2}"),
            ("30", r"30^\circ"),
            ("300", "300 K"),
            ("5000000", "$5M"),
            ("1500000", "1 million 500 thousand"),
            ("72 clips altogether", "72 clips in all"),
            ("5", "5个"),
            ("100", "a hundred"),
            ("1/2/2020", "01/02/2020"),
            ("362880", r"\boxed{9!}"),
            (r"1+\sqrt{2}, 1-\sqrt{2}", r"\boxed{1 \pm \sqrt{2}}"),
            (r"\frac{\sqrt{2}}{2}", r"\boxed{\frac{1}{\sqrt{2}}}"),
            ("16", "016"),
            ("25", "25%"),
            ("0.25", "25%"),
            ("60", r"60^\circ"),
            ("1250", "$1,250.00"),
            (r"x \leq 5", r"5 \geq x"),
            ("1/3", r"\cfrac{1}{3}"),
            ("5 km", "5 kilometres"),
            ("5 km", "5000 m"),
            ("2 hours", "120 minutes"),
            ("24 cm²", "24 square centimeters"),
            ("60 mph", "60 miles per hour"),
            ("1 250", "1250"),
            ("１２", "12"),
            ("x^2 - 1", "(x - 1)(x + 1)"),
            ("y = 2x + 1", "4x - 2y + 2 = 0"),
            ("1 < x <= 3", r"3 \ge x > 1"),
            ("x = 2 or x = 3", "3, 2"),
            (r"\boxed{\{1, 2\}}", r"\boxed{\{2, 1\}}"),
            (r"(1/2, 3]", r"\boxed{\left(0.5, 3\right]}"),
            (r"(-\infty, 1) \cup (2, \infty)", r"(2, +\infty) \cup (-\infty, 1)"),
            (r"7\pi", r"\boxed{\pi \cdot 7 \text{ cm}^2}"),
            ("2i", r"\sqrt{-4}"),
            ("10", r"\binom{5}{2}"),
            ("3", r"\log_2 8"),
            (r"\frac12", r"\sin(\pi/6)"),
            (r"\begin{pmatrix} 1 \\ 0.5 \end{pmatrix}", r"\begin{bmatrix}1\\\frac{1}{2}\end{bmatrix}"),
        ] {
            check(first, second, true);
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
            ("10.5", r"2\frac{1}{2}"),
            ("1/23", r"\frac{1}{2}3"),
            ("2.5", "2, 1/2"),
            ("x = 5, y = 3", "x = 7, y = 3"),
            ("3", "x = 5 and y = 3"),
            ("2", "the square root of 2"),
            ("2", "log 2"),
            ("2", "two fifths"),
            ("10", "half of 10"),
            ("5", "twice 5"),
            ("5", "below 5"),
            ("3", "one two"),
            ("40", "twenty twenty"),
            ("$5", "5 cents"),
            ("$5", "€5"),
            ("2(x + 1)", "2x + 1"),
            ("2(x-1)", "2x-1"),
            ("2^{n+1}", "2^n+1"),
            ("x + 1/2", "(x + 1)/2"),
            ("2, 1", "2-1"),
            ("x^2 - 5x + 6 = 0", "x^2 + x = 0"),
            ("2x + 3y = 6", "3x + 2y = 6"),
            ("sin x = 0", "cos x = 0"),
            ("x_{1} = 5, x_{2} = 3", "x_{1} = 7, x_{2} = 3"),
            (r"\alpha = 5, \beta = 3", r"\alpha = 7, \beta = 3"),
            ("x = 5 y = 3", "x = 7 y = 3"),
            ("1", "one fifth"),
            ("1/2/2020", "2/4/2020"),
            ("5", "never 5"),
            ("1000000", "half a million"),
            ("2", "2a"),
            ("2", "2θ"),
            ("5", "$5M"),
            ("5", "5 millions"),
            ("5 square metres", "5 square feet"),
            ("5 miles per hour", "5 miles/minute"),
            ("St. Paul", "St. Louis"),
            ("5", r"\boxed{5!}"),
            ("5", "-5"),
            ("4", "4k"),
            ("(1,2)", "[1,2]"),
            ("(1, 2)", "(2, 1)"),
            ("x < 5", "x <= 5"),
            ("x", r"\sqrt{x^2}"),
            ("1/3", "0.333"),
            ("3-5", "4-6"),
            ("2020-01-02", "2020-02-01"),
            ("listen", "silent"),
            ("5 kg", "5 km"),
            (r"1, 2", r"1, 2, 3"),
        ] {
            check(first, second, false);
        }
    }

    #[test]
    fn one_side_of_a_gold_equation_is_not_the_answer_unless_it_is_solved() {
        let cases = [("0", "a + b = 0"), ("a + b = 0", "0"), ("5", "x = 5"), ("b = -a", "a + b = 0")];
        assert_eq!(cases.map(|(said, gold)| matches(said, gold)), [false, true, true, true]);
    }

    #[test]
    fn values_that_only_look_alike_differ() {
        for (first, second) in [
            ("(0,360)", "[0,360]"),
            ("(1,200)", "1200"),
            ("2^{40}", "2^{40}-1"),
            ("2^{64}", "2^{64}-1"),
            ("2^{64}", "18446744073709551615"),
            ("x<1 or x>3", "x<1 and x>3"),
        ] {
            assert!(!super::same(first, second), "{first} and {second}");
        }
        assert!(super::same(r"\frac{1}{2}", r"\sin 30^\circ") && super::same("2^{64}", "18446744073709551616"));
    }
}
