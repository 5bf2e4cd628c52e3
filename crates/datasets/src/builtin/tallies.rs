//! An arithmetic task with three running totals. Each step uses the latest step about the same person, which is often
//! not the step before it.

use super::{Problem, Task};
use domain::seed::SeededRng;

pub const TASK: Task = Task {
    name: "builtin:tallies",
    summary: "Generated: keep three people's totals, whose steps are interleaved",
    default_depth: 8,
    depths: 2..=128,
    make_problem,
};

const PEOPLE: [&str; 3] = ["Ann", "Ben", "Cara"];

fn make_problem(depth: usize, rng: &mut SeededRng) -> Problem {
    let mut totals = PEOPLE.map(|_| 10 + rng.below(60));
    let mut question: String =
        PEOPLE.iter().zip(totals).map(|(name, total)| format!("{name} has {total} coins. ")).collect();
    let (mut steps, mut person) = (Vec::new(), 0);
    for _ in 0..depth {
        person = rng.below(PEOPLE.len());
        let (name, before, gain) = (PEOPLE[person], totals[person], 1 + rng.below(5));
        totals[person] += gain;
        question += &format!("{name} gets {gain}. ");
        steps.push(format!("{name} now has {before} + {gain} = {}.", totals[person]));
    }
    question += &format!("How many coins does {} have?", PEOPLE[person]);
    Problem::with_number(question, steps, totals[person], rng)
}
