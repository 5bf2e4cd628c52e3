//! Resumable, checksummed downloads, and a client for the Hugging Face hub and its cache.
//!
//! A downloaded file gets its final name only once it is complete and its checksum matches. Start with `download.rs`
//! for a single file, `model.rs` for a model on the hub, or `dataset.rs` for a dataset on the hub.
//!
//! We keep our own hub client instead of using `hf-hub`. Version 1.0 of that crate does not read `HF_HUB_OFFLINE` and
//! always builds `hf-xet`, and the public datasets need the same downloader anyway.

mod checksum;
mod dataset;
mod download;
mod gguf;
mod http;
mod hub;
mod model;
mod repository;
mod retry;

pub use checksum::Checksum;
pub use dataset::DatasetContents;
pub use download::{Client, ProgressCallback};
pub use http::{http_client_builder, root_cause};
pub use hub::Hub;
pub use repository::Snapshot;
pub use retry::retry_after;
