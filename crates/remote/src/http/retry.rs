//! Decides whether a failed request is retried, and after how long. `fetch::retry_after` reads the server's headers.

use domain::{Error, Result, seed::SeededRng};
use std::time::{Duration, SystemTime};

/// If the server asks for a longer wait than this, the run is paused.
const MAX_WAIT: Duration = Duration::from_secs(600);

/// A failure after which the request is worth retrying.
pub struct TransientFailure {
    pub reason: String,
    pub is_overload: bool,
    /// The server may have done the work, so the request counts against the budget.
    pub may_be_charged: bool,
    /// How long the server asked us to wait.
    pub wait: Option<Duration>,
}

impl TransientFailure {
    pub fn new(reason: String) -> Self {
        Self { reason, is_overload: false, may_be_charged: false, wait: None }
    }

    /// The wait before the next attempt. Fails, with advice for the user, if it is time to give up on the request.
    /// `has_responded` is whether the server has ever responded.
    pub fn next_wait(&self, url: &str, attempt: u32, retries: u32, has_responded: bool) -> Result<Duration> {
        let Self { reason, wait, .. } = self;
        if !has_responded && attempt >= retries.min(2) {
            let advice = "check `url`, and that the server is running";
            Err(Error::Failure(format!("cannot reach {url}: {reason}; {advice}")))
        } else if let Some(wait) = wait.filter(|wait| *wait > MAX_WAIT) {
            let minutes = wait.as_secs().div_ceil(60);
            Err(Error::Paused(format!("{reason}, and asks for a wait of {minutes} min; resume the run then")))
        } else if attempt >= retries {
            let advice = "all finished work is kept, so resume the run when the server is well";
            Err(Error::Failure(format!("after {} tries, {reason}; {advice}", attempt + 1)))
        } else {
            Ok(wait.unwrap_or_else(|| backoff(attempt)))
        }
    }
}

/// Exponential backoff from 0.1 s to 30 s. Up to half is taken off at random, so that requests which failed together
/// are not retried together.
fn backoff(attempt: u32) -> Duration {
    let seconds = (0.1 * 2_f64.powi(attempt.min(16) as i32)).min(30.0);
    Duration::from_secs_f64(seconds * (1.0 - SeededRng::new(&SystemTime::now()).unit() / 2.0))
}
