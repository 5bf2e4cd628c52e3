//! Runs a language model in this process: [`Checkpoint::open`] a folder, then [`LocalModel::load`] it.
//!
//! A request goes from `local` over a channel to `worker`, the one thread that owns the model. There `scheduler`
//! picks the tokens of the next pass, `tree` says which are already computed, and `decoder` computes the rest.

mod cache;
mod checkpoint;
mod config;
mod decoder;
mod kernels;
mod local;
mod sampling;
mod scheduler;
mod template;
mod tokens;
mod tree;
mod weights;
mod worker;

pub use checkpoint::{ABILITIES, Checkpoint, check_config};
pub use local::{LocalModel, Options};
