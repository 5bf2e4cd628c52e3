//! A run's progress, as the parts that compute it report it.

use domain::{
    model::{Model, Work},
    run::{Download, Progress},
    trace::Place,
};
use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

pub struct Tracker(Mutex<State>);

struct State {
    /// Its work leaves out the current model's.
    progress: Progress,
    current: Option<(Arc<dyn Model>, Instant)>,
}

impl Tracker {
    pub fn resuming(earlier: &Progress) -> Self {
        let progress = Progress {
            done: earlier.done,
            total: earlier.total,
            earlier_work: earlier.total_work(),
            ..Progress::default()
        };
        Self(Mutex::new(State { progress, current: None }))
    }

    pub fn begin(&self, activity: String) {
        let progress = &mut self.state().progress;
        (progress.activity, progress.download) = (activity, None);
    }

    pub fn downloading(&self, download: Download) {
        self.state().progress.download = Some(download);
    }

    pub fn expect(&self, done: usize, total: usize) {
        let progress = &mut self.state().progress;
        (progress.done, progress.total) = (done, total);
    }

    pub fn finish(&self, place: Place) {
        let progress = &mut self.state().progress;
        (progress.done, progress.latest) = (progress.done + 1, Some(place));
    }

    /// Counts this model's work and the time from now on, after those of the one before.
    pub fn meter(&self, model: Option<Arc<dyn Model>>) {
        let progress = self.progress();
        *self.state() = State { progress, current: model.map(|model| (model, Instant::now())) };
    }

    pub fn progress(&self) -> Progress {
        let State { progress, current } = &*self.state();
        let current =
            current.as_ref().map(|(model, since)| Work { seconds: since.elapsed().as_secs_f64(), ..model.work() });
        Progress { work: progress.work + current.unwrap_or_default(), ..progress.clone() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
