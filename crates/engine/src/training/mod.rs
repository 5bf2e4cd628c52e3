//! Training, which runs on the worker thread between inference passes. `fine_tuner` trains a LoRA adapter on examples,
//! `policy_update` trains one on rewards, and `unlearn` unlearns a reasoning step. All get their gradients from `pass`.

mod example;
mod fine_tuner;
mod grpo;
mod layout;
mod lora;
mod memory;
mod pass;
mod policy_update;
mod state;
#[cfg(test)]
mod tests;
mod unlearn;

pub use example::Example;
pub use fine_tuner::{FineTuner, Folders};
pub use layout::{POSITIONS, tokens_per_pass};
pub use memory::shrinking_tape;
pub use pass::TrainingPass;
pub use policy_update::{PolicyUpdate, tokenised_group};
pub use state::State;
pub use unlearn::{UnlearnData, UnlearnStatus, Unlearner, tokenised};

/// The start of the message for any failure of the arithmetic or of the device.
const TRAINING: &str = "training failed";

/// The version of training's arithmetic. It is part of each adapter's folder name and each unlearning's cache key.
/// Raise it when a change alters any result of training, unless the models' fingerprints have changed since the last
/// release anyway.
pub const NUMERICS: u32 = 3;
