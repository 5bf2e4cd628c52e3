//! An arithmetic task: keep a running total.

use super::{Problem, Task};
use domain::seed::SeededRng;

pub const TASK: Task = Task {
    name: "builtin:sums",
    summary: "Generated: add small numbers one after another",
    default_depth: 3,
    depths: 1..=64,
    make_problem,
};

fn make_problem(depth: usize, rng: &mut SeededRng) -> Problem {
    let mut total = 2 + rng.below(11);
    let mut question = format!("Start with {total}.");
    let mut steps = Vec::new();
    for _ in 0..depth {
        let addend = 1 + rng.below(5);
        question += &format!(" Add {addend}.");
        steps.push(format!("{total} + {addend} = {}.", total + addend));
        total += addend;
    }
    Problem::with_number(question + " What is the result?", steps, total, rng)
}
