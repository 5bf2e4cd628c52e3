//! The page of one trace. Start at [`viewer`].

mod graph;
pub mod perturbations;
mod scans;
pub mod steps;
mod transcript;
mod unlearning;
pub mod viewer;
