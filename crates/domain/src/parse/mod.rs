//! Reads text: the answer that it states, its steps, its reasoning markers, and whether it loops.

pub mod answer;
pub mod free_answer;
pub mod loops;
pub mod markers;
pub mod steps;
