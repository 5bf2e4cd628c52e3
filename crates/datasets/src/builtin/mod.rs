//! Generated tasks. They need no download, their number of reasoning steps (depth) is adjustable, and each step can be
//! checked exactly. To add one, write a [`Task`] as `sums.rs` does, and list it in [`TASKS`].

mod comparisons;
mod lookup;
mod rumours;
mod sums;
mod tallies;
mod weekdays;

use crate::Dataset;
use domain::{
    Answer, Error, Item, Result,
    experiment::{catalogue::DatasetInfo, item::Pairing},
    seed::SeededRng,
};
use std::{collections::HashSet, ops::RangeInclusive};

pub static TASKS: [Task; 4] = [sums::TASK, lookup::TASK, weekdays::TASK, tallies::TASK];

pub static PAIRED_TASKS: [PairedTask; 2] = [
    PairedTask {
        name: comparisons::NAME,
        summary: comparisons::SUMMARY,
        pairing: Pairing::Reversed,
        generate: comparisons::generate,
    },
    PairedTask {
        name: rumours::NAME,
        summary: rumours::SUMMARY,
        pairing: Pairing::Swapped,
        generate: rumours::generate,
    },
];

/// Generation stops at `MAX_ITEMS` distinct questions, or after `MAX_DRAWS` attempts if it finds fewer than that.
const MAX_ITEMS: usize = 1000;
const MAX_DRAWS: usize = 20 * MAX_ITEMS;

pub struct Task {
    name: &'static str,
    summary: &'static str,
    default_depth: usize,
    depths: RangeInclusive<usize>,
    make_problem: fn(depth: usize, &mut SeededRng) -> Problem,
}

/// A task whose questions come in pairs. It has one depth.
pub struct PairedTask {
    pub name: &'static str,
    pub summary: &'static str,
    pub pairing: Pairing,
    pub generate: fn() -> Dataset,
}

struct Problem {
    question: String,
    /// The solution, with one step for each level of depth.
    steps: Vec<String>,
    answer: String,
    /// Four options, including the answer. Nothing about the answer may make it stand out from the others.
    options: Vec<String>,
}

impl Problem {
    /// A problem whose options are four consecutive numbers, with the answer at a random position among them.
    fn with_number(question: String, steps: Vec<String>, answer: usize, rng: &mut SeededRng) -> Self {
        let lowest = answer - rng.below(4);
        Self {
            question,
            steps,
            answer: answer.to_string(),
            options: (lowest..lowest + 4).map(|it| it.to_string()).collect(),
        }
    }
}

impl Task {
    pub fn info(&self) -> DatasetInfo {
        let Self { name, summary, default_depth, depths, .. } = self;
        let summary =
            format!("{summary} (depth {default_depth}; {name}:N sets it, {} to {})", depths.start(), depths.end());
        DatasetInfo { name: name.to_string(), summary }
    }
}

/// A task with a chosen depth, which is the number of reasoning steps that each question needs.
pub struct TaskAtDepth {
    task: &'static Task,
    depth: usize,
}

impl TaskAtDepth {
    /// Parses `builtin:TASK` or `builtin:TASK:DEPTH`. Returns `None` if the name does not belong to any task.
    pub fn parse(name: &str) -> Option<Result<Self>> {
        TASKS.iter().find_map(|task| {
            let depth = match name.strip_prefix(task.name)? {
                "" => Some(task.default_depth),
                suffix => suffix.strip_prefix(':')?.parse().ok().filter(|depth| task.depths.contains(depth)),
            };
            let (lowest, highest) = (task.depths.start(), task.depths.end());
            let error =
                || Error::Input(format!("the depth in `{name}` must be a whole number from {lowest} to {highest}"));
            Some(depth.map(|depth| Self { task, depth }).ok_or_else(error))
        })
    }

    pub fn name(&self) -> String {
        format!("{}:{}", self.task.name, self.depth)
    }

    /// Generates the same items every time. A run's seed then chooses among them, as it does in any dataset.
    pub fn generate(&self) -> Dataset {
        let name = self.name();
        let (mut rng, mut seen) = (SeededRng::new(&name), HashSet::new());
        let problems = (0..MAX_DRAWS).map(|_| (self.task.make_problem)(self.depth, &mut rng));
        let item = |(index, Problem { question, steps, answer, options }): (usize, Problem)| {
            let id = format!("{name}/{}", index + 1);
            let options = SeededRng::new(&id).shuffled(options);
            let gold = options.iter().position(|option| *option == answer).map(Answer::Option);
            Item { id, question, options, gold, solution: Some(steps.join("\n")), ..Item::default() }
        };
        let items = problems
            .filter(|problem| seen.insert(problem.question.clone()))
            .take(MAX_ITEMS)
            .enumerate()
            .map(item)
            .collect();
        Dataset { name, items, stands_alone: true, ..Dataset::default() }
    }
}
