//! Keeps attention's slot tables on the GPU from one pass to the next, so that a decoding step uploads one slot for
//! each sequence, however long it is. This is the host's record of them, and holds no tensors.
//!
//! A table lists the cache slots of one span of keys. It is used again only if its slots equal the span's, which is
//! checked against a copy on the host, so evictions cannot make a table stale.

use super::tiles::KeySpan;
use crate::scheduler::Slot;
use rustc_hash::FxHashMap;

/// A new table has room to grow by this many slots. When it outgrows them, it is uploaded again.
const GROWTH: usize = 256;

#[derive(Default)]
pub struct SlotTables {
    /// A copy of the start of the GPU's buffer. New tables are added at its end.
    copy: Vec<Slot>,
    capacity: usize,
    /// The tables of the last pass, by their last slots.
    tables: FxHashMap<Slot, Table>,
}

/// A table's place in the buffer.
struct Table {
    start: usize,
    length: usize,
    room: usize,
}

impl SlotTables {
    /// The number of slots that the GPU's buffer must have. When it changes, every table has been written afresh.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Sets each span's `table`. Returns the changes to make to the GPU's buffer, each an index and its new slot.
    pub fn place(&mut self, spans: &mut [KeySpan]) -> Vec<[u32; 2]> {
        let changes = self.extend(spans);
        if self.copy.len() <= self.capacity {
            return changes;
        }
        *self = Self::default();
        let changes = self.extend(spans);
        self.capacity = 2 * self.copy.len();
        changes
    }

    fn extend(&mut self, spans: &mut [KeySpan]) -> Vec<[u32; 2]> {
        let (mut previous, mut changes) = (std::mem::take(&mut self.tables), Vec::new());
        for span in spans {
            let slots = &span.slots[span.positions.clone()];
            let Some(&last) = slots.last() else { continue };
            let computed = &slots[..span.computed.saturating_sub(span.positions.start).min(slots.len())];
            let fits =
                |table: &Table| slots.len() <= table.room && self.copy[table.start..][..table.length] == *computed;
            let table = computed.last().and_then(|last| previous.remove(last)).filter(fits).unwrap_or_else(|| {
                let (start, room) = (self.copy.len(), slots.len() + GROWTH);
                self.copy.resize(start + room, 0);
                Table { start, length: 0, room }
            });
            for (index, &slot) in (table.start..).zip(slots).skip(table.length) {
                self.copy[index] = slot;
                changes.push([index as u32, slot]);
            }
            span.table = table.start as i32 - span.positions.start as i32;
            self.tables.insert(last, Table { length: slots.len(), ..table });
        }
        changes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scheduler::Segment;

    #[test]
    fn a_table_is_extended_only_if_all_its_slots_still_hold() {
        let mut tables = SlotTables::default();
        let mut uploaded = |slots: &[Slot]| {
            let segments = [Segment { slots: slots.into(), new: 1, ..Segment::default() }];
            Vec::from_iter(tables.place(&mut KeySpan::each(&segments)).into_iter().map(|[_, slot]| slot))
        };
        assert_eq!(uploaded(&[5, 6, 7]), [5, 6, 7]);
        assert_eq!(uploaded(&[5, 6, 7, 2]), [2]);
        // Slot 2 has been evicted, and now ends another sequence of the same length.
        assert_eq!(uploaded(&[5, 9, 7, 2, 3]), [5, 9, 7, 2, 3]);
    }
}
