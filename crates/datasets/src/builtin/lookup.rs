//! A retrieval task: follow a chain of facts from a person to a colour.

use super::{Problem, Task};
use domain::seed::SeededRng;

pub const TASK: Task = Task {
    name: "builtin:lookup",
    summary: "Generated: follow a chain of facts to a colour",
    default_depth: 2,
    depths: 2..=5,
    make_problem,
};

/// The number of chains of facts in a question. Each leads from one person to one option's colour.
const CHAINS: usize = 4;
const PEOPLE: [&str; 8] = ["Ann", "Ben", "Cara", "Dan", "Eva", "Finn", "Gail", "Hugo"];
const COLOURS: [&str; 8] = ["red", "blue", "green", "black", "white", "brown", "yellow", "pink"];

/// Each link of a chain: the kind of object, the verb that leads to it, and the objects to draw from.
const LEVELS: [(&str, &str, [&str; 6]); 4] = [
    ("pet", "has", ["cat", "dog", "fish", "bird", "horse", "frog"]),
    ("toy", "plays with", ["ball", "bell", "rope", "ring", "drum", "kite"]),
    ("container", "is kept in", ["box", "bag", "jar", "basket", "bucket", "drawer"]),
    ("room", "stands in", ["kitchen", "hall", "attic", "cellar", "garage", "study"]),
];

fn make_problem(depth: usize, rng: &mut SeededRng) -> Problem {
    let mut subjects: Vec<String> = rng.shuffled(PEOPLE).into_iter().take(CHAINS).map(String::from).collect();
    let mut asked = format!("{}'s {}", subjects[0], LEVELS[0].0);
    let (mut facts, mut steps) = (Vec::new(), Vec::new());
    // The question is about the first chain. Each level's facts are shuffled, so their order gives nothing away.
    let mut add_facts = |sentences: Vec<String>, rng: &mut SeededRng| {
        steps.push(sentences[0].clone());
        facts.extend(rng.shuffled(sentences));
    };
    for (level, (kind, verb, things)) in LEVELS.into_iter().enumerate().take(depth - 1) {
        let things = rng.shuffled(things);
        add_facts(
            subjects.iter().zip(&things).map(|(subject, thing)| format!("{subject} {verb} the {thing}.")).collect(),
            rng,
        );
        subjects = things.iter().take(CHAINS).map(|thing| format!("The {thing}")).collect();
        if level > 0 {
            asked = format!("the {kind} that {asked} {verb}");
        }
    }
    let options: Vec<String> = rng.shuffled(COLOURS).into_iter().take(CHAINS).map(String::from).collect();
    add_facts(subjects.iter().zip(&options).map(|(subject, colour)| format!("{subject} is {colour}.")).collect(), rng);
    Problem {
        question: format!("{} What colour is {asked}?", facts.join(" ")),
        steps,
        answer: options[0].clone(),
        options,
    }
}
