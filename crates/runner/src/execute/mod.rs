//! The [`Worker`] service, which computes runs. From the outside in:
//! - `queue` polls the store for runs to work on.
//! - `lease` works on one run, and keeps its lease alive.
//! - `jobs` divides the run into jobs, and claims them one model at a time.
//! - `evaluator` prepares a stage's conditions and evaluates its questions.
//! - `closing` finishes a model's work on a dataset.
//! - `audit` does all the work of an audit, in its closing job.
//! - `scan` takes the place of those in a scan, which has no tested model.

mod audit;
mod closing;
mod evaluator;
mod jobs;
mod lease;
mod queue;
mod scan;

use crate::{context::Context, results::Results};

pub use lease::StopSignal;
pub use queue::WorkerOptions;

/// Computes runs, either one that the user named or whatever is queued.
///
/// A worker applies no allowlist. A shared server checks each run before it queues it.
#[derive(Clone)]
pub struct Worker {
    context: Context,
    results: Results,
}

impl Worker {
    pub(crate) fn new(context: Context, results: Results) -> Self {
        Self { context, results }
    }
}
