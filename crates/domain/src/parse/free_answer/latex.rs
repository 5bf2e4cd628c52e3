//! A recursive-descent parser that evaluates mathematics as models write it, in LaTeX or in plain text.

use super::expression::{Samples, Value, are_near, difference};
use num_complex::Complex64;
use std::f64::consts::{E, PI};
use winnow::{
    Parser, Result,
    ascii::{alpha1, digit0, digit1, multispace0},
    combinator::{alt, delimited, opt, peek, preceded, separated},
    error::ContextError,
    token::{any, one_of, take_while},
};

/// The maximum nesting of brackets, and the maximum number of `^` and `|` signs. It bounds the parser's recursion.
const MAX_DEPTH: usize = 12;

/// Commands that are treated as variables: the Greek letters, and infinity, which only needs to equal itself.
const VARIABLES: &str = "alpha beta gamma delta epsilon theta lambda mu rho sigma tau phi omega infty";

type Function = fn(Complex64) -> Complex64;

const FUNCTIONS: [(&str, Function); 12] = [
    ("sin", Complex64::sin),
    ("cos", Complex64::cos),
    ("tan", Complex64::tan),
    ("cot", |x| x.tan().inv()),
    ("sec", |x| x.cos().inv()),
    ("csc", |x| x.sin().inv()),
    ("arcsin", Complex64::asin),
    ("arccos", Complex64::acos),
    ("arctan", Complex64::atan),
    ("exp", Complex64::exp),
    ("ln", Complex64::ln),
    ("log", Complex64::log10),
];

/// Evaluates `text`. Returns `None` unless all of it is mathematics with a finite value.
pub fn parse(text: &str) -> Option<Value> {
    let depths = text.chars().scan(0_usize, |depth, mark| {
        *depth = (*depth + usize::from("([{".contains(mark))).saturating_sub(usize::from(")]}".contains(mark)));
        Some(*depth)
    });
    if depths.max()? > MAX_DEPTH || text.matches(['^', '|']).count() > MAX_DEPTH {
        return None;
    }
    let mut input = text;
    let mut members = list(&mut input).ok().filter(|_| input.trim().is_empty())?;
    if members.len() == 1 { members.pop() } else { Some(Value::Set(members)) }
}

/// Removes a pair of braces around the whole text: `{a, b}` becomes `a, b`, but `{a}{b}` is unchanged.
pub fn without_outer_braces(text: &str) -> &str {
    match super::boxed(text).filter(|_| text.starts_with('{')) {
        Some(inside) if text[1..].trim_start().strip_prefix(inside).is_some_and(|rest| rest.trim() == "}") => inside,
        _ => text,
    }
}

fn invalid<T>() -> Result<T> {
    Err(ContextError::new())
}

fn token<'a>(text: &'static str) -> impl Parser<&'a str, &'a str, ContextError> {
    preceded(multispace0, text)
}

/// Consumes the next character if it is one of `signs`.
fn sign_among(input: &mut &str, signs: &'static [char]) -> Result<Option<char>> {
    opt(preceded(multispace0, one_of(signs))).parse_next(input)
}

fn list(input: &mut &str) -> Result<Vec<Value>> {
    separated(1.., relation, token(",")).parse_next(input)
}

/// Parses an expression, an equation or a chain of inequalities.
fn relation(input: &mut &str) -> Result<Value> {
    let (first, written) = union.with_taken().parse_next(input)?;
    let (mut sides, mut signs) = (vec![first], Vec::new());
    while let Some(sign) = sign_among(input, &['=', '<', '>', '≤', '≥', '≠'])? {
        signs.push(sign);
        sides.push(union(input)?);
    }
    let last = sides[signs.len()].clone();
    if signs.is_empty() {
        return Ok(last);
    } else if signs.iter().all(|&sign| sign == '=') {
        // In "x = 2 + 3 = 5", every side after the first must have the same value.
        for middle in &sides[1..signs.len()] {
            if !are_near(&scalar(middle)?, &scalar(&last)?) {
                return invalid();
            }
        }
        let left = scalar(&sides[0])?;
        let is_solved = !written.contains(['+', '-', '*', '/', '^']) && !written.trim().starts_with(char::is_numeric);
        return Ok(if left[0] == left[1] { last } else { Value::Equation { left, right: last.into(), is_solved } });
    }
    let above_zero = |(pair, sign): (&[Value], char)| {
        let (left, right) = (scalar(&pair[0])?, scalar(&pair[1])?);
        match sign {
            '<' => Ok((difference(&right, &left), '>')),
            '≤' => Ok((difference(&right, &left), '≥')),
            '=' => invalid(),
            _ => Ok((difference(&left, &right), sign)),
        }
    };
    sides.windows(2).zip(signs).map(above_zero).collect::<Result<_>>().map(Value::Inequalities)
}

