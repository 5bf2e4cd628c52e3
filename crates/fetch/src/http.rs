//! Setup and error reporting that all of the project's HTTP clients share.

/// Returns a builder for an HTTP client whose TLS uses `ring`, which compiles minutes faster than reqwest's default.
///
/// Every client must be built from this: without a cryptography provider, `reqwest::Client::builder().build()` panics.
pub fn http_client_builder() -> reqwest::ClientBuilder {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange; see docs/architecture.md")]
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
}

/// The message of the innermost error. reqwest's outer errors say only that a request failed.
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}
