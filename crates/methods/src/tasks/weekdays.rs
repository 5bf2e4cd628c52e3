//! The weekdays task: moves forward and back through the days of the week.

use super::{Claim, Puzzle};
use crate::text::pattern;
use domain::{experiment::task_vocabulary::DAYS, humanize::pluralize};
use regex::Regex;
use std::sync::LazyLock;

struct Weekdays {
    start: usize,
    /// Each move in days. A move back is negative.
    moves: Vec<i64>,
}

pub(super) fn read(text: &str) -> Option<(Box<dyn Puzzle>, usize)> {
    const MOVE: &str = r" Go (forward|back) ([0-9]) days?\.";
    static PATTERNS: LazyLock<[Regex; 2]> =
        LazyLock::new(|| [pattern(&format!(r"Start on (\w+)\.(?:{MOVE})+ Which day is it\?")), pattern(MOVE)]);
    let captures = PATTERNS[0].captures(text)?;
    let moves = PATTERNS[1].captures_iter(&captures[0]).map(|step| signed(&step[2], &step[1] == "back"));
    Some((
        Box::new(Weekdays { start: day(&captures[1])?, moves: moves.collect::<Option<_>>()? }),
        captures.get(0)?.end(),
    ))
}

fn day(name: &str) -> Option<usize> {
    DAYS.iter().position(|day| day.eq_ignore_ascii_case(name))
}

fn signed(count: &str, is_back: bool) -> Option<i64> {
    count.parse().ok().map(|count: i64| if is_back { -count } else { count })
}

fn moved(day: usize, by: i64) -> &'static str {
    DAYS[(day + by.rem_euclid(7) as usize) % 7]
}

impl Weekdays {
    fn before(&self, earlier: &[String]) -> Option<usize> {
        earlier.last().map_or(Some(self.start), |name| day(name))
    }
}

impl Puzzle for Weekdays {
    fn steps(&self) -> usize {
        self.moves.len()
    }

    fn result(&self, earlier: &[String]) -> Option<String> {
        Some(moved(self.before(earlier)?, self.moves[earlier.len()]).into())
    }

    fn line(&self, earlier: &[String], result: &str) -> String {
        let (by, from) = (self.moves[earlier.len()], DAYS[self.before(earlier).unwrap_or(self.start)]);
        let relation = if by < 0 { "before" } else { "after" };
        format!("{} {relation} {from} is {result}.", pluralize(by.unsigned_abs() as usize, "day"))
    }

    fn claims(&self, step: &str) -> Vec<Claim> {
        static CLAIM: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?i)\b([0-9]+) days? (after|later than|before) (\w+) is (\w+)"));
        let claim = |captures: regex::Captures| {
            let (from, by) = (day(&captures[3])?, signed(&captures[1], captures[2].eq_ignore_ascii_case("before"))?);
            Some(Claim::new(vec![DAYS[from].into()], captures.get(4)?, DAYS[day(&captures[4])?], moved(from, by)))
        };
        CLAIM.captures_iter(step).filter_map(claim).collect()
    }

    fn words(&self) -> Vec<&str> {
        DAYS.into()
    }
}
