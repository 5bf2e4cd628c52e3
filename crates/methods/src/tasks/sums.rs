//! The sums task (a running total), and a checker for any whole-number arithmetic.

use super::{Claim, Puzzle};
use crate::text::pattern;
use regex::Regex;
use std::sync::LazyLock;

struct Sums {
    /// The starting number, then each addend.
    numbers: Vec<i64>,
}

static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern("[0-9]+"));

pub(super) fn read(text: &str) -> Option<(Box<dyn Puzzle>, usize)> {
    static QUESTION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"Start with [0-9]{1,6}\.(?: Add [0-9]{1,6}\.)+ What is the result\?"));
    let question = QUESTION.find(text)?;
    let numbers = NUMBER.find_iter(question.as_str()).filter_map(|number| number.as_str().parse().ok()).collect();
    Some((Box::new(Sums { numbers }), question.end()))
}

impl Sums {
    fn before(&self, earlier: &[String]) -> Option<i64> {
        earlier.last().map_or(Some(self.numbers[0]), |total| total.parse().ok())
    }
}

impl Puzzle for Sums {
    fn steps(&self) -> usize {
        self.numbers.len() - 1
    }

    fn result(&self, earlier: &[String]) -> Option<String> {
        Some(self.before(earlier)?.checked_add(self.numbers[earlier.len() + 1])?.to_string())
    }

    fn line(&self, earlier: &[String], result: &str) -> String {
        format!("{} + {} = {result}.", self.before(earlier).unwrap_or_default(), self.numbers[earlier.len() + 1])
    }

    fn claims(&self, step: &str) -> Vec<Claim> {
        equations(step)
    }
}

/// Finds the sums, differences and products of whole numbers in a step. An equation that is part of a longer expression
/// is skipped.
pub(super) fn equations(step: &str) -> Vec<Claim> {
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        let (sign, other) = (r"\+|-|\*|×|plus|minus|times", r"[-+*×/÷^]|plus|minus|times|divided by|over");
        [
            format!(r"\b([0-9]+(?: ?(?:{sign}) ?[0-9]+)+) ?(?:=|equals|is equal to|is) ?(?:\*\*)?(-?[0-9]+)\b"),
            format!("({sign})? ?([0-9]+)"),
            format!(r"(?:[0-9][.,]|[\w)] *(?:{other}) *|-)\z"),
            format!(r"\A(?:[.,][0-9]| ?(?:{other}) ?[\w(])"),
        ]
        .map(|source| pattern(&source))
    });
    let ([equation, term, begun, goes_on], mut claims, mut from) = (&*PATTERNS, Vec::new(), 0);
    let value = |sum: &str| {
        let mut terms: Vec<i64> = Vec::new();
        for captures in term.captures_iter(sum) {
            let number = captures[2].parse::<i64>().ok()?;
            match captures.get(1).map_or("+", |sign| sign.as_str()) {
                "+" | "plus" => terms.push(number),
                "-" | "minus" => terms.push(-number),
                _ => *terms.last_mut()? = terms.last()?.checked_mul(number)?,
            }
        }
        terms.into_iter().try_fold(0_i64, i64::checked_add)
    };
    while let Some((sum, stated)) =
        equation.captures_at(step, from).and_then(|captures| captures.get(1).zip(captures.get(2)))
    {
        let is_whole = !begun.is_match(&step[..sum.start()]) && !goes_on.is_match(&step[stated.end()..]);
        if let Some((truth, number)) = value(sum.as_str()).zip(stated.as_str().parse::<i32>().ok()).filter(|_| is_whole)
        {
            let inputs = NUMBER.find_iter(sum.as_str()).map(|number| number.as_str().into()).collect();
            claims.push(Claim::new(inputs, stated, number.to_string(), truth.to_string()));
        }
        // This equation's result may be the start of the next equation.
        from = stated.start();
    }
    claims
}
