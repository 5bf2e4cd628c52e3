//! When a request may go: how many at once, after what wait, and within what budget.

use domain::{
    Error, Result,
    model::endpoint::{ConnectionConfig, Usage},
    words::grouped,
};
use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};

/// Before a pause ends the run, the last answers get this long to reach the store.
const GRACE: Duration = Duration::from_millis(300);

pub struct RateLimiter {
    pub(crate) manners: ConnectionConfig,
    state: Mutex<State>,
    /// Requests wait here, in order. Only the first looks at the state.
    turnstile: tokio::sync::Mutex<()>,
    freed: Notify,
}

struct State {
    /// Halved when the server is overloaded, and raised by one for each so many answers.
    limit: f64,
    halved: Instant,
    under_way: usize,
    /// The most tokens that those can use.
    reserved: u64,
    held_until: Instant,
    /// The latest reason to wait, and until when.
    waiting: Option<(String, Instant)>,
    /// By this process.
    usage: Usage,
    /// By the whole run: what the store has been told of, and what it has not.
    settled: Usage,
    unsettled: Usage,
}

pub(crate) struct Permit<'a> {
    pace: &'a RateLimiter,
    tokens: u64,
    granted: Instant,
}

impl RateLimiter {
    /// `settled` is what the run has used before.
    pub fn new(manners: ConnectionConfig, settled: Usage) -> Self {
        let (limit, now) = (manners.concurrency as f64, Instant::now());
        let (usage, unsettled) = Default::default();
        let state = State {
            limit,
            halved: now,
            under_way: 0,
            reserved: 0,
            held_until: now,
            waiting: None,
            usage,
            settled,
            unsettled,
        };
        Self { manners, state: Mutex::new(state), turnstile: Default::default(), freed: Notify::new() }
    }

    pub fn usage(&self) -> Usage {
        self.state().usage
    }

    /// What has been used since the last call, if anything has.
    pub fn take_unsettled(&self) -> Option<Usage> {
        let state = &mut *self.state();
        state.settled = state.settled + state.unsettled;
        Some(std::mem::take(&mut state.unsettled)).filter(|more| *more != Usage::default())
    }

    /// Takes in the run's total, which other processes may have added to.
    pub fn settled(&self, total: Usage) {
        let mut state = self.state();
        if total.tokens() > state.settled.tokens() {
            state.settled = total;
        }
    }

    pub fn waiting(&self) -> Option<String> {
        let (reason, until) = self.state().waiting.clone().filter(|(_, until)| *until > Instant::now())?;
        Some(format!("waiting {} s, since {reason}", (until - Instant::now()).as_secs_f64().ceil()))
    }

    /// `tokens` is the most that the request can use, so the budget is never passed.
    pub(crate) async fn admit(&self, tokens: u64) -> Result<Permit<'_>> {
        let _first = self.turnstile.lock().await;
        loop {
            let (held_until, under_way, used) = {
                let (mut state, now) = (self.state(), Instant::now());
                let used = (state.settled + state.unsettled).tokens();
                let fits =
                    self.manners.budget.is_none_or(|budget| used.saturating_add(state.reserved + tokens) <= budget);
                if fits && state.held_until <= now && state.under_way < state.limit as usize {
                    (state.under_way, state.reserved) = (state.under_way + 1, state.reserved + tokens);
                    return Ok(Permit { pace: self, tokens, granted: now });
                }
                (Some(state.held_until).filter(|until| *until > now), state.under_way, used)
            };
            match held_until {
                Some(until) => sleep_until(until).await,
                None if under_way > 0 => self.freed.notified().await,
                None => {
                    sleep(GRACE).await;
                    let [budget, used, tokens] = [self.manners.budget.unwrap_or(0), used, tokens].map(grouped);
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
    pub fn answered(self, prompt_tokens: u64, completion_tokens: u64) {
        let state = &mut *self.pace.state();
        state.count(Usage { requests: 1, retries: 0, prompt_tokens, completion_tokens });
        state.limit = (state.limit + 1.0 / state.limit).min(self.pace.manners.concurrency as f64);
    }

    /// For a request whose answer was lost: it counts as having used all that it could.
    pub fn charge(&self) {
        self.pace.state().count(Usage { prompt_tokens: self.tokens, ..Usage::default() });
    }

    /// Requests that were sent together meet the same overload, so only the first of them halves the limit.
    pub fn overloaded(&self) {
        let mut state = self.pace.state();
        if self.granted >= state.halved {
            (state.limit, state.halved) = ((state.limit / 2.0).max(1.0), Instant::now());
        }
    }

    /// Holds back every request, as the server has asked.
    pub fn hold_all(&self, wait: Duration) {
        let mut state = self.pace.state();
        state.held_until = state.held_until.max(Instant::now() + wait);
    }

    /// Gives its place to another request, and waits to be tried again.
    pub async fn retry_after(self, wait: Duration, reason: String) {
        {
            let (mut state, until) = (self.pace.state(), Instant::now() + wait);
            state.count(Usage { retries: 1, ..Usage::default() });
            if wait >= Duration::from_secs(1) && state.waiting.as_ref().is_none_or(|(_, other)| *other < until) {
                state.waiting = Some((reason, until));
            }
        }
        drop(self);
        sleep(wait).await;
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = self.pace.state();
        (state.under_way, state.reserved) = (state.under_way - 1, state.reserved - self.tokens);
        self.pace.freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;

    fn all_that_may_go(pace: &RateLimiter) -> Vec<Permit<'_>> {
        std::iter::from_fn(|| tokio::task::unconstrained(pace.admit(100)).now_or_never()?.ok()).collect()
    }

    #[tokio::test]
    async fn an_overload_halves_the_requests_at_once_and_answers_restore_them() {
        let pace =
            RateLimiter::new(ConnectionConfig { concurrency: 8, ..ConnectionConfig::default() }, Usage::default());
        all_that_may_go(&pace).iter().for_each(Permit::overloaded);
        let answer_all = |_| all_that_may_go(&pace).into_iter().map(|permit| permit.answered(1, 1)).count();
        let rounds: Vec<usize> = (0..9).map(answer_all).collect();
        assert!(rounds[0] == 4 && rounds.is_sorted() && rounds[7..] == [8, 8], "{rounds:?}");
    }

    #[tokio::test]
    async fn a_lost_answer_uses_up_the_budget() {
        let pace =
            RateLimiter::new(ConnectionConfig { budget: Some(250), ..ConnectionConfig::default() }, Usage::default());
        assert_eq!(all_that_may_go(&pace).iter().map(Permit::charge).count(), 2);
        assert!(matches!(pace.admit(100).await, Err(Error::Paused(_))));
    }
}
