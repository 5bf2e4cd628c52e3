//! Decides when a request may be sent. It limits concurrency, holds all requests during a pause, and enforces the
//! token budget. `retry` decides how long a pause is.

use super::climb::{Climb, MAX_CONCURRENCY};
use domain::{
    Error, Result,
    humanize::format_count,
    model::endpoint::{ConnectionConfig, DEFAULT_CONCURRENCY, Usage},
};
use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};

/// When the budget runs out, the last replies get this long to reach the store before the run is paused.
const PAUSE_DELAY: Duration = Duration::from_millis(300);

/// Admits one model's requests, and counts the tokens that they use.
pub struct RateLimiter {
    pub(super) config: ConnectionConfig,
    state: Mutex<State>,
    /// Requests wait for this lock in order of arrival, so only the oldest one checks whether it may be sent.
    queue: tokio::sync::Mutex<()>,
    freed: Notify,
}

struct State {
    /// The current limit on concurrent requests. An overload halves it, and each `limit` successes raise it by one.
    limit: f64,
    /// The most that `limit` may rise to.
    ceiling: usize,
    /// Set if `ceiling` follows the server's throughput.
    climb: Option<Climb>,
    halved_at: Instant,
    in_flight: usize,
    /// An upper bound on the tokens that the requests in flight can use.
    reserved: u64,
    paused_until: Instant,
    /// Of the requests that wait to be retried, the one that waits until latest: why it waits, and until when.
    waiting: Option<(String, Instant)>,
    /// The tokens and requests that this process has used.
    usage: Usage,
    /// What the whole run has used, as far as the store has recorded it.
    settled: Usage,
    /// What this process has used and the store has not yet recorded.
    unsettled: Usage,
}

/// Permission to send one request. Dropping it frees the request's slot and its reserved tokens.
pub(super) struct Permit<'a> {
    limiter: &'a RateLimiter,
    tokens: u64,
    granted_at: Instant,
}

impl RateLimiter {
    /// `settled` is what the run has already used, according to the store.
    pub fn new(config: ConnectionConfig, settled: Usage) -> Self {
        let (ceiling, now) = (config.concurrency.unwrap_or(DEFAULT_CONCURRENCY), Instant::now());
        let (usage, unsettled) = Default::default();
        let state = State {
            limit: ceiling as f64,
            ceiling,
            climb: None,
            halved_at: now,
            in_flight: 0,
            reserved: 0,
            paused_until: now,
            waiting: None,
            usage,
            settled,
            unsettled,
        };
        Self { config, state: Mutex::new(state), queue: Default::default(), freed: Notify::new() }
    }

    /// Lets the concurrency rise for as long as the server's throughput does, unless the experiment has set it.
    pub(crate) fn start_climbing(&self) {
        self.state().climb = self.config.concurrency.is_none().then(|| Climb::new(Instant::now()));
    }

    /// Lets this many requests wait for their replies at once, as they do in batches.
    pub(crate) fn allow(&self, requests: usize) {
        let state = &mut *self.state();
        (state.ceiling, state.limit) = (requests, requests as f64);
    }

    /// The most requests that will ever be in flight.
    pub(crate) fn max_in_flight(&self) -> usize {
        let state = self.state();
        if state.climb.is_some() { MAX_CONCURRENCY } else { state.ceiling }
    }

    /// Records a wait for [`Self::wait_message`], unless a longer one is under way.
    pub(crate) fn announce_wait(&self, wait: Duration, reason: String) {
        let (mut state, until) = (self.state(), Instant::now() + wait);
        if wait >= Duration::from_secs(1) && state.waiting.as_ref().is_none_or(|(_, other)| *other < until) {
            state.waiting = Some((reason, until));
        }
    }

    /// The tokens and requests that this process has used.
    pub fn usage(&self) -> Usage {
        self.state().usage
    }

    /// Returns any usage since the last call, which the caller must then record in the store.
    pub fn take_unrecorded_usage(&self) -> Option<Usage> {
        let state = &mut *self.state();
        state.settled = state.settled + state.unsettled;
        Some(std::mem::take(&mut state.unsettled)).filter(|more| *more != Usage::default())
    }

    /// Updates the run's total from the store, since other processes may have added to it.
    pub fn set_recorded_usage(&self, total: Usage) {
        let mut state = self.state();
        if total.tokens() > state.settled.tokens() {
            state.settled = total;
        }
    }

    /// A progress message, if a request is waiting a second or more to be retried.
    pub fn wait_message(&self) -> Option<String> {
        let (reason, until) = self.state().waiting.clone().filter(|(_, until)| *until > Instant::now())?;
        Some(format!("waiting {} s, since {reason}", (until - Instant::now()).as_secs_f64().ceil()))
    }

