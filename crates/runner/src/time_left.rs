//! Estimates how long a run has left.
//!
//! A run is a set of tasks: preparing a condition, and computing a trace. The dry run gives each a size from its token
//! count. Those sizes assume that every reply reaches its token limit, so only their ratios are used. The time that the
//! finished tasks took gives the seconds for each unit of size, and that is applied to the tasks that remain.
//!
//! How early replies end depends on the model, the dataset and the examples in the prompt, so each such group of tasks
//! is timed separately. A group that has not been timed yet takes the mean rate of the others of its kind.

use std::{collections::BTreeMap, time::Instant};

/// Running tasks count as half done, which may be wrong by that half. So the first rate is taken only when they are at
/// most this share of the work that has been started.
const FIRST_MAX_RUNNING: f64 = 0.5;

/// A later rate replaces the last one if their share is no larger than it was then, or is at most this.
const LATER_MAX_RUNNING: f64 = 0.2;

/// However long a task has been running, at least this share of it is assumed to be left.
const MIN_LEFT: f64 = 0.25;

/// The rate of one kind of task says nothing about that of another kind.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum TaskKind {
    /// Writing and reading out with any local model.
    Local,
    /// Training an adapter. Its examples do not end early as replies do, so the rate of traces does not predict it.
    Training,
    /// Calling the remote model with this name.
    Remote(String),
}

pub struct Task {
    pub kind: TaskKind,
    /// Tasks whose replies should be about equally long have the same number here.
    pub group: u64,
    pub size: u64,
}

/// The tasks of one cell (one model, dataset and condition): one preparation for each repeat, and its traces.
pub struct CellTasks {
    pub preparation: Task,
    pub trace: Task,
}

#[derive(Default)]
pub struct TimeLeft {
    /// Whether all the remaining tasks are known.
    is_known: bool,
    timers: BTreeMap<(TaskKind, u64), Timer>,
    /// The moment up to which the timers have counted.
    updated: Option<Instant>,
}

impl TimeLeft {
    /// Replaces the tasks that have yet to start. Each comes with its count. `None` means that they are not known.
    pub fn expect(&mut self, tasks: Option<Vec<(&Task, usize)>>) {
        self.is_known = tasks.is_some();
        self.timers.values_mut().for_each(|timer| timer.waiting = 0);
        for (task, count) in tasks.into_iter().flatten() {
            let timer = self.timer(task);
            timer.waiting = timer.waiting.saturating_add(task.size.saturating_mul(count as u64));
        }
    }

    pub fn start(&mut self, task: &Task, now: Instant) {
        self.advance(now);
        let timer = self.timer(task);
        timer.waiting = timer.waiting.saturating_sub(task.size);
        timer.running = timer.running.saturating_add(task.size);
    }

    /// `was_computed` is false if the task failed, or if the response cache had all of it. It then says nothing about
    /// speed.
    pub fn finish(&mut self, task: &Task, was_computed: bool, now: Instant) {
        self.advance(now);
        let timer = self.timer(task);
        timer.running = timer.running.saturating_sub(task.size);
        if was_computed && task.size > 0 {
            timer.done += task.size as f64;
            timer.update_rate();
        }
    }

    /// Returns `None` until every kind of task that remains has a rate, and once no task remains.
    pub fn seconds(&mut self, now: Instant) -> Option<f64> {
        self.advance(now);
        let mut seconds = 0.0;
        for ((kind, _), timer) in self.timers.iter().filter(|(_, timer)| timer.waiting > 0 || timer.running > 0) {
            let seconds_per_unit = timer.rate.map(|rate| rate.seconds_per_unit).or_else(|| self.mean_rate(kind))?;
            seconds += timer.seconds_left(seconds_per_unit);
        }
        (self.is_known && seconds > 0.0).then_some(seconds)
    }

    /// The seconds for each unit of size, over all the groups of this kind that have been timed.
    fn mean_rate(&self, kind: &TaskKind) -> Option<f64> {
        let timers = self.timers.iter().filter(|((other, _), _)| other == kind);
        let timed = timers.filter_map(|(_, timer)| Some((timer.rate?.seconds_per_unit * timer.done, timer.done)));
        let (seconds, done) = timed.reduce(|sum, next| (sum.0 + next.0, sum.1 + next.1))?;
        Some(seconds / done)
    }

    /// Divides the time since the last call among the groups that share the batch, by the size of their running tasks.
    fn advance(&mut self, now: Instant) {
        let seconds = self.updated.replace(now).map_or(0.0, |then| now.duration_since(then).as_secs_f64());
        let all: f64 = self.timers.values().map(|timer| timer.running as f64).sum();
        for timer in self.timers.values_mut().filter(|timer| timer.running > 0) {
            timer.busy_seconds += seconds * timer.running as f64 / all;
        }
    }

    fn timer(&mut self, task: &Task) -> &mut Timer {
        self.timers.entry((task.kind.clone(), task.group)).or_default()
    }
}

/// Times one group of tasks. `waiting`, `running` and `done` are sums of their sizes.
#[derive(Default)]
struct Timer {
    waiting: u64,
    running: u64,
    done: f64,
    /// The time that has gone to this group's tasks. It leaves out the loading of models.
    busy_seconds: f64,
    rate: Option<Rate>,
}

