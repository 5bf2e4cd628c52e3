//! The page of one trace. Start at [`viewer`].

mod perturbations;
mod steps;
mod unlearning;
pub mod viewer;
