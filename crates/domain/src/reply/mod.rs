//! Parsed replies. [`ReplyFormat`] parses a model's output into a [`Reasoning`], which tests then cut and edit.

pub mod format;
pub mod reasoning;
