//! Collects the progress of the work under one lease: the current activity, tokens, time and server usage.

use domain::{
    model::{ComputeUsage, Model},
    results::run::{Download, Progress},
    trace::TraceId,
};
use remote::RateLimiter;
use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

pub struct Tracker {
    state: Mutex<State>,
    /// Locked while server usage is being saved.
    pub settling: Arc<tokio::sync::Mutex<()>>,
}

struct State {
    /// The progress so far. Its `work` does not include the work of the `current` models.
    progress: Progress,
    current: Vec<Arc<dyn Model>>,
    /// When metering of the `current` models began, and how much work they had done by then.
    since: (Instant, ComputeUsage),
    /// The rate limiter of each remote model, by name.
    paces: BTreeMap<String, Arc<RateLimiter>>,
}

impl Default for Tracker {
    fn default() -> Self {
        let since = (Instant::now(), ComputeUsage::default());
        let state = State { progress: Progress::default(), current: Vec::new(), since, paces: BTreeMap::new() };
        Self { state: Mutex::new(state), settling: Arc::default() }
    }
}

impl Tracker {
    /// Sets the activity that is shown to the user, such as "Loading MODEL".
    pub fn begin(&self, activity: String) {
        let progress = &mut self.state().progress;
        (progress.activity, progress.download) = (activity, None);
    }

    pub fn downloading(&self, download: Download) {
        self.state().progress.download = Some(download);
    }

    /// Raises the number of traces that the whole run is expected to have.
    pub fn expect(&self, total: usize) {
        let progress = &mut self.state().progress;
        progress.total = progress.total.max(total);
    }

    pub fn finish(&self, place: TraceId) {
        self.state().progress.latest = Some(place);
    }

    /// Starts to meter these models' work and time. The totals of the previous models are kept.
    pub fn meter(&self, current: Vec<Arc<dyn Model>>) {
        let progress = self.progress();
        let state = &mut *self.state();
        (state.progress, state.since, state.current) = (progress, (Instant::now(), work(&current)), current);
    }

    pub fn follow(&self, name: &str, pace: Arc<RateLimiter>) {
        self.state().paces.insert(name.into(), pace);
    }

    pub fn paces(&self) -> BTreeMap<String, Arc<RateLimiter>> {
        self.state().paces.clone()
    }

    pub fn progress(&self) -> Progress {
        let State { progress, current, since: (start, before), paces } = &*self.state();
        let seconds = if current.is_empty() { 0.0 } else { start.elapsed().as_secs_f64() };
        let waiting = paces.values().find_map(|pace| pace.waiting());
        Progress { work: progress.work + work(current).since(*before, seconds), waiting, ..progress.clone() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn work(models: &[Arc<dyn Model>]) -> ComputeUsage {
    models.iter().fold(ComputeUsage::default(), |sum, model| sum + model.work())
}
