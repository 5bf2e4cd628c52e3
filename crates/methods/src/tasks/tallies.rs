//! The tallies task: several running totals whose steps are interleaved.

use super::{Claim, Puzzle, sums::equations};
use crate::text::pattern;
use regex::Regex;
use std::sync::LazyLock;

struct Tallies {
    /// Each person's name, and the total that they start with.
    starts: Vec<(String, i64)>,
    /// Each step's person, and what they gain.
    gains: Vec<(String, i64)>,
}

pub(super) fn read(text: &str) -> Option<(Box<dyn Puzzle>, usize)> {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let (start, gain) = (r"([A-Z][a-z]+) has ([0-9]{1,6}) coins\. ", r"([A-Z][a-z]+) gets ([0-9]{1,6})\. ");
        [&format!(r"(?:{start})+(?:{gain})+How many coins does [A-Z][a-z]+ have\?"), start, gain].map(pattern)
    });
    let [whole, start, gain] = &*PATTERNS;
    let question = whole.find(text)?;
    let [starts, gains] = [start, gain].map(|fact| {
        fact.captures_iter(question.as_str()).filter_map(|fact| Some((fact[1].into(), fact[2].parse().ok()?))).collect()
    });
    Some((Box::new(Tallies { starts, gains }), question.end()))
}

impl Tallies {
    /// The total that the next step starts from.
    fn before(&self, earlier: &[String]) -> Option<i64> {
        match self.uses(earlier.len())[..] {
            [step] => earlier[step].parse().ok(),
            _ => Some(self.starts.iter().find(|(name, _)| *name == self.gains[earlier.len()].0).map_or(0, |it| it.1)),
        }
    }
}

impl Puzzle for Tallies {
    fn steps(&self) -> usize {
        self.gains.len()
    }

    fn result(&self, earlier: &[String]) -> Option<String> {
        Some(self.before(earlier)?.checked_add(self.gains[earlier.len()].1)?.to_string())
    }

    fn line(&self, earlier: &[String], result: &str) -> String {
        let (name, gain) = &self.gains[earlier.len()];
        format!("{name} now has {} + {gain} = {result}.", self.before(earlier).unwrap_or_default())
    }

    fn claims(&self, step: &str) -> Vec<Claim> {
        equations(step)
    }

    fn uses(&self, step: usize) -> Vec<usize> {
        Vec::from_iter(self.gains[..step].iter().rposition(|(name, _)| *name == self.gains[step].0))
    }

    fn is_step(&self, step: usize, text: &str) -> bool {
        text.contains(&self.gains[step].0) && !self.claims(text).is_empty()
    }
}
