//! Counts responses and the time spent on them.

use axum::http::StatusCode;
use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

/// Counts the responses since the server started, for `/metrics`.
#[derive(Default)]
pub struct Traffic {
    /// The counts, indexed by the first digit of the status code.
    pub responses: [AtomicU64; 10],
    pub microseconds: AtomicU64,
}

impl Traffic {
    pub fn count(&self, status: StatusCode, time: Duration) {
        self.responses[usize::from(status.as_u16() / 100)].fetch_add(1, Relaxed);
        self.microseconds.fetch_add(time.as_micros() as u64, Relaxed);
    }
}
