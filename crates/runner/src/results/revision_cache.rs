//! An in-memory cache for values that are slow to derive from runs. A value is valid until the revision of one of its
//! runs changes. A revision is a counter that rises whenever the run's results change.

use domain::{Result, results::run::Run};
use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

/// A page may reuse a stale value for `REUSE_FACTOR` times the time that the value took to compute. That keeps readers
/// from taking the CPU away from an active run.
const REUSE_FACTOR: u32 = 8;
const MIN_REUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    Exact,
    /// For pages: while a run is active, the value may be slightly out of date.
    Recent,
}

/// Says which value is wanted, and how fresh it must be.
pub struct CacheQuery {
    key: String,
    revision: i64,
    may_lag: bool,
}

impl Freshness {
    /// Builds a query for a value that is derived from `runs`. The key must cover every input except the runs'
    /// revisions.
    pub fn of<'a>(self, key: &str, runs: impl IntoIterator<Item = &'a Run>) -> CacheQuery {
        let mut query = CacheQuery { key: key.into(), revision: 0, may_lag: false };
        for run in runs {
            query.revision = query.revision.wrapping_add(run.revision);
            query.may_lag |= self == Self::Recent && run.status.is_active();
        }
        query
    }
}

pub struct RevisionCache<T> {
    /// The most recently used slot comes first.
    slots: Mutex<VecDeque<(String, Arc<Slot<T>>)>>,
    capacity: usize,
    weigh: fn(&T) -> usize,
}

struct Slot<T> {
    /// Locked while the value is computed, so that concurrent readers share one computation.
    computing: tokio::sync::Mutex<()>,
    entry: Mutex<Option<Entry<T>>>,
}

struct Entry<T> {
    value: Arc<T>,
    revision: i64,
    reusable_until: Instant,
}

impl<T> RevisionCache<T> {
    /// A cache whose values' weights add up to at most `capacity`. The two most recently used values always stay.
    pub fn with_weights(capacity: usize, weigh: fn(&T) -> usize) -> Self {
        Self { slots: Mutex::default(), capacity, weigh }
    }

    pub fn with_capacity(count: usize) -> Self {
        Self::with_weights(count, |_| 1)
    }

    pub async fn get(&self, query: CacheQuery, compute: impl Future<Output = Result<T>>) -> Result<Arc<T>> {
        let slot = self.slot(&query.key);
        if let Some(value) = slot.lookup(&query, slot.computing.try_lock().is_err()) {
            return Ok(value);
        }
        let _computing = slot.computing.lock().await;
        if let Some(value) = slot.lookup(&query, false) {
            return Ok(value);
        }
        let (began, computed) = (Instant::now(), compute.await.map(Arc::new));
        if let Ok(value) = &computed {
            let reusable_until = Instant::now() + MIN_REUSE.max(REUSE_FACTOR * began.elapsed());
            let entry = Entry { value: Arc::clone(value), revision: query.revision, reusable_until };
            // Hold on to the old value until the lock is released, because freeing it can be slow.
            let _old = locked(&slot.entry).replace(entry);
        }
        self.evict();
        computed
    }

    fn slot(&self, key: &str) -> Arc<Slot<T>> {
        let mut slots = locked(&self.slots);
        let hit = slots.iter().position(|(other, _)| other == key).and_then(|index| slots.remove(index));
        let (key, slot) = hit.unwrap_or_else(|| (key.into(), Slot { computing: ().into(), entry: None.into() }.into()));
        slots.push_front((key, Arc::clone(&slot)));
        slot
    }

    fn evict(&self) {
        let (mut slots, mut weight) = (locked(&self.slots), 0);
        let fitting = slots.iter().take_while(|(_, slot)| {
            weight += locked(&slot.entry).as_ref().map_or(1, |entry| (self.weigh)(&entry.value).max(1));
            weight <= self.capacity
        });
        let count = fitting.count().max(2).min(slots.len());
        let evicted = slots.split_off(count);
        // Freeing a large value is slow, so release the lock first.
        drop(slots);
        drop(evicted);
    }
}

impl<T> Slot<T> {
    fn lookup(&self, query: &CacheQuery, is_recomputing: bool) -> Option<Arc<T>> {
        let entry = locked(&self.entry);
        let Entry { value, revision, reusable_until } = entry.as_ref()?;
        let is_fresh_enough = query.may_lag && (is_recomputing || Instant::now() < *reusable_until);
        (is_fresh_enough || revision.wrapping_sub(query.revision) >= 0).then(|| Arc::clone(value))
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::{FutureExt, future};

    fn query(key: &str, revision: i64, may_lag: bool) -> CacheQuery {
        CacheQuery { key: key.into(), revision, may_lag }
    }

    /// The value that the cache returns at once, or `None` if the caller would have to wait. A miss computes `value`.
    fn get(cache: &RevisionCache<usize>, query: CacheQuery, value: usize) -> Option<usize> {
        cache.get(query, future::ok(value)).now_or_never().map(|hit| *hit.unwrap())
    }

    #[test]
    fn a_slow_computation_holds_up_only_those_who_need_its_result() {
        let cache = RevisionCache::with_capacity(4);
        get(&cache, query("live", 1, false), 10);
        let mut slow = Box::pin(cache.get(query("live", 2, false), future::pending()));
        assert!((&mut slow).now_or_never().is_none());
        assert_eq!(get(&cache, query("other", 1, false), 20), Some(20));
        assert_eq!(get(&cache, query("live", 2, true), 30), Some(10));
        assert_eq!(get(&cache, query("live", 2, false), 30), None);
        drop(slow);
        assert_eq!(get(&cache, query("live", 2, false), 30), Some(30));
        assert_eq!(get(&cache, query("live", 2, false), 40), Some(30));
    }

    #[test]
    fn the_least_recently_used_values_are_evicted() {
        let cache = RevisionCache::with_weights(10, |value: &usize| *value);
        for key in ["a", "b", "c", "a", "d"] {
            get(&cache, query(key, 1, false), 3);
        }
        assert_eq!(["a", "c", "d", "b"].map(|key| get(&cache, query(key, 1, false), 0)), [3, 3, 3, 0].map(Some));
    }
}
