//! Finds how many requests at once keep a server busy, by doubling their number for as long as its throughput rises.

use domain::model::endpoint::DEFAULT_CONCURRENCY;
use std::time::Duration;
use tokio::time::Instant;

pub const MAX_CONCURRENCY: usize = 512;
/// A doubling is kept only if it raises the throughput by this factor.
const MIN_GAIN: f64 = 1.1;
const MIN_WINDOW: Duration = Duration::from_millis(250);
/// The work changes during a run, so a doubling that gained nothing is tried again after this many windows.
const REST_WINDOWS: usize = 8;

pub struct Climb {
    pub concurrency: usize,
    /// The throughput at half the concurrency, while a doubling is on trial.
    before: Option<f64>,
    windows_to_rest: usize,
    /// The replies since the last decision. The first of them were sent before it, and are not measured.
    replies: usize,
    /// When the measuring began, and the tokens written since.
    window: (Instant, u64),
}

impl Climb {
    pub fn new(now: Instant) -> Self {
        Self { concurrency: DEFAULT_CONCURRENCY, before: None, windows_to_rest: 0, replies: 0, window: (now, 0) }
    }

    /// Counts a reply that wrote this many tokens.
    pub fn record(&mut self, tokens: u64, now: Instant) {
        self.replies += 1;
        self.window = if self.replies <= self.concurrency { (now, 0) } else { (self.window.0, self.window.1 + tokens) };
        let elapsed = now - self.window.0;
        if self.replies < 3 * self.concurrency || elapsed < MIN_WINDOW {
            return;
        }
        let throughput = self.window.1 as f64 / elapsed.as_secs_f64();
        match self.before.take() {
            Some(before) if throughput < MIN_GAIN * before => {
                (self.concurrency, self.windows_to_rest) = (self.concurrency / 2, REST_WINDOWS);
            }
            _ if self.windows_to_rest > 0 => self.windows_to_rest -= 1,
            _ if self.concurrency < MAX_CONCURRENCY => {
                (self.concurrency, self.before) = (2 * self.concurrency, Some(throughput));
            }
            _ => {}
        }
        self.replies = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_settles_where_the_server_is_full() {
        for (slots, expected) in [(4, 16), (16, 16), (100, 128), (256, 256), (4000, MAX_CONCURRENCY)] {
            let (mut now, mut used) = (Instant::now(), Vec::new());
            let mut climb = Climb::new(now);
            // The server takes a second over each request, and works on at most `slots` at once.
            for _ in 0..60_000 {
                now += Duration::from_secs_f64(1.0 / climb.concurrency.min(slots) as f64);
                climb.record(50, now);
                used.push(climb.concurrency);
            }
            used.sort();
            assert_eq!(used[used.len() / 2], expected, "{slots} slots");
            assert!(used[used.len() - 1] <= 2 * expected, "{slots} slots");
        }
    }
}
