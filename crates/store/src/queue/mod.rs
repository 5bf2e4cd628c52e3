//! How workers share a run: a run attempt is divided into jobs, and each worker holds a lease. Start at `leases.rs`.

pub mod jobs;
pub mod leases;
mod run_attempts;
pub mod workers;
