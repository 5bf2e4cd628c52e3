//! Shows progress on standard error: a bar on a terminal, and occasional lines in a log.

use super::{
    attached::{self, Event},
    output::{note, sanitise},
};
use domain::results::run::Progress;
use indicatif::{ProgressBar, ProgressStyle};
use std::{
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

const BETWEEN_LINES: Duration = Duration::from_secs(20);

pub struct ProgressMeter {
    bar: ProgressBar,
    /// The last logged line's activity, whether the run was waiting on a server then, and when it was logged.
    logged: Mutex<((String, bool), Instant)>,
}

impl ProgressMeter {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:24} {elapsed:>3} {wide_msg}").expect("valid template");
        Self { bar: ProgressBar::new(1000).with_style(style), logged: Mutex::new((Default::default(), Instant::now())) }
    }

    pub fn show(&self, progress: &Progress) {
        if attached::send(&Event::Progress { share: progress.share(), text: &sanitise(&progress.sentence()) }) {
            return;
        } else if !self.bar.is_hidden() {
            self.bar.set_position((1000.0 * progress.share()) as u64);
            return self.bar.set_message(sanitise(&progress.sentence()));
        }
        let mut logged = self.logged.lock().unwrap_or_else(PoisonError::into_inner);
        let state = (progress.activity.clone(), progress.waiting.is_some());
        if !progress.activity.is_empty() && (logged.0 != state || logged.1.elapsed() > BETWEEN_LINES) {
            note(progress.sentence());
            *logged = (state, Instant::now());
        }
    }
}

impl Drop for ProgressMeter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
