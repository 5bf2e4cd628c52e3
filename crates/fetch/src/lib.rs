//! Downloads. A file gets its name only once it is whole and its checksum holds.

mod checksum;
mod dataset;
mod download;
mod http;
mod hub;
mod model;
mod repository;
mod retry;

pub use checksum::Checksum;
pub use dataset::DatasetContents;
pub use download::{Client, Watcher};
pub use http::{http_client_builder, root_cause};
pub use hub::Hub;
pub use repository::Snapshot;
pub use retry::asked_wait;
