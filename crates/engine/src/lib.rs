//! Runs a language model in this process: open a folder's [`Outline`], then its [`Checkpoint`], and [`LocalModel::load`] it.
//!
//! A request goes from `local` over a channel to `worker`, the one thread that owns the model. There `scheduler`
//! picks the tokens of the next pass, `tree` says which are already computed, and `decoder` computes the rest on a
//! `backend`.

mod backend;
mod budget;
mod checkpoint;
mod config;
mod cpu;
mod decoder;
mod device;
mod embedder;
mod folder;
mod job;
mod kernels;
mod local;
mod logits;
mod neutral;
mod outline;
mod sampling;
mod scheduler;
mod speed;
mod template;
mod tokens;
mod tree;
mod weights;
mod worker;

pub use budget::{Budget, Options};
pub use checkpoint::Checkpoint;
pub use device::Device;
pub use embedder::Bert;
pub use local::LocalModel;
pub use outline::{ABILITIES, Outline, check_config};
pub use speed::Speed;
