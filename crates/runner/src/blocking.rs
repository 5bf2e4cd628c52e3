//! Moves slow, synchronous work off the async runtime.

use domain::{Result, error::Context};

/// Runs slow, synchronous work on a blocking thread, so that it does not stall the async runtime.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.or_failure("cannot score the run")
}
