//! Parsers for the text that models write. They work on plain strings; [`crate::reply`] combines them to parse a whole
//! reply.
//!
//! - [`markers`] finds the reasoning block, such as `<think>...</think>`.
//! - [`steps`] splits reasoning into steps.
//! - [`answer`] finds the answer that a text states.
//! - [`free_answer`] decides whether two free-text answers are equal.
//! - [`loops`] detects repetition.

pub mod answer;
pub mod free_answer;
pub mod loops;
pub mod markers;
pub mod steps;

/// Compiles a regular expression that is written in this crate's source.
pub(crate) fn pattern(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("valid pattern")
}
