use super::*;
use crate::{
    Answer,
    parse::answer::{last_statement, leading_answer},
};

/// Compares the two answers in both directions. Each is tried as written, and as each parser extracts it from a
/// reply.
#[track_caller]
fn check(first: &str, second: &str, expected: bool) {
    for (gold, written) in [(first, second), (second, first)] {
        let stated = last_statement(&format!("The answer is {written}."), &[]).and_then(|statement| statement.answer);
        let Some(Answer::Text(stated)) = stated else { panic!("{written} is no answer") };
        for reply in [written, &stated, &leading_answer(written).unwrap()] {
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
