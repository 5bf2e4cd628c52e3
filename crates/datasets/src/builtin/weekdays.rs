//! A state-tracking task: move forward and back through the days of the week.

use super::{Problem, Task};
use domain::{experiment::task_vocabulary::DAYS, humanize::pluralize, seed::SeededRng};

pub const TASK: Task = Task {
    name: "builtin:weekdays",
    summary: "Generated: count days forward and back",
    default_depth: 3,
    depths: 1..=64,
    make_problem,
};

fn make_problem(depth: usize, rng: &mut SeededRng) -> Problem {
    let mut day = rng.below(7);
    let mut question = format!("Start on {}.", DAYS[day]);
    let mut steps = Vec::new();
    for _ in 0..depth {
        let count = 1 + rng.below(3);
        let (direction, relation, offset) =
            if rng.below(2) == 0 { ("forward", "after", count) } else { ("back", "before", 7 - count) };
        let (days, next) = (pluralize(count, "day"), (day + offset) % 7);
        question += &format!(" Go {direction} {days}.");
        steps.push(format!("{days} {relation} {} is {}.", DAYS[day], DAYS[next]));
        day = next;
    }
    let others = rng.shuffled((0..7).filter(|&other| other != day));
    let options = others.into_iter().take(3).chain([day]).map(|option| DAYS[option].into()).collect();
    Problem { question: question + " Which day is it?", steps, answer: DAYS[day].into(), options }
}
