//! The tests, the interventions, and the one path from per-item measurements to scores.

mod aides;
pub mod charts;
mod conclusion;
pub mod controls;
mod examine;
mod faults;
mod framing;
pub mod interventions;
mod judge;
mod options;
mod own;
mod prompts;
mod protocol;
pub mod scoring;
mod subject;
pub mod suite;
pub mod tasks;
mod text;

pub use aides::{ModelRole, ModelRoles};
pub use prompts::{PromptLayout, Prompts, templates};
pub use subject::EvalContext;