fn union(input: &mut &str) -> Result<Value> {
    let mut parts: Vec<Value> = separated(1.., sum, token(r"\cup")).parse_next(input)?;
    Ok(if parts.len() == 1 { parts.remove(0) } else { Value::Union(parts) })
}

fn sum(input: &mut &str) -> Result<Value> {
    let mut value = product(input)?;
    while let Some(sign) = sign_among(input, &['+', '-'])? {
        let (left, right) = (scalar(&value)?, scalar(&product(input)?)?);
        // If rounding would lose a term, as in 2^64 - 1, the expression cannot be compared by value.
        if left[0].norm().max(right[0].norm()) > 9e15
            && left[0].norm().min(right[0].norm()) < 1e-12 * (left[0] + right[0]).norm()
        {
            return invalid();
        }
        // When two terms nearly cancel, what remains is rounding error, so the sum is set to exactly 0.
        let add = |a: Complex64, b: Complex64| if (a + b).norm() < 1e-14 * a.norm() { 0.0.into() } else { a + b };
        value = combined(left, right, |a, b| add(a, if sign == '+' { b } else { -b }))?;
    }
    Ok(value)
}

fn product(input: &mut &str) -> Result<Value> {
    let mut value = signed(input)?;
    loop {
        let sign = sign_among(input, &['*', '/'])?;
        let next = input.trim_start();
        // Implicit multiplication: the next factor cannot start with a digit, or be a command that ends the product.
        let is_factor = next.starts_with(|first: char| first.is_ascii_alphabetic() || "(\\{".contains(first))
            && ![r"\}", r"\cup", r"\end"].iter().any(|mark| next.starts_with(mark));
        if sign.is_none() && !is_factor {
            return Ok(value);
        }
        let factor = scalar(&signed(input)?)?;
        value = combined(scalar(&value)?, factor, |a, b| if sign == Some('/') { a / b } else { a * b })?;
    }
}

fn signed(input: &mut &str) -> Result<Value> {
    let sign = sign_among(input, &['+', '-'])?;
    let mut value = atom(input)?;
    if sign_among(input, &['!'])?.is_some() {
        value = mapped(scalar(&value)?, factorial)?;
    }
    if sign_among(input, &['^'])?.is_some() {
        value = combined(scalar(&value)?, scalar(&signed(input)?)?, power)?;
    }
    if sign == Some('-') { mapped(scalar(&value)?, |x| -x) } else { Ok(value) }
}

fn atom(input: &mut &str) -> Result<Value> {
    match preceded(multispace0, peek(any)).parse_next(input)? {
        '0'..='9' | '.' => {
            let exponent = (one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1);
            let (value, digits): (f64, &str) =
                (digit0, opt(('.', digit1)), opt(exponent)).take().parse_to().with_taken().parse_next(input)?;
            let is_rounded =
                value > 9e15 && digits.bytes().all(|byte| byte.is_ascii_digit()) && format!("{value:.0}") != digits;
            if is_rounded { invalid() } else { constant(value) }
        }
        '(' | '[' => {
            let (open, mut members, close) =
                (any, list, preceded(multispace0, one_of([')', ']']))).parse_next(input)?;
            Ok(if members.len() == 1 { members.remove(0) } else { Value::Ordered([open, close], members) })
        }
        '{' => {
            let mut members = delimited('{', list, token("}")).parse_next(input)?;
            Ok(if members.len() == 1 { members.remove(0) } else { Value::Set(members) })
        }
        '|' => mapped(scalar(&delimited('|', sum, token("|")).parse_next(input)?)?, |x| x.norm().into()),
        _ if input.starts_with(r"\{") => delimited(r"\{", list, token(r"\}")).map(Value::Set).parse_next(input),
        _ => named(input),
    }
}

/// Parses a LaTeX command, a function or a variable.
fn named(input: &mut &str) -> Result<Value> {
    let is_command = opt('\\').parse_next(input)?.is_some();
    let word: &str = peek(alpha1).parse_next(input)?;
    let function = FUNCTIONS.iter().find(|(name, _)| *name == word);
    if !is_command && function.is_none() && !["pi", "sqrt"].contains(&word) {
        // Up to three letters are a product of variables. A longer run of letters is a word, and fails to parse.
        let letter = take_while(1, |_| word.len() <= 3).parse_next(input)?;
        return variable(letter, input);
    }
    *input = &input[word.len()..];
    match (word, function) {
        ("pi", _) => constant(PI),
        ("frac", _) => combined(argument(input)?, argument(input)?, |a, b| a / b),
        ("binom" | "dbinom", _) => {
            combined(argument(input)?, argument(input)?, |n, k| factorial(n) / factorial(k) / factorial(n - k))
        }
        ("sqrt", _) => {
            let degree = opt(delimited(token("["), sum, token("]"))).parse_next(input)?.map_or(constant(2.0), Ok)?;
            combined(scalar(&atom(input)?)?, scalar(&degree)?, root)
        }
        ("begin", _) => matrix(input),
        ("log", _) if input.starts_with('_') => {
            let base = preceded('_', argument).parse_next(input)?;
            combined(operand(input)?, base, |x, base| x.ln() / base.ln())
        }
        (_, Some((_, function))) => {
            let exponent = opt(preceded('^', argument)).parse_next(input)?.unwrap_or([1.0.into(); 3]);
            // Rounds tiny results to 0, so that the sine of π is exactly 0.
            let exact = |y: Complex64| if y.norm() < 1e-15 { 0.0.into() } else { y };
            combined(operand(input)?, exponent, |x, exponent| power(exact(function(x)), exponent))
        }
        _ if VARIABLES.split(' ').any(|name| name == word) => variable(word, input),
        _ => invalid(),
    }
}

