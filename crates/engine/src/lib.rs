//! Runs a language model in this process. Open its [`ModelMetadata`], then its [`Checkpoint`], and pass that to
//! [`LocalModel::load`].
//!
//! A request goes through these modules:
//!
//! 1. `local_model` sends it over a channel to `worker`, the one thread that owns the model.
//! 2. `scheduler` batches it with other requests, and skips the tokens that are in the prefix cache.
//! 3. `model` computes the remaining tokens. It is a stack of `layers`, shaped by `config` and read from `weights`.
//!    `gguf` gives both from a GGUF file. `overlays` applies any adapter or steering that the request names.
//! 4. One of the `backends` does the arithmetic, with `kernels` or with candle.
//! 5. `sampling` turns the logits into a token or a probability.
//!
//! `training` fine-tunes and unlearns on the same thread, and `inspection` measures attention there. `resources` plans
//! memory and estimates time, `benchmark` checks and times a GPU, and `embedder` is a separate small model for sentence
//! similarity.

mod backends;
mod benchmark;
mod config;
mod embedder;
mod errors;
mod files;
mod gguf;
mod inspection;
mod kernels;
mod layers;
mod local_model;
mod model;
mod overlays;
mod resources;
mod sampling;
mod scheduler;
mod training;
mod weights;
mod worker;

pub use backends::Device;
pub use benchmark::{ReportLine, benchmark_gpu};
pub use config::CacheType;
pub use embedder::BertEmbedder;
pub use local_model::LocalModel;
pub use model::{ABILITIES, Checkpoint, ModelMetadata, check_config};
pub use overlays::{ADAPTER_FILES, adapter_digest};
pub use resources::{Budget, LoadOptions, Speed, TrainingNeeds};
pub use training::NUMERICS as TRAINING_NUMERICS;