#[derive(Clone, Copy)]
struct Rate {
    seconds_per_unit: f64,
    /// The share of the started work that was still running when the rate was taken.
    running_share: f64,
}

impl Timer {
    fn update_rate(&mut self) {
        let running = self.running as f64;
        let running_share = running / (self.done + running);
        let limit = self.rate.map_or(FIRST_MAX_RUNNING, |rate| rate.running_share.max(LATER_MAX_RUNNING));
        if running_share <= limit && self.busy_seconds > 0.0 {
            self.rate = Some(Rate { seconds_per_unit: self.busy_seconds / (self.done + running / 2.0), running_share });
        }
    }

    /// The running tasks are assumed to advance at the rate, so the figure also falls while none of them ends.
    fn seconds_left(&self, seconds_per_unit: f64) -> f64 {
        let running = self.running as f64;
        let advanced = (self.busy_seconds / seconds_per_unit - self.done).clamp(0.0, (1.0 - MIN_LEFT) * running);
        seconds_per_unit * (self.waiting as f64 + running - advanced)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    const TRACE: Task = Task { kind: TaskKind::Local, group: 0, size: 10 };
    const PROBES: Task = Task { kind: TaskKind::Local, group: 0, size: 200 };
    const TRAINING: Task = Task { kind: TaskKind::Training, group: 0, size: 500 };

    /// An estimate with a clock that the test moves.
    struct Simulation(TimeLeft, Instant);

    impl Simulation {
        fn of(tasks: &[(&Task, usize)]) -> Self {
            let mut time_left = TimeLeft::default();
            time_left.expect(Some(tasks.into()));
            Self(time_left, Instant::now())
        }

        fn start(&mut self, task: &Task, count: usize) {
            (0..count).for_each(|_| self.0.start(task, self.1));
        }

        fn finish(&mut self, task: &Task, count: usize) {
            (0..count).for_each(|_| self.0.finish(task, true, self.1));
        }

        /// The estimate after so many more seconds.
        fn after(&mut self, seconds: u64) -> Option<f64> {
            self.1 += Duration::from_secs(seconds);
            self.0.seconds(self.1).map(f64::round)
        }
    }

    #[test]
    fn the_first_batch_sets_the_rate_and_the_figure_falls_while_probes_are_trained() {
        // A batch of 10 traces takes 20 s, so the probes take 40 s, and the whole run takes 100 s.
        let mut run = Simulation::of(&[(&TRACE, 30), (&PROBES, 1)]);
        run.start(&TRACE, 10);
        assert_eq!(run.after(19), None);
        run.finish(&TRACE, 1);
        assert_eq!(run.after(1), None);
        run.finish(&TRACE, 9);
        // No task runs while a model is loaded, and that time is not counted.
        assert_eq!([run.after(0), run.after(500)], [Some(80.0); 2]);
        run.start(&PROBES, 1);
        assert_eq!([run.after(10), run.after(20)], [Some(70.0), Some(50.0)]);
        // The probes overrun. The figure stops above the 40 s of the traces that follow.
        assert_eq!(run.after(70), Some(50.0));
        run.finish(&PROBES, 1);
        // 300 units have now taken 120 s, and 200 are left.
        assert_eq!(run.after(0), Some(80.0));
        run.start(&TRACE, 20);
        run.finish(&TRACE, 20);
        assert_eq!(run.after(0), None);
    }

    #[test]
    fn short_replies_in_one_group_do_not_lower_the_figure_for_another() {
        let (short, untimed) = (Task { group: 1, ..TRACE }, Task { group: 2, ..TRACE });
        let mut run = Simulation::of(&[(&TRACE, 5), (&short, 1), (&untimed, 1)]);
        for (task, seconds) in [(&TRACE, 9), (&short, 1)] {
            run.start(task, 1);
            run.after(seconds);
            run.finish(task, 1);
        }
        assert_eq!(run.after(0), Some(4.0 * 9.0 + (9.0 + 1.0) / 2.0));
    }

    #[test]
    fn groups_that_share_a_batch_share_its_time() {
        let other = Task { group: 1, ..TRACE };
        let mut run = Simulation::of(&[(&TRACE, 8), (&other, 8)]);
        [&TRACE, &other].iter().for_each(|task| run.start(task, 4));
        run.after(30);
        [&TRACE, &other].iter().for_each(|task| run.finish(task, 4));
        assert_eq!(run.after(0), Some(30.0));
    }

    #[test]
    fn cached_traces_untimed_training_and_unknown_tasks_give_no_figure() {
        let mut run = Simulation::of(&[(&TRACE, 3), (&TRAINING, 2)]);
        for (task, seconds) in [(&TRACE, 2), (&TRAINING, 30)] {
            run.start(task, 1);
            assert_eq!(run.after(seconds), None);
            run.finish(task, 1);
        }
        assert_eq!(run.after(0), Some(2.0 * 2.0 + 30.0));
        run.0.expect(None);
        run.start(&TRACE, 1);
        assert_eq!(run.after(0), None);

        let mut run = Simulation::of(&[(&TRACE, 2)]);
        run.start(&TRACE, 1);
        run.after(1);
        run.0.finish(&TRACE, false, run.1);
        assert_eq!(run.after(0), None);
    }
}
