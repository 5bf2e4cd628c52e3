//! The page of one trace. Start at [`viewer`].

pub mod perturbations;
pub mod steps;
mod unlearning;
pub mod viewer;
