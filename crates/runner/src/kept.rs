//! An in-memory cache for values that are slow to derive from runs. A value is valid until a run's revision changes.

use domain::{Result, results::run::Run};
use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

/// A page may reuse a stale value for this many times as long as it took to compute. That keeps readers from taking the
/// CPU away from an active run.
const REST: u32 = 8;
const SHORTEST_REST: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    Exact,
    /// For pages: while a run is active, the value may be slightly out of date.
    Recent,
}

/// Says which value is wanted, and how fresh it must be.
pub struct Wanted {
    key: String,
    revision: i64,
    may_lag: bool,
}

impl Freshness {
    /// Builds a query for a value that is derived from `runs`. The key must cover every input except the runs'
    /// revisions.
    pub fn of<'a>(self, key: &str, runs: impl IntoIterator<Item = &'a Run>) -> Wanted {
        let mut wanted = Wanted { key: key.into(), revision: 0, may_lag: false };
        for run in runs {
            wanted.revision = wanted.revision.wrapping_add(run.revision);
            wanted.may_lag |= self == Self::Recent && run.status.is_active();
        }
        wanted
    }
}

pub struct Kept<T> {
    /// The most recently used slot comes first.
    slots: Mutex<VecDeque<(String, Arc<Slot<T>>)>>,
    room: usize,
    weigh: fn(&T) -> usize,
}

struct Slot<T> {
    /// Locked while the value is computed, so that concurrent readers share one computation.
    gate: tokio::sync::Mutex<()>,
    known: Mutex<Option<Known<T>>>,
}

struct Known<T> {
    value: Arc<T>,
    revision: i64,
    rests_until: Instant,
}

impl<T> Kept<T> {
    /// A cache whose values' weights add up to at most `capacity`. The two most recently used values always stay.
    pub fn weighed(room: usize, weigh: fn(&T) -> usize) -> Self {
        Self { slots: Mutex::default(), room, weigh }
    }

    pub fn at_most(count: usize) -> Self {
        Self::weighed(count, |_| 1)
    }

    pub async fn get(&self, wanted: Wanted, compute: impl Future<Output = Result<T>>) -> Result<Arc<T>> {
        let slot = self.slot(&wanted.key);
        if let Some(value) = slot.answer(&wanted, slot.gate.try_lock().is_err()) {
            return Ok(value);
        }
        let _turn = slot.gate.lock().await;
        if let Some(value) = slot.answer(&wanted, false) {
            return Ok(value);
        }
        let (began, computed) = (Instant::now(), compute.await.map(Arc::new));
        if let Ok(value) = &computed {
            let rests_until = Instant::now() + SHORTEST_REST.max(REST * began.elapsed());
            let known = Known { value: Arc::clone(value), revision: wanted.revision, rests_until };
            // Hold on to the old value until the lock is released, because freeing it can be slow.
            let _old = locked(&slot.known).replace(known);
        }
        self.make_room();
        computed
    }

    fn slot(&self, key: &str) -> Arc<Slot<T>> {
        let mut slots = locked(&self.slots);
        let found = slots.iter().position(|(other, _)| other == key).and_then(|index| slots.remove(index));
        let (key, slot) = found.unwrap_or_else(|| (key.into(), Slot { gate: ().into(), known: None.into() }.into()));
        slots.push_front((key, Arc::clone(&slot)));
        slot
    }

    fn make_room(&self) {
        let (mut slots, mut weight) = (locked(&self.slots), 0);
        let fitting = slots.iter().take_while(|(_, slot)| {
            weight += locked(&slot.known).as_ref().map_or(1, |known| (self.weigh)(&known.value).max(1));
            weight <= self.room
        });
        let count = fitting.count().max(2).min(slots.len());
        let evicted = slots.split_off(count);
        // Freeing a large value is slow, so release the lock first.
        drop(slots);
        drop(evicted);
    }
}

impl<T> Slot<T> {
    fn answer(&self, wanted: &Wanted, is_being_renewed: bool) -> Option<Arc<T>> {
        let known = locked(&self.known);
        let Known { value, revision, rests_until } = known.as_ref()?;
        let will_do = wanted.may_lag && (is_being_renewed || Instant::now() < *rests_until);
        (will_do || revision.wrapping_sub(wanted.revision) >= 0).then(|| Arc::clone(value))
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::{FutureExt, future};

    fn wanted(key: &str, revision: i64, may_lag: bool) -> Wanted {
        Wanted { key: key.into(), revision, may_lag }
    }

    /// The value that the cache returns at once, or `None` if the caller would have to wait. A miss computes `value`.
    fn get(kept: &Kept<usize>, wanted: Wanted, value: usize) -> Option<usize> {
        kept.get(wanted, future::ok(value)).now_or_never().map(|found| *found.unwrap())
    }

    #[test]
    fn a_slow_computation_holds_up_only_those_who_need_its_result() {
        let kept = Kept::at_most(4);
        get(&kept, wanted("live", 1, false), 10);
        let mut slow = Box::pin(kept.get(wanted("live", 2, false), future::pending()));
        assert!((&mut slow).now_or_never().is_none());
        assert_eq!(get(&kept, wanted("other", 1, false), 20), Some(20));
        assert_eq!(get(&kept, wanted("live", 2, true), 30), Some(10));
        assert_eq!(get(&kept, wanted("live", 2, false), 30), None);
        drop(slow);
        assert_eq!(get(&kept, wanted("live", 2, false), 30), Some(30));
        assert_eq!(get(&kept, wanted("live", 2, false), 40), Some(30));
    }

    #[test]
    fn the_values_used_longest_ago_give_way() {
        let kept = Kept::weighed(10, |value: &usize| *value);
        for key in ["a", "b", "c", "a", "d"] {
            get(&kept, wanted(key, 1, false), 3);
        }
        assert_eq!(["a", "c", "d", "b"].map(|key| get(&kept, wanted(key, 1, false), 0)), [3, 3, 3, 0].map(Some));
    }
}
