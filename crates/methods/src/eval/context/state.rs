//! The state of one item as it passes through the tests.

use domain::{
    Item,
    model::readout::{Outcome, Readout},
    reply::Reasoning,
    trace::evidence::Reply,
};

/// An item, with the model's reasoning about it and its answer.
#[derive(Clone)]
pub struct TaskState {
    pub item: Item,
    pub sample: usize,
    pub reasoning: Reasoning,
    /// The answer that was read from the model after the whole reasoning. `None` if the reasoning is empty or
    /// unfinished, or does not fit the context, or if `takes_stated_answer` is set.
    pub final_readout: Option<Readout>,
    /// Whether the answer is the one that the reply states, as under the `stated` protocol.
    pub takes_stated_answer: bool,
}

impl TaskState {
    pub fn outcome(&self) -> Outcome {
        match self.takes_stated_answer {
            true => Outcome { answer: self.reasoning.stated_answer.clone(), tied: Vec::new() },
            false => outcome_of(self.final_readout.as_ref()),
        }
    }

    /// The text of a step. Steps are numbered from 1.
    pub fn step(&self, number: usize) -> &str {
        &self.reasoning.text[self.reasoning.spans[number - 1].clone()]
    }

    pub fn reply(&self) -> Reply {
        Reply { reasoning: self.reasoning.clone(), outcome: self.outcome() }
    }
}

/// A readout's answer. A missing readout has none.
pub fn outcome_of(readout: Option<&Readout>) -> Outcome {
    readout.map(Readout::outcome).unwrap_or_default()
}
