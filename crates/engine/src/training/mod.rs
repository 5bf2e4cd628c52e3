//! Training, which runs on the worker thread between inference passes. `fine_tuner` trains a LoRA adapter, and
//! `unlearn` unlearns a reasoning step. Both get their gradients from `pass`.

mod example;
mod fine_tuner;
mod layout;
mod lora;
mod memory;
mod pass;
mod state;
#[cfg(test)]
mod tests;
mod unlearn;

pub use example::Example;
pub use fine_tuner::FineTuner;
pub use layout::{POSITIONS, tokens_per_pass};
pub use memory::shrinking_tape;
pub use pass::TrainingPass;
pub use unlearn::{UnlearnData, UnlearnStatus, Unlearner, tokenised};

/// The version of training's arithmetic. It is part of each adapter's folder name and each unlearning's cache key.
/// Raise it when a change alters any result of training.
pub const NUMERICS: u32 = 3;