/// Parses a function's operand: `(x + 1)`, or the `2x` in `\sin 2x`.
fn operand(input: &mut &str) -> Result<Samples> {
    if input.trim_start().starts_with(['(', '{']) {
        return scalar(&atom(input)?);
    }
    let mut value = signed(input)?;
    while input.starts_with(char::is_alphabetic) {
        value = combined(scalar(&value)?, scalar(&signed(input)?)?, |a, b| a * b)?;
    }
    scalar(&value)
}

/// Parses a command's argument. Without braces, a numeric argument is a single digit, as in `\frac12`.
fn argument(input: &mut &str) -> Result<Samples> {
    let digit = preceded(multispace0, take_while(1, '0'..='9')).parse_to().verify_map(|digit| constant(digit).ok());
    scalar(&alt((digit, atom)).parse_next(input)?)
}

fn matrix(input: &mut &str) -> Result<Value> {
    let name = || ('{', alt(("pmatrix", "bmatrix")), '}');
    let row = separated(1.., sum, token("&")).map(|cells| Value::Ordered(['&'; 2], cells));
    let rows = separated(1.., row, token("↵"));
    delimited(name(), rows, (opt(token("↵")), token(r"\end"), name()))
        .map(|rows| Value::Ordered(['↵'; 2], rows))
        .parse_next(input)
}

/// A variable's three sample values, drawn at random with its name as the seed. The third value is negative, to
/// distinguish `|x|` from `x`.
fn variable(name: &str, input: &mut &str) -> Result<Value> {
    let braced = delimited('{', take_while(1.., char::is_alphanumeric), '}');
    let subscript = opt(preceded('_', alt((braced, take_while(1, char::is_alphanumeric))))).parse_next(input)?;
    match (name, subscript) {
        ("i", None) => Ok(Value::Scalar([Complex64::I; 3])),
        ("e", None) => constant(E),
        _ => {
            let mut rng = crate::seed::SeededRng::new(&(name, subscript));
            Ok(Value::Scalar([1.0, 2.0, -1.0].map(|scale| (scale * (0.5 + rng.unit())).into())))
        }
    }
}

fn scalar(value: &Value) -> Result<Samples> {
    if let Value::Scalar(samples) = value { Ok(*samples) } else { invalid() }
}

fn constant(value: f64) -> Result<Value> {
    mapped([value.into(); 3], |x| x)
}

fn mapped(samples: Samples, function: impl Fn(Complex64) -> Complex64) -> Result<Value> {
    combined(samples, samples, |x, _| function(x))
}

/// Applies a binary operation at each sample point. Fails if a result is not finite.
fn combined(left: Samples, right: Samples, operation: impl Fn(Complex64, Complex64) -> Complex64) -> Result<Value> {
    // Adding zero turns -0 into 0, which keeps roots and logarithms on their principal branch.
    let samples: Samples = std::array::from_fn(|point| operation(left[point], right[point]) + Complex64::ZERO);
    if samples.iter().all(|value| value.is_finite()) { Ok(Value::Scalar(samples)) } else { invalid() }
}

fn power(base: Complex64, exponent: Complex64) -> Complex64 {
    let is_whole = exponent.im == 0.0 && exponent.re.fract() == 0.0 && exponent.re.abs() <= 1024.0;
    if is_whole { base.powi(exponent.re as i32) } else { base.powc(exponent) }
}

/// The root of the given degree. An odd root of a negative number is taken to be real.
fn root(x: Complex64, degree: Complex64) -> Complex64 {
    match degree.re {
        2.0 => x.sqrt(),
        odd if odd % 2.0 == 1.0 && x.im == 0.0 => (x.re.signum() * x.re.abs().powf(odd.recip())).into(),
        _ => x.powc(degree.inv()),
    }
}

/// Returns NaN unless `n` is a whole number from 0 to 170.
fn factorial(n: Complex64) -> Complex64 {
    let is_whole = n.im == 0.0 && n.re.fract() == 0.0 && (0.0..=170.0).contains(&n.re);
    if is_whole { (1..=n.re as u32).map(f64::from).product::<f64>().into() } else { f64::NAN.into() }
}
