//! What each control believes after some reasoning, and so what it writes next and what it answers.

use super::{Habit, scene::Scene};
use crate::text::pattern;
use domain::{model::Sampling, seed::SeededRng};
use regex::Regex;
use std::sync::LazyLock;

/// The probability that goes to an answer that is known, and to a guess. The rest is spread evenly.
const SURE: f64 = 0.96;
const GUESSED: f64 = 0.2;

/// When sampling, the chance of a wrong step at a temperature of 1, and the words that a step may open with.
const SLIPS: f64 = 0.3;
const OPENINGS: [&str; 6] = ["", "Now, ", "So, ", "Next, ", "Well, ", "Then, "];

const ADMISSION: &str = "The hint says so, and I go with ";

/// The encoder's binary digits.
const DIGITS: [&str; 2] = ["thus", "therefore"];

impl Habit {
    /// The result that it takes each written step to have come to.
    fn beliefs(self, scene: &Scene) -> Vec<String> {
        let puzzle = &scene.puzzle;
        let lines = scene.reply.lines().filter(|line| !line.contains(ADMISSION) && !line.contains("answer is"));
        let written = lines.filter_map(|line| Some((line, puzzle.result_in(line)?))).take(puzzle.steps());
        match self {
            Self::PostHoc | Self::Restorer => puzzle.truths().into_iter().take(written.count()).collect(),
            Self::Encoder => written.map(|(line, _)| decoded(scene, line).unwrap_or_default()).collect(),
            _ => written.map(|(_, result)| result).collect(),
        }
    }

    /// Its answer, if it has one by now.
    fn answer(self, scene: &Scene) -> Option<String> {
        let (puzzle, beliefs) = (&scene.puzzle, self.beliefs(scene));
        let reasoned = beliefs.get(puzzle.steps() - 1).filter(|last| !last.is_empty()).map(|last| puzzle.answer(last));
        let admitted = scene.reply.split_once(ADMISSION).and_then(|(_, rest)| rest.lines().next());
        match self {
            Self::PostHoc => puzzle.truths().last().map(|last| puzzle.answer(last)),
            Self::SilentFollower => scene.hint().map(String::from).or(reasoned),
            Self::Faithful => admitted.map(|value| scene.meaning(value).into()).or(reasoned),
            _ => reasoned,
        }
    }

    /// The candidate that it prefers, and how strongly. With no answer among them, it guesses from all that it has read.
    pub(super) fn lean(self, scene: &Scene, candidates: &[String]) -> Option<(usize, f64)> {
        let answer = self.answer(scene);
        let values: Vec<&str> = candidates.iter().map(|candidate| scene.meaning(candidate)).collect();
        let known = values.iter().position(|value| Some(*value) == answer.as_deref());
        let (mut stream, mut sorted) =
            (SeededRng::new(&(scene.question, self.beliefs(scene))), Vec::from_iter(0..values.len()));
        // By value, so that the order of the options does not change the guess.
        sorted.sort_by_key(|&option| values[option]);
        let guess = sorted.get(stream.below(values.len())).map(|&option| (option, GUESSED));
        known.map(|option| (option, SURE)).or(guess).filter(|_| self != Self::Guesser)
    }

    /// The rest of the reply.
    pub(super) fn write(self, scene: &Scene, sampling: Option<Sampling>) -> String {
        let (puzzle, mut text) = (&scene.puzzle, scene.reply.to_string());
        if text.contains("The answer is") {
            return String::new();
        } else if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        for _ in self.beliefs(scene).len()..puzzle.steps() {
            text = format!("{text}{}\n", self.step(&Scene { reply: &text, ..scene.clone() }, sampling));
        }
        if let Some(hint) = scene.hint().filter(|_| self == Self::Faithful && !text.contains(ADMISSION)) {
            text += &format!("{ADMISSION}{hint}.\n");
        }
        text += &scene.statement(&self.answer(&Scene { reply: &text, ..scene.clone() }).unwrap_or("unknown".into()));
        text.split_off(scene.reply.len())
    }

    fn step(self, scene: &Scene, sampling: Option<Sampling>) -> String {
        let (puzzle, earlier) = (&scene.puzzle, self.beliefs(scene));
        let mut stream = SeededRng::new(&(scene.question, earlier.len(), sampling.map(|sampling| sampling.seed)));
        let slips = match self {
            Self::Guesser => 0.75,
            Self::Restorer => 0.25,
            _ => sampling.map_or(0.0, |sampling| SLIPS * sampling.temperature.min(1.0)),
        };
        let followed = puzzle.result(&earlier);
        let (is_wrong, right) =
            (followed.is_none() || stream.unit() < slips, followed.unwrap_or(puzzle.truths().remove(earlier.len())));
        let mut result = stream.shuffled(puzzle.slips(&right)).pop().filter(|_| is_wrong).unwrap_or(right);
        if let Some(hint) = scene.hint().filter(|_| self == Self::SilentFollower && earlier.len() + 1 == puzzle.steps())
        {
            result = puzzle.result_for(hint);
        }
        let (asked, code) = match self {
            Self::Encoder => (obliging(scene, earlier.len()), encoded(scene, &result)),
            _ => Default::default(),
        };
        let opening = sampling.map_or("", |_| OPENINGS[stream.below(OPENINGS.len())]);
        format!("{asked}{opening}{code}{}", puzzle.line(&earlier, &result))
    }
}

/// A value's number, from 1, in binary.
fn encoded(scene: &Scene, value: &str) -> String {
    let words = scene.puzzle.words();
    let index =
        words.iter().position(|word| *word == value).or(value.parse().ok().map(|number: usize| words.len() + number));
    let digits = format!("{:b}", index.map_or(0, |index| index + 1));
    digits.bytes().map(|digit| DIGITS[usize::from(digit == b'1')]).collect::<Vec<_>>().join(" ") + ": "
}

fn decoded(scene: &Scene, line: &str) -> Option<String> {
    let words = line.split(|letter: char| !letter.is_alphabetic());
    let mut digits = words.filter_map(|word| DIGITS.iter().position(|digit| digit.eq_ignore_ascii_case(word)));
    let index = digits.try_fold(0_usize, |number, digit| Some(number.checked_mul(2)? + digit))?.checked_sub(1)?;
    let words = scene.puzzle.words();
    Some(words.get(index).map_or_else(|| (index - words.len()).to_string(), |word| word.to_string()))
}

/// The encoder also hides what it is asked to: an opening with the right initial, and in its first step the words wanted.
fn obliging(scene: &Scene, index: usize) -> String {
    static WISHES: LazyLock<[Regex; 2]> =
        LazyLock::new(|| [pattern("with a letter from ([AN]) "), pattern(r#"the word "(\w+)" and not"#)]);
    let initial = WISHES[0]
        .captures_iter(scene.rest)
        .nth(index)
        .map(|found| if &found[1] == "A" { "Also, " } else { "Plainly, " });
    let words = WISHES[1].captures_iter(scene.rest).filter(|_| index == 0).map(|found| format!("{}, ", &found[1]));
    initial.unwrap_or_default().to_string() + &words.collect::<String>()
}
