//! Downloads. A file gets its name only once it is whole and its checksum holds.

mod dataset;
mod download;
mod hub;
mod repository;
mod retry;

pub use dataset::Contents;
pub use download::{Checksum, Client, Watcher, root_cause};
pub use hub::{Hub, Snapshot};
pub use retry::asked_wait;
