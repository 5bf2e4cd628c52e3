//! Turns panics and device failures into errors for the caller, so that the engine and its process keep running.

use domain::{Error, Result};
use std::panic::{AssertUnwindSafe, catch_unwind};

const ADVICE: &str = "resume the run, and report this if it happens again";

/// Runs `work`, and returns a panic as an error. After an error, the caller must discard any state that `work` may have
/// left half changed.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(failed(message.unwrap_or("a panic")))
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

/// Describes a failure while `doing` something on the device. Running out of memory gets its usual advice.
pub fn failed_in(doing: &str) -> impl Fn(candle_core::Error) -> Error {
    move |error| if is_out_of_memory(&error) { out_of_memory() } else { Error::Failure(format!("{doing}: {error}")) }
}

/// The error for a request whose reply channel was dropped, which happens when the engine panics.
pub fn request_dropped<E>(_: E) -> Error {
    failed("a request was dropped")
}
