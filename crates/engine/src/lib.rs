//! Runs a language model in this process: open a folder's [`ModelMetadata`], then its [`Checkpoint`], and [`LocalModel::load`] it.
//!
//! A request goes from `local` over a channel to `worker`, the one thread that owns the model. There `scheduler`
//! picks the tokens of the next pass, `tree` says which are already computed, and `decoder` computes the rest on a
//! `backend`, under the `overlays` that the requests name. `train` makes adapters, and unlearns, on the same thread.

mod adapter;
mod backend;
mod budget;
mod checkpoint;
mod config;
mod cpu;
mod cuda;
mod decoder;
mod device;
mod embedder;
mod fault;
mod files;
mod job;
mod kernels;
mod local;
mod logits;
mod neutral;
mod outline;
mod overlays;
mod projection;
mod random_weights;
mod sampling;
mod scheduler;
mod speed;
mod train;
mod tree;
mod unlearning;
mod weights;
mod worker;

pub use adapter::{ADAPTER_FILES, adapter_digest};
pub use budget::{Budget, Options, TrainingNeeds};
pub use checkpoint::Checkpoint;
pub use cuda::benchmark::{ReportLine, examine as examine_gpu};
pub use device::Device;
pub use embedder::Bert;
pub use local::LocalModel;
pub use outline::{ABILITIES, ModelMetadata, check_config};
pub use speed::Speed;
pub use train::NUMERICS as TRAINING_NUMERICS;
