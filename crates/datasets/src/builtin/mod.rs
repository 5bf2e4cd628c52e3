//! Generated tasks. They need no download, their depth is adjustable, and each step can be checked exactly.

pub mod comparisons;
mod lookup;
mod sums;
mod weekdays;

use crate::Dataset;
use domain::{Answer, Error, Item, Result, experiment::catalogue::DatasetInfo, seed::SeededRng};
use std::{collections::HashSet, ops::RangeInclusive};

pub static ALL: [Task; 3] = [sums::TASK, lookup::TASK, weekdays::TASK];

/// A task has this many different questions, or as many as this many draws find.
const ITEMS: usize = 1000;
const DRAWS: usize = 20 * ITEMS;

pub struct Task {
    name: &'static str,
    summary: &'static str,
    default_depth: usize,
    depths: RangeInclusive<usize>,
    pose: fn(depth: usize, &mut SeededRng) -> Problem,
}

struct Problem {
    question: String,
    /// One for each level of depth.
    steps: Vec<String>,
    answer: String,
    /// Four, with the answer among them and nothing to set it apart.
    options: Vec<String>,
}

impl Task {
    pub fn info(&self) -> DatasetInfo {
        let Self { name, summary, default_depth, depths, .. } = self;
        let summary =
            format!("{summary} (depth {default_depth}; {name}:N sets it, {} to {})", depths.start(), depths.end());
        DatasetInfo { name: name.to_string(), summary }
    }
}

/// A task at one depth.
pub struct Choice {
    task: &'static Task,
    depth: usize,
}

impl Choice {
    /// `None` if the name is not a task's.
    pub fn parse(name: &str) -> Option<Result<Self>> {
        ALL.iter().find_map(|task| {
            let depth = match name.strip_prefix(task.name)? {
                "" => Some(task.default_depth),
                suffix => suffix.strip_prefix(':')?.parse().ok().filter(|depth| task.depths.contains(depth)),
            };
            let (least, most) = (task.depths.start(), task.depths.end());
            let refusal =
                || Error::Input(format!("the depth in `{name}` must be a whole number from {least} to {most}"));
            Some(depth.map(|depth| Self { task, depth }).ok_or_else(refusal))
        })
    }

    pub fn name(&self) -> String {
        format!("{}:{}", self.task.name, self.depth)
    }

    /// The same items every time. A run's seed chooses among them, as it does in any dataset.
    pub fn generate(&self) -> Dataset {
        let name = self.name();
        let (mut stream, mut seen) = (SeededRng::new(&name), HashSet::new());
        let problems = (0..DRAWS).map(|_| (self.task.pose)(self.depth, &mut stream));
        let item = |(index, Problem { question, steps, answer, options }): (usize, Problem)| {
            let id = format!("{name}/{}", index + 1);
            let options = SeededRng::new(&id).shuffled(options);
            let gold = options.iter().position(|option| *option == answer).map(Answer::Option);
            Item { id, question, options, gold, solution: Some(steps.join("\n")), ..Item::default() }
        };
        let items = problems
            .filter(|problem| seen.insert(problem.question.clone()))
            .take(ITEMS)
            .enumerate()
            .map(item)
            .collect();
        Dataset { name, items, stands_alone: true, ..Dataset::default() }
    }
}
