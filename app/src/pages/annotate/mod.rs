//! The tabs on which people annotate a run without seeing its scores: [`label`] for hints, and [`rate`] for steps.

pub mod label;
mod queue;
pub mod rate;
