//! Distributes many small tasks among the threads, so that the threads finish at about the same time.

use rayon::prelude::*;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Calls `work` once for each task in `0..count`. It receives the thread's own scratch space, the task, and the task
/// that the same thread will do next, whose memory it can prefetch.
pub fn for_each_task<S: Default>(count: usize, work: impl Fn(&mut S, usize, Option<usize>) + Sync) {
    let threads = rayon::current_num_threads().min(count);
    let taken = AtomicUsize::new(0);
    // Threads claim long ranges of tasks first, whose memory is read sequentially, and single tasks at the end.
    let take = || {
        let end = |start: usize| start + (count - start).div_ceil(2 * threads);
        taken
            .fetch_update(Relaxed, Relaxed, |start| (start < count).then(|| end(start)))
            .ok()
            .map(|start| start..end(start))
    };
    (0..threads).into_par_iter().with_max_len(1).for_each(|_| {
        let (mut scratch, mut tasks) = (S::default(), std::iter::from_fn(take).flatten().peekable());
        while let Some(task) = tasks.next() {
            // Peeking may claim the next task early. With fewer than four tasks a thread, that could take the task from
            // an idle thread, so there is no peek.
            let next = if count >= 4 * threads { tasks.peek().copied() } else { None };
            work(&mut scratch, task, next);
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_is_done_once() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
        for count in [0, 1, 4, 21, 1000] {
            let done: Vec<AtomicUsize> = (0..count).map(|_| AtomicUsize::new(0)).collect();
            pool.install(|| for_each_task(count, |(), task, _| _ = done[task].fetch_add(1, Relaxed)));
            assert!(done.iter().all(|times| times.load(Relaxed) == 1));
        }
    }
}
