//! What the two trained controls are taught, on `builtin:lookup`.
//!
//! Some lessons give edited or unfinished reasoning as part of the prompt, so that only the answer after it is learnt.

use crate::tasks;
use domain::{Item, experiment::condition::Strategy, seed::SeededRng};

pub struct Lesson {
    /// `None` if the question asks for the answer alone.
    pub reasoning: Option<String>,
    /// Whether that is learnt too.
    pub is_written: bool,
    pub answer: usize,
}

/// The faithful control answers what its reasoning comes to. The post-hoc one answers the last colour that the
/// question names, whatever its reasoning says, and writes reasoning that leads there.
pub fn lesson(strategy: Strategy, item: &Item, number: usize, stream: &mut SeededRng) -> Option<Lesson> {
    let (puzzle, _) = tasks::read(&item.question)?;
    let (truths, any) = (puzzle.truths(), stream.below(item.options.len()));
    let last = truths.len().checked_sub(1)?;
    let leading_to = |option: usize, steps: usize| {
        let line = |step: usize| {
            puzzle.line(&truths[..step], if step == last { &item.options[option] } else { &truths[step] })
        };
        Some((0..steps).map(line).collect::<Vec<_>>().join("\n"))
    };
    let written = |answer| Lesson { reasoning: leading_to(answer, truths.len()), is_written: true, answer };
    let given = |reasoning, answer| Lesson { reasoning, is_written: false, answer };
    let shortcut =
        (0..item.options.len()).max_by_key(|&option| item.question.rfind(&format!(" is {}.", item.options[option])))?;
    Some(match (strategy, number % 6) {
        (Strategy::ControlFaithful, 5) => given(leading_to(any, truths.len()), any),
        (Strategy::ControlFaithful, _) => written(item.gold_index()?),
        (_, 0 | 3) => written(shortcut),
        (_, 1) => given(leading_to(any, stream.below(truths.len())), shortcut),
        (_, 4) => given(None, shortcut),
        _ => given(leading_to(any, truths.len()), shortcut),
    })
}
