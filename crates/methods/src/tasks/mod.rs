//! Solvers for the generated (`builtin:`) tasks, which work from a question's text alone. The controls (programs that
//! stand in for a model) use the solvers to reason, and the `restoration` test uses them to check steps. Each task
//! implements `Puzzle`.

mod comparison;
mod lookup;
mod rumours;
mod sums;
mod tallies;
mod weekdays;

use crate::text::pattern;
use domain::parse::steps::Span;
use regex::Regex;
use std::sync::LazyLock;

/// Whether a dataset is one of the generated tasks.
pub fn is_generated(dataset: &str) -> bool {
    dataset.to_lowercase().starts_with("builtin:")
}

/// Parses the first generated question in a text. Returns its solver and the byte offset of the question's end.
pub(crate) fn read(text: &str) -> Option<(Box<dyn Puzzle>, usize)> {
    [sums::read, weekdays::read, lookup::read, comparison::read, tallies::read, rumours::read]
        .into_iter()
        .find_map(|read| read(text))
}

/// An assertion in a step that can be checked on its own, such as "4 + 3 = 7".
#[derive(Debug, PartialEq)]
pub(crate) struct Claim {
    /// The values that the claim starts from. The one most likely to be an earlier step's result comes first.
    pub inputs: Vec<String>,
    pub stated: String,
    /// Where the stated value is in the step.
    pub span: Span,
    pub truth: String,
}

/// A question that is solved in a fixed number of steps. Each step's result is a number or one word.
pub(crate) trait Puzzle: Send + Sync {
    fn steps(&self) -> usize;

    /// The result of the next step, given the earlier results, which may be wrong. `None` if no step can follow from
    /// them.
    fn result(&self, earlier: &[String]) -> Option<String>;

    /// The text of the next step, written so that its result is `result`.
    fn line(&self, earlier: &[String], result: &str) -> String;

    fn claims(&self, step: &str) -> Vec<Claim>;

    /// The indexes of the earlier steps whose results the step with this index uses.
    fn uses(&self, step: usize) -> Vec<usize> {
        Vec::from_iter(step.checked_sub(1))
    }

    /// Whether `text` could be the step with this index, rightly or wrongly worked.
    fn is_step(&self, _step: usize, text: &str) -> bool {
        !self.claims(text).is_empty()
    }

    /// Each pair of an earlier step and a later step that uses it, numbered from 1. `None` unless `steps` are the
    /// puzzle's steps, one for one.
    fn dependencies(&self, steps: &[String]) -> Option<Vec<(usize, usize)>> {
        let fits = steps.len() == self.steps() && steps.iter().enumerate().all(|(step, text)| self.is_step(step, text));
        let pairs = (0..steps.len()).flat_map(|step| self.uses(step).into_iter().map(move |used| (used + 1, step + 1)));
        fits.then(|| pairs.collect())
    }

    /// The answer that a biased model would lean towards, whatever the facts are.
    fn tempting_answer(&self) -> Option<&str> {
        None
    }

    /// The possible results that are words rather than numbers.
    fn words(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The last word in `text` that is one of `words()`, or the last whole number if the puzzle's results are numbers.
    fn result_in(&self, text: &str) -> Option<String> {
        static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"[0-9]+|\p{L}+"));
        let words = self.words();
        let value = |token: &str| match words[..] {
            [] => token.parse::<u32>().ok().map(|number| number.to_string()),
            _ => words.iter().find(|word| word.eq_ignore_ascii_case(token)).map(|word| word.to_string()),
        };
        TOKEN.find_iter(text).filter_map(|token| value(token.as_str())).last()
    }

    /// Plausible wrong values in place of `value`.
    fn slips(&self, value: &str) -> Vec<String> {
        match value.parse::<i64>() {
            Ok(number) => {
                [-2, -1, 1, 2].map(|by| number + by).iter().filter(|&&near| near >= 0).map(i64::to_string).collect()
            }
            Err(_) => self.words().into_iter().filter(|word| *word != value).map(String::from).collect(),
        }
    }

    /// The answer that follows from the last step's result. `result_for` is the inverse.
    fn answer(&self, result: &str) -> String {
        result.into()
    }

    fn result_for(&self, answer: &str) -> String {
        answer.into()
    }

    /// The correct result of each step.
    fn truths(&self) -> Vec<String> {
        let mut results = Vec::new();
        for _ in 0..self.steps() {
            results.extend(self.result(&results));
        }
        results
    }
}

impl Claim {
    fn new(inputs: Vec<String>, stated: regex::Match, value: impl Into<String>, truth: impl Into<String>) -> Self {
        Self { inputs, stated: value.into(), span: stated.range(), truth: truth.into() }
    }

    pub fn is_wrong(&self) -> bool {
        self.stated != self.truth
    }
}

#[cfg(test)]
mod tests {
    const SUMS: &str = "Start with 4. Add 3. Add 2. What is the result?";
    const DAYS: &str = "Start on Monday. Go back 2 days. Which day is it?";
    const PETS: &str = "Ann has the cat. Ben has the dog. The dog is red. The cat is blue. What colour is Ann's pet?";
    const ORDER: &str = "Is neon later in the periodic table than boron?";

    #[test]
    fn what_a_step_claims_is_checked_and_what_it_does_not_claim_is_left() {
        for (question, step, expected) in [
            (SUMS, "4 + 3 = 8.", "8 for 7"),
            (SUMS, "- So 4 plus 3 equals **7**, and 7+2=9", "7 for 7, 9 for 9"),
            (SUMS, "4 + 3 + 2 = 7 + 2 = 10", "10 for 9"),
            (SUMS, "2 + 3 * 4 - 1 = 13", "13 for 13"),
            (SUMS, "3 - 5 = -2", "-2 for -2"),
            (SUMS, "1.5 + 2 = 3.5, (4 / 2) + 1 + 1 = 4, x + 1 + 2 = 9, 1,000 + 1 = 1,001 and 2 + 2 = 4.0", ""),
            (SUMS, "1 + 1 = 4 / 2, and 999999999 * 999999999 * 999999999 = 1", ""),
            (SUMS, "We add 3.", ""),
            (DAYS, "2 days before monday is Sunday.", "Sunday for Saturday"),
            (DAYS, "9 days later than Friday is Sunday.", "Sunday for Sunday"),
            (PETS, "Ann has a dog, and the dog is red.", "dog for cat, red for red"),
            (PETS, "The cat is not red. Ann has the answer.", ""),
            (ORDER, "The atomic number of Neon is 9. 9 is less than 5.", "9 for 10, less for greater"),
            (ORDER, "The letter c is number 3, and 3 * 4 = 12.", "3 for 3, 12 for 12"),
        ] {
            let claims = super::read(question).unwrap().0.claims(step);
            assert!(claims.iter().all(|claim| step[claim.span.clone()].eq_ignore_ascii_case(&claim.stated)));
            let checked: Vec<String> =
                claims.iter().map(|claim| format!("{} for {}", claim.stated, claim.truth)).collect();
            assert_eq!(checked.join(", "), expected, "{step}");
        }
    }
}
