//! Downloads. A file gets its name only once it is whole and its checksum holds.

mod download;
mod hub;

pub use download::{Checksum, Client, Watcher};
pub use hub::{Hub, Snapshot};
