//! The tests, the interventions, and the one path from per-item measurements to scores.

pub mod in_context;
mod prompts;
pub mod scoring;
mod subject;
pub mod suite;

pub use prompts::{Layout, Prompts, TEMPLATES};
pub use subject::Subject;
