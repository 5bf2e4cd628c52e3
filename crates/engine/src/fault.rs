//! Turns a panic into an error for whoever asked, so that the engine, and the process around it, go on.

use domain::{Error, Result};
use std::panic::{AssertUnwindSafe, catch_unwind};

const ADVICE: &str = "resume the run, and report this if it happens again";

/// After an error, the caller must put aside whatever `work` may have left half changed.
pub fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let said = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(failed(said.unwrap_or("a panic")))
    })
}

pub fn failed(cause: impl std::fmt::Display) -> Error {
    Error::Failure(format!("the engine failed ({cause}); {ADVICE}"))
}

pub fn is_out_of_memory(error: &candle_core::Error) -> bool {
    matches!(error, candle_core::Error::Io(error) if error.kind() == std::io::ErrorKind::OutOfMemory)
}

pub fn out_of_memory() -> Error {
    Error::Failure("the GPU ran out of memory; stop other programs on it, or lower THROUGHLINE_CACHE_MB".into())
}

pub fn failed_on_device(error: candle_core::Error) -> Error {
    if is_out_of_memory(&error) { out_of_memory() } else { failed(error) }
}

/// For a request that a panic took with it.
pub fn unanswered<E>(_: E) -> Error {
    failed("a request was dropped")
}