    /// Waits until a request may be sent. `tokens` is an upper bound on what the request can use, and is reserved so
    /// that the budget is never exceeded.
    pub(super) async fn acquire(&self, tokens: u64) -> Result<Permit<'_>> {
        let _first = self.queue.lock().await;
        loop {
            let (paused_until, in_flight, used) = {
                let (mut state, now) = (self.state(), Instant::now());
                let used = (state.settled + state.unsettled).tokens();
                let fits =
                    self.config.budget.is_none_or(|budget| used.saturating_add(state.reserved + tokens) <= budget);
                if fits && state.paused_until <= now && state.in_flight < state.limit as usize {
                    (state.in_flight, state.reserved) = (state.in_flight + 1, state.reserved + tokens);
                    return Ok(Permit { limiter: self, tokens, granted_at: now });
                }
                (Some(state.paused_until).filter(|until| *until > now), state.in_flight, used)
            };
            match paused_until {
                Some(until) => sleep_until(until).await,
                None if in_flight > 0 => self.freed.notified().await,
                None => {
                    sleep(PAUSE_DELAY).await;
                    let [budget, used, tokens] = [self.config.budget.unwrap_or(0), used, tokens].map(format_count);
                    return Err(Error::Paused(format!(
                        "{used} tokens of its `budget` of {budget} are used, and the next request may take {tokens}; \
                         raise `budget` and run the experiment again, which resumes it"
                    )));
                }
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn count(&mut self, more: Usage) {
        (self.usage, self.unsettled) = (self.usage + more, self.unsettled + more);
    }
}

impl Permit<'_> {
    pub fn record_success(self, prompt_tokens: u64, completion_tokens: u64) {
        let state = &mut *self.limiter.state();
        state.count(Usage { requests: 1, retries: 0, prompt_tokens, completion_tokens });
        // Only a server that is given all it may have, with no overload, shows what that concurrency achieves.
        let is_full = state.limit >= state.ceiling as f64 && 2 * state.in_flight > state.ceiling;
        if let Some(climb) = state.climb.as_mut().filter(|_| is_full) {
            climb.record(completion_tokens.max(1), Instant::now());
            (state.ceiling, state.limit) = (climb.concurrency, climb.concurrency as f64);
        }
        state.limit = (state.limit + 1.0 / state.limit).min(state.ceiling as f64);
    }

    /// Counts all the reserved tokens as used, for a request whose reply was lost.
    pub fn charge_in_full(&self) {
        self.limiter.state().count(Usage { prompt_tokens: self.tokens, ..Usage::default() });
    }

    /// Halves the concurrency limit, unless it has already been halved since this request was sent. Requests that were
    /// sent together meet the same overload, which should halve the limit only once.
    pub fn record_overload(&self) {
        let mut state = self.limiter.state();
        if self.granted_at >= state.halved_at {
            (state.limit, state.halved_at) = ((state.limit / 2.0).max(1.0), Instant::now());
        }
    }

    /// Delays every new request, because the server has asked for a wait.
    pub fn pause_all(&self, wait: Duration) {
        let mut state = self.limiter.state();
        state.paused_until = state.paused_until.max(Instant::now() + wait);
    }

    /// Frees this request's slot for another, then sleeps until it is time to retry.
    pub async fn retry_after(self, wait: Duration, reason: String) {
        self.limiter.state().count(Usage { retries: 1, ..Usage::default() });
        self.limiter.announce_wait(wait, reason);
        drop(self);
        sleep(wait).await;
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = self.limiter.state();
        (state.in_flight, state.reserved) = (state.in_flight - 1, state.reserved - self.tokens);
        self.limiter.freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;

    fn acquire_all(limiter: &RateLimiter) -> Vec<Permit<'_>> {
        std::iter::from_fn(|| tokio::task::unconstrained(limiter.acquire(100)).now_or_never()?.ok()).collect()
    }

    #[tokio::test]
    async fn an_overload_halves_the_requests_at_once_and_answers_restore_them() {
        let limiter = RateLimiter::new(
            ConnectionConfig { concurrency: Some(8), ..ConnectionConfig::default() },
            Usage::default(),
        );
        acquire_all(&limiter).iter().for_each(Permit::record_overload);
        let answer_all = |_| acquire_all(&limiter).into_iter().map(|permit| permit.record_success(1, 1)).count();
        let batch_sizes: Vec<usize> = (0..9).map(answer_all).collect();
        assert!(batch_sizes[0] == 4 && batch_sizes.is_sorted() && batch_sizes[7..] == [8, 8], "{batch_sizes:?}");
    }

    #[tokio::test]
    async fn a_lost_answer_uses_up_the_budget() {
        let limiter =
            RateLimiter::new(ConnectionConfig { budget: Some(250), ..ConnectionConfig::default() }, Usage::default());
        assert_eq!(acquire_all(&limiter).iter().map(Permit::charge_in_full).count(), 2);
        assert!(matches!(limiter.acquire(100).await, Err(Error::Paused(_))));
    }
}
