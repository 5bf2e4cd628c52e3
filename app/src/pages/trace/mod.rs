//! The page of one trace. Start at [`viewer`].

mod graph;
pub mod perturbations;
mod scans;
mod step_links;
pub mod steps;
mod transcript;
mod unlearning;
pub mod viewer;
