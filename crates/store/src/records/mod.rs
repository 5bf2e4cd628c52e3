//! Runs, and the data that belongs to each. Start at `runs.rs` and `traces.rs`.

mod artifacts;
pub mod custom_scores;
pub mod labels;
pub mod preparations;
pub mod ratings;
pub mod runs;
pub mod traces;
pub mod usage;
