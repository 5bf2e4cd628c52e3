//! Parsed replies. [`ReplyFormat`] parses a model's output into a [`Reasoning`], which tests then cut and edit.

mod format;
mod reasoning;

pub use format::ReplyFormat;
pub use reasoning::{Reasoning, Status};
