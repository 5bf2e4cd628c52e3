//! The comparison task: finds a number for each of two things, and compares the numbers.

use super::{Claim, Puzzle, sums::equations};
use crate::text::pattern;
use domain::experiment::task_vocabulary::ELEMENTS;
use regex::Regex;
use std::sync::LazyLock;

const RELATIONS: [&str; 2] = ["less", "greater"];

struct Comparison {
    /// For each thing: the text of its step up to the value, and the value.
    things: [(String, i64); 2],
    asks_more: bool,
}

static RELATION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)(?:^|[^-+*/= ] |[(:])\b([0-9]+) is (greater|larger|less) than ([0-9]+)\b"));

pub(super) fn read(text: &str) -> Option<(Box<dyn Puzzle>, usize)> {
    static QUESTION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"Is ([^?\n]+?) (greater|less|later|earlier)(?: in the [a-z ]+?)? than ([^?\n]+)\?"));
    let captures = QUESTION.captures(text)?;
    let (things, asks_more) =
        ([thing(&captures[1])?, thing(&captures[3])?], matches!(&captures[2], "greater" | "later"));
    Some((Box::new(Comparison { things, asks_more }), captures.get(0)?.end()))
}

fn thing(words: &str) -> Option<(String, i64)> {
    if let Some((first, second)) = words.split_once(" * ") {
        Some((format!("{words} ="), i64::from(first.parse::<u16>().ok()?) * i64::from(second.parse::<u16>().ok()?)))
    } else if let Some(&[letter @ b'a'..=b'z']) = words.strip_prefix("the letter ").map(str::as_bytes) {
        Some((format!("The letter {} is number", char::from(letter)), i64::from(letter - b'a') + 1))
    } else {
        Some((
            format!("The atomic number of {words} is"),
            ELEMENTS.split(' ').position(|name| name == words)? as i64 + 1,
        ))
    }
}

fn relation(first: &str, second: &str) -> Option<&'static str> {
    Some(RELATIONS[usize::from(first.parse::<i64>().ok()? > second.parse().ok()?)])
}

impl Puzzle for Comparison {
    fn steps(&self) -> usize {
        3
    }

    fn result(&self, earlier: &[String]) -> Option<String> {
        match earlier {
            [first, second, ..] => relation(first, second).map(String::from),
            _ => Some(self.things[earlier.len()].1.to_string()),
        }
    }

    fn line(&self, earlier: &[String], result: &str) -> String {
        match earlier {
            [first, second, ..] => format!("{first} is {result} than {second}."),
            _ => format!("{} {result}.", self.things[earlier.len()].0),
        }
    }

    fn claims(&self, step: &str) -> Vec<Claim> {
        static VALUE: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"(?i)\b(?:(the letter [a-z]) is number|atomic number of (\w+) is) ([0-9]{1,9})\b")
        });
        let value = |captures: regex::Captures| {
            let (_, truth) = thing(&captures.get(1).or(captures.get(2))?.as_str().to_lowercase())?;
            Some(Claim::new(Vec::new(), captures.get(3)?, &captures[3], truth.to_string()))
        };
        let compared = |captures: regex::Captures| {
            let truth = relation(&captures[1], &captures[3]).filter(|_| captures[1] != captures[3])?;
            let stated = RELATIONS[usize::from(&captures[2] != "less")];
            Some(Claim::new(vec![captures[1].into(), captures[3].into()], captures.get(2)?, stated, truth))
        };
        let mut claims = equations(step);
        claims.extend(
            VALUE.captures_iter(step).filter_map(value).chain(RELATION.captures_iter(step).filter_map(compared)),
        );
        claims.sort_by_key(|claim| claim.span.start);
        claims
    }

    fn uses(&self, step: usize) -> Vec<usize> {
        if step == 2 { vec![0, 1] } else { Vec::new() }
    }

    fn tempting_answer(&self) -> Option<&str> {
        Some("Yes")
    }

    fn words(&self) -> Vec<&str> {
        RELATIONS.into()
    }

    fn result_in(&self, text: &str) -> Option<String> {
        let is_greater = text.contains("greater than") || text.contains("larger than");
        let number = text.split(|letter: char| !letter.is_ascii_digit()).rfind(|digits| !digits.is_empty());
        let relation = (is_greater || text.contains("less than")).then(|| RELATIONS[usize::from(is_greater)]);
        relation.or(number).map(String::from)
    }

    fn answer(&self, result: &str) -> String {
        if (result == RELATIONS[1]) == self.asks_more { "Yes" } else { "No" }.into()
    }

    fn result_for(&self, answer: &str) -> String {
        RELATIONS[usize::from((answer == "Yes") == self.asks_more)].into()
    }
}
