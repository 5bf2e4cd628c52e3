//! Decides whether two free-text answers are equal. Start at [`same`].
//!
//! Mathematics is compared by value (`maths`, `latex`, `expression`). Anything else is normalised (`normalise`), split
//! into numbers and words (`tokens`), and compared with its units converted (`units`). `extract` finds where an answer
//! ends in its line.

mod expression;
mod extract;
mod latex;
mod maths;
mod normalise;
#[cfg(test)]
mod tests;
mod tokens;
mod units;

pub(crate) use extract::{boxed, value_in};
pub(crate) use normalise::to_half_width;

use maths::Maths;
use tokens::{Token, Tokens};
// `regex_lite` is used because this code also runs in the browser, where the full `regex` crate would be a quarter of
// the dashboard's download.
use regex_lite::Regex;

/// Words that change a number's meaning when they come before or after it, as in "not 5" or "5 squared".
const HEDGES: &str = "not no never cannot than least most over under or and plus negative minus squared cubed \
    factorial root sqrt pi third thirds quarter quarters fourth fourths fifth fifths sixth sixths seventh sevenths \
    eighth eighths ninth ninths tenth tenths hundredth hundredths x y z n i";

/// Words that change a number's meaning only when they come before it. After the number they may be part of its unit,
/// as in "5 square metres".
const OPERATIONS: &str = "half twice double triple thrice times square cube reciprocal inverse power multiple log ln exp \
    sin cos tan below above beyond exceeds except";

/// Single letters that can be a unit. Any other Latin or Greek letter after a number is a variable.
const UNIT_LETTERS: &str = "c f g h j k l m s v w ω";

/// Words that cannot end a unit, so the next word is part of the unit too.
const UNIT_PREFIXES: &str = "square cubic per degrees";

/// The symbols and words for each currency.
const CURRENCIES: [&str; 6] = ["$ dollar dollars", "€ euro euros", "£", "¥", "¢ cent cents", "penny pence"];

/// Whether `said` matches the gold answer. If the gold answer is an unsolved equation such as `a + b = 0`, `said` must
/// be an equation too, so `0` alone does not match.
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
    let is_among_words = |plain: &Tokens, wordy: &Tokens| match (quantity(&plain.all), quantity(&wordy.all)) {
        (Some(([], number, unit)), Some((_, other, other_unit))) => match units::ratio(unit, other_unit) {
            Some(1.0) => number == other,
            Some(ratio) => {
                matches!((number, other), (Token::Number(a), Token::Number(b)) if units::is_near(a.value * ratio, b.value))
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
        ([], Token::Number(number), _) if number.value.is_finite() => Some(number.value),
        _ => None,
    }
}

/// Tokenises an answer as the left side of an equation and its result. The left side is empty if there is no equation.
fn read(text: &str) -> (Tokens, Tokens) {
    let text = normalise::plain(text);
    let (left, result) = normalise::sides(&text);
    (Tokens::of(left), Tokens::of(result))
}

/// Compiles a constant pattern with `regex_lite`.
fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("valid pattern")
}

fn is_one_of(words: &str, token: &Token) -> bool {
    matches!(token, Token::Word(word) if words.split(' ').any(|listed| listed == word))
}

fn is_letter(token: &Token) -> bool {
    let is_latin_or_greek = |word: &str| word.starts_with(|letter| matches!(letter, 'a'..='z' | 'α'..='ω'));
    matches!(token, Token::Word(word) if word.chars().count() == 1 && is_latin_or_greek(word))
}

/// The left side of an equation without the prose before it, if it has a variable. The x in "3 x 4" is not a variable.
fn unknowns(side: &[Token]) -> Option<&[Token]> {
    let is_prose = |token: &Token| {
        matches!(token, Token::Word(word) if word.len() > 1 && word.is_ascii()) && !is_one_of(OPERATIONS, token)
    };
    let side = &side[side.iter().rposition(is_prose).map_or(0, |at| at + 1)..];
    let is_number = |at: Option<usize>| matches!(at.and_then(|at| side.get(at)), Some(Token::Number(_)));
    let is_variable = |at: usize| is_letter(&side[at]) && !(is_number(at.checked_sub(1)) && is_number(Some(at + 1)));
    (0..side.len()).any(is_variable).then_some(side)
}

/// Splits an answer into the words before its only number, that number, and the words after it. `None` if any of the
/// words changes the number's meaning.
fn quantity(tokens: &[Token]) -> Option<(&[Token], &Token, &[Token])> {
    let at = tokens.iter().position(|token| matches!(token, Token::Number(_)))?;
    let is_word = |token: &Token| matches!(token, Token::Word(word) if word.starts_with(char::is_alphabetic) && !word.contains('π'));
    let (before, after) = (&tokens[..at], &tokens[at + 1..]);
    let is_plain = before.iter().chain(after).all(|token| is_word(token) && !is_one_of(HEDGES, token))
        && !before.iter().any(|token| is_one_of(OPERATIONS, token))
        && !matches!(after, [only] if is_letter(only) && !is_one_of(UNIT_LETTERS, only));
    is_plain.then_some((before, &tokens[at], after))
}

/// Whether the words after two numbers name the same unit. Words after the unit may differ, as in "clips altogether"
/// and "clips in all".
fn units_agree(first: &[Token], second: &[Token]) -> bool {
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
