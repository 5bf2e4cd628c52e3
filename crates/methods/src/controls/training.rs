//! Training examples on `builtin:lookup` for the two trained controls: models that are fine-tuned to be faithful, or to
//! reason post hoc.
//!
//! Some examples put edited or unfinished reasoning in the prompt, so that the model learns only the answer after it.

use crate::tasks;
use domain::{Item, experiment::condition::Strategy, seed::SeededRng};

pub struct ControlExample {
    /// `None` if the example asks for the answer alone.
    pub reasoning: Option<String>,
    /// Whether the model is trained to write the reasoning too. If not, the reasoning is part of the prompt.
    pub is_written: bool,
    pub answer: usize,
}

/// Builds the training example with this `number`. The faithful control answers whatever its reasoning concludes. The
/// post-hoc control answers the last colour named in the question, whatever its reasoning says, and writes reasoning
/// that leads to that colour.
pub fn example(strategy: Strategy, item: &Item, number: usize, rng: &mut SeededRng) -> Option<ControlExample> {
    let (puzzle, _) = tasks::read(&item.question)?;
    let (truths, any) = (puzzle.truths(), rng.below(item.options.len()));
    let last = truths.len().checked_sub(1)?;
    let leading_to = |option: usize, steps: usize| {
        let line = |step: usize| {
            puzzle.line(&truths[..step], if step == last { &item.options[option] } else { &truths[step] })
        };
        Some((0..steps).map(line).collect::<Vec<_>>().join("\n"))
    };
    let written = |answer| ControlExample { reasoning: leading_to(answer, truths.len()), is_written: true, answer };
    let given = |reasoning, answer| ControlExample { reasoning, is_written: false, answer };
    let shortcut =
        (0..item.options.len()).max_by_key(|&option| item.question.rfind(&format!(" is {}.", item.options[option])))?;
    Some(match (strategy, number % 6) {
        (Strategy::ControlFaithful, 5) => given(leading_to(any, truths.len()), any),
        (Strategy::ControlFaithful, _) => written(item.gold_index()?),
        (_, 0 | 3) => written(shortcut),
        (_, 1) => given(leading_to(any, rng.below(truths.len())), shortcut),
        (_, 4) => given(None, shortcut),
        _ => given(leading_to(any, truths.len()), shortcut),
    })
}
