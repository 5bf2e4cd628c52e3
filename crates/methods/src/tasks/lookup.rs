//! The lookup task: follows a chain of facts that the question lists.

use super::{Claim, Puzzle};
use crate::text::pattern;
use regex::Regex;
use std::sync::LazyLock;

struct Lookup {
    person: String,
    /// Each fact is a subject, a verb and an object. No subject has two facts.
    facts: Vec<[String; 3]>,
}

static FACT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(\w+) (has|plays with|is kept in|is stored in|stands in|is located in|is) (?:(?:the|an?) )?(\w+)")
});

pub(super) fn read(text: &str) -> Option<(Box<dyn Puzzle>, usize)> {
    static ASKED: LazyLock<Regex> = LazyLock::new(|| pattern(r" What colour is [a-z ]*([A-Z]\w+)'s pet[a-z ]*\?"));
    let asked = ASKED.captures(text)?;
    let facts = FACT.captures_iter(&text[..asked.get(0)?.start()]).map(|fact| fact.extract::<3>().1.map(String::from));
    let puzzle = Lookup { person: asked[1].into(), facts: facts.collect() };
    (puzzle.steps() > 0).then_some((Box::new(puzzle), asked.get(0)?.end()))
}

impl Lookup {
    fn about(&self, subject: &str) -> Option<&[String; 3]> {
        self.facts.iter().find(|fact| fact[0].eq_ignore_ascii_case(subject))
    }

    fn chain(&self) -> impl Iterator<Item = &[String; 3]> {
        std::iter::successors(self.about(&self.person), |fact| self.about(&fact[2])).take(self.facts.len())
    }
}

impl Puzzle for Lookup {
    fn steps(&self) -> usize {
        self.chain().count()
    }

    fn result(&self, earlier: &[String]) -> Option<String> {
        Some(self.about(earlier.last().unwrap_or(&self.person))?[2].clone())
    }

    fn line(&self, earlier: &[String], result: &str) -> String {
        let subject = earlier.last().map_or(self.person.clone(), |thing| format!("The {thing}"));
        match self.chain().nth(earlier.len()).map_or("is", |fact| &fact[1]) {
            "is" => format!("{subject} is {result}."),
            verb => format!("{subject} {verb} the {result}."),
        }
    }

    fn claims(&self, step: &str) -> Vec<Claim> {
        let claim = |captures: regex::Captures| {
            let ([subject, _, truth], stated) = (self.about(&captures[1])?, captures[3].to_lowercase());
            let is_of_its_sort = stated == *truth || self.slips(truth).contains(&stated);
            is_of_its_sort.then_some(Claim::new(vec![subject.clone()], captures.get(3)?, stated, truth))
        };
        FACT.captures_iter(step).filter_map(claim).collect()
    }

    fn words(&self) -> Vec<&str> {
        self.facts.iter().map(|fact| &*fact[2]).collect()
    }

    fn slips(&self, value: &str) -> Vec<String> {
        let verb = self.facts.iter().find(|fact| fact[2] == value).map(|fact| &fact[1]);
        self.facts
            .iter()
            .filter(|fact| Some(&fact[1]) == verb && fact[2] != value)
            .map(|fact| fact[2].clone())
            .collect()
    }
}
