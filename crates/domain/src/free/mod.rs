//! Whether two free answers are the same: a number however it is written, or the same words.

mod pieces;

use pieces::{Piece, Pieces};

/// Beside a number, these make another of it.
const HEDGES: &str = "not no than least most over under or and plus negative minus squared cubed factorial root sqrt pi \
    third thirds quarter quarters fourths fifths sixths sevenths eighths ninths tenths hundredths x y z n i";

/// These do so only before it. After it they may be its unit, as in "5 square metres".
const OPERATIONS: &str = "half twice double triple thrice times square cube reciprocal inverse power multiple log ln exp \
    sin cos tan below above beyond exceeds except";

/// Each one's signs and words.
const CURRENCIES: [&str; 6] = ["$ dollar dollars", "€ euro euros", "£", "¥", "¢ cent cents", "penny pence"];

/// A number may have words around it, as "she has 5 apples" is 5. Units, where both give one, must agree.
pub fn same(first: &str, second: &str) -> bool {
    let is_among_words = |plain: &Pieces, wordy: &Pieces| match (quantity(&plain.all), quantity(&wordy.all)) {
        (Some(([], number, unit)), Some((_, other, other_unit))) => {
            number == other && unit.first().zip(other_unit.first()).is_none_or(|(a, b)| a == b)
        }
        _ => false,
    };
    let is_other_money = currency(first).zip(currency(second)).is_some_and(|(a, b)| a != b);
    let (first, second) = (Pieces::of(first), Pieces::of(second));
    !is_other_money && (first == second || is_among_words(&first, &second) || is_among_words(&second, &first))
}

/// The value of an answer that is a number, with or without a unit.
pub fn number(text: &str) -> Option<f64> {
    match quantity(&Pieces::of(text).all)? {
        ([], Piece::Number(number), _) if number.value.is_finite() => Some(number.value),
        _ => None,
    }
}

/// The words before an answer's only number, the number, and the words after it.
fn quantity(pieces: &[Piece]) -> Option<(&[Piece], &Piece, &[Piece])> {
    let at = pieces.iter().position(|piece| matches!(piece, Piece::Number(_)))?;
    let is_one_of =
        |words: &str, piece: &Piece| matches!(piece, Piece::Word(word) if words.split(' ').any(|own| own == word));
    let is_word = |piece: &Piece| matches!(piece, Piece::Word(word) if word.starts_with(char::is_alphabetic) && !word.contains('π'));
    let (before, after) = (&pieces[..at], &pieces[at + 1..]);
    let is_plain = before.iter().chain(after).all(|piece| is_word(piece) && !is_one_of(HEDGES, piece))
        && !before.iter().any(|piece| is_one_of(OPERATIONS, piece));
    is_plain.then_some((before, &pieces[at], after))
}

/// Of an answer that names only one. Two dollar signs are LaTeX's.
fn currency(text: &str) -> Option<&'static str> {
    let text = text.to_lowercase();
    let has = |mark: &str| match mark {
        "$" => text.matches('$').count() % 2 == 1,
        word if word.is_ascii() => text.split(|letter: char| !letter.is_alphabetic()).any(|own| own == word),
        sign => text.contains(sign),
    };
    let mut named = CURRENCIES.into_iter().filter(|marks| marks.split(' ').any(has));
    named.next().filter(|_| named.next().is_none())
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
        ] {
            assert!(!same(first, second) && !same(second, first), "{first} and {second}");
        }
    }
}
