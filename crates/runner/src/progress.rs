//! Collects one worker's progress on a run: the current activity, tokens, time, time left and server usage.

use crate::time_left::{Task, TimeLeft};
use domain::{
    Result,
    error::Context,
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
use store::Store;

pub struct ProgressTracker {
    state: Mutex<State>,
    /// Locked while server usage is being saved.
    saving: Arc<tokio::sync::Mutex<()>>,
}

struct State {
    /// The progress so far. Its `work` does not include the work of the `current` models.
    progress: Progress,
    current: Vec<Arc<dyn Model>>,
    /// When metering of the `current` models began, and how much work they had done by then.
    since: (Instant, ComputeUsage),
    /// The rate limiter of each remote model, by name.
    limiters: BTreeMap<String, Arc<RateLimiter>>,
    time_left: TimeLeft,
}

impl Default for ProgressTracker {
    fn default() -> Self {
        let since = (Instant::now(), ComputeUsage::default());
        let state = State {
            progress: Progress::default(),
            current: Vec::new(),
            since,
            limiters: BTreeMap::new(),
            time_left: TimeLeft::default(),
        };
        Self { state: Mutex::new(state), saving: Arc::default() }
    }
}

impl ProgressTracker {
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

    /// Sets the tasks that the run has left, each with its count. `None` means that they are not known.
    pub fn expect_tasks(&self, tasks: Option<Vec<(&Task, usize)>>) {
        self.state().time_left.expect(tasks);
    }

    /// Does one of the expected tasks, and times it for the estimate of the time left.
    pub async fn time<T>(&self, task: Option<&Task>, future: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(task) = task else { return future.await };
        let tokens = || work(&self.state().current).tokens_computed;
        let before = tokens();
        self.state().time_left.start(task, Instant::now());
        let output = future.await;
        let was_computed = output.is_ok() && tokens() > before;
        self.state().time_left.finish(task, was_computed, Instant::now());
        output
    }

    pub fn finish(&self, trace_id: TraceId) {
        self.state().progress.latest = Some(trace_id);
    }

    /// Starts to meter these models' work and time. The totals of the previous models are kept.
    pub fn meter(&self, current: Vec<Arc<dyn Model>>) {
        let progress = self.progress();
        let state = &mut *self.state();
        (state.progress, state.since, state.current) = (progress, (Instant::now(), work(&current)), current);
    }

    pub fn follow(&self, name: &str, limiter: Arc<RateLimiter>) {
        self.state().limiters.insert(name.into(), limiter);
    }

    /// Adds this process's server usage to the store, and reads back the total over all workers.
    pub async fn save_usage(&self, store: &Store, run: &str) -> Result<()> {
        let (store, run, limiters) = (store.clone(), run.to_string(), self.state().limiters.clone());
        let saving = Arc::clone(&self.saving).lock_owned().await;
        // Saving runs as a separate task, so usage that has been taken out of a rate limiter is stored even if the
        // caller is cancelled.
        let save = async move {
            let _saving = saving;
            for (name, limiter) in limiters {
                if let Some(more) = limiter.take_unrecorded_usage() {
                    store.add_usage(&run, &name, more).await?;
                    limiter.set_recorded_usage(store.usage(&run).await?.remove(&name).unwrap_or_default());
                }
            }
            Ok(())
        };
        tokio::spawn(save).await.or_failure("cannot record a server's usage")?
    }

    pub fn progress(&self) -> Progress {
        let State { progress, current, since: (start, before), limiters, time_left } = &mut *self.state();
        let seconds = if current.is_empty() { 0.0 } else { start.elapsed().as_secs_f64() };
        let waiting = limiters.values().find_map(|limiter| limiter.wait_message());
        let seconds_left = time_left.seconds(Instant::now());
        Progress {
            work: progress.work + work(current).since(*before, seconds),
            waiting,
            seconds_left,
            ..progress.clone()
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn work(models: &[Arc<dyn Model>]) -> ComputeUsage {
    models.iter().fold(ComputeUsage::default(), |sum, model| sum + model.work())
}
