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

/// Starts an HTTP client whose TLS uses `ring`, which builds minutes faster than reqwest's default.
///
/// Every client must start here: without a cryptography provider, `reqwest::Client::builder().build()` panics.
pub fn http_client_builder() -> reqwest::ClientBuilder {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange; see docs/architecture.md")]
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
}
