//! Training, on the thread that owns the model: a LoRA adapter in `course`, a step at a time, and unlearning in `unlearn`.

mod adam;
mod attention;
mod backward;
mod course;
mod example;
mod layout;
mod learner;
mod lora;
mod memory;
mod state;
#[cfg(test)]
mod tests;
mod unlearn;

pub use adam::Adam;
pub use attention::query_block;
pub use backward::Worn;
pub use course::Course;
pub use layout::Part;
pub use learner::{Attending, Learner};
pub use memory::{tape_bytes, working_bytes};
pub use unlearn::{Eraser, Forgetting, Standing, tokenised};

use example::Example;

/// Part of each adapter's name, and of each unlearning's key. Raise it when a change here changes any result.
pub const NUMERICS: u32 = 3;
