//! The prefix cache: a tree that records which token sequences have been computed, and in which slots of the KV cache.
//! It holds no tensors.
//!
//! Each node is one token, and the node's index is the token's slot. A slot is written once and then only read, until
//! it is evicted. Eviction takes the least recently used leaves that no sequence holds.

use cpu_kernels::Slot;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// A token in the low 32 bits, and the tag of the overlay that it is computed under in the high 32 bits.
pub type Key = u64;

/// Node numbers from this one up are roots, which have no slot.
const FIRST_ROOT: Slot = 1 << 31;

pub struct PrefixCache {
    nodes: Vec<Node>,
    /// Maps (parent, key) to the child's slot.
    children: FxHashMap<(Slot, Key), Slot>,
    free: BTreeSet<Slot>,
    /// The (last use, slot) of each leaf that no sequence holds.
    evictable: BTreeSet<(u64, Slot)>,
    /// The number of slots that sequences hold or have reserved.
    held: usize,
    clock: u64,
}

#[derive(Clone, Default)]
struct Node {
    parent: Slot,
    key: Key,
    children: u32,
    /// The number of sequences whose paths include this node.
    holders: u32,
    last_use: u64,
}

/// The nodes that one sequence holds, from a root downwards. They cannot be evicted until the path is released.
#[derive(Default)]
pub struct CachePath {
    /// 1 for a sequence past LongRoPE's threshold, and otherwise 0. Sequences under different roots share nothing.
    root: u32,
    slots: Vec<Slot>,
    /// The slots reserved for the sequence's next tokens. The next one to use is last.
    spare: Vec<Slot>,
}

impl CachePath {
    pub fn under(root: u32) -> Self {
        Self { root, ..Self::default() }
    }

    pub fn root(&self) -> u32 {
        self.root
    }

    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    pub fn spare(&self) -> usize {
        self.spare.len()
    }

    /// The reserved slots, in ascending order.
    pub fn spare_slots(&self) -> Vec<Slot> {
        self.spare.iter().rev().copied().collect()
    }

    fn tip(&self) -> Slot {
        self.slots.last().copied().unwrap_or(FIRST_ROOT + self.root)
    }
}

impl PrefixCache {
    pub fn new(capacity: usize) -> Self {
        Self {
            nodes: vec![Node::default(); capacity],
            children: FxHashMap::default(),
            free: (0..capacity as Slot).collect(),
            evictable: BTreeSet::new(),
            held: 0,
            clock: 0,
        }
    }

    pub fn capacity(&self) -> usize {
        self.nodes.len()
    }

    /// The number of slots that are free, or that eviction could free.
    pub fn available(&self) -> usize {
        self.capacity() - self.held
    }

    /// Extends `path` along `keys` for as long as they are cached, and returns the number of tokens reused.
    pub fn follow(&mut self, path: &mut CachePath, keys: impl Iterator<Item = Key>) -> usize {
        let before = path.slots.len();
        for key in keys {
            let Some(&slot) = self.children.get(&(path.tip(), key)) else { break };
            let node = &mut self.nodes[slot as usize];
            if node.holders == 0 {
                self.held += 1;
                self.evictable.remove(&(node.last_use, slot));
            }
            node.holders += 1;
            path.slots.push(slot);
        }
        path.slots.len() - before
    }

    /// Reserves slots until the path has `count` spare ones, or none is available. Slots that are reserved together
    /// tend to be adjacent, and attention reads adjacent slots faster.
    pub fn reserve(&mut self, path: &mut CachePath, count: usize) {
        let missing = count.saturating_sub(path.spare.len()).min(self.available());
        if self.free.len() < missing {
            self.evict(missing + self.capacity() / 64);
        }
        path.spare.extend((0..missing).map(|_| self.free.pop_first().expect("an available slot can be freed")));
        path.spare.sort_unstable_by(|a, b| b.cmp(a));
        self.held += missing;
    }

    /// Adds a token that [`Self::follow`] did not find, in one of the path's reserved slots.
    pub fn grow(&mut self, path: &mut CachePath, key: Key) {
        let (parent, slot) = (path.tip(), path.spare.pop().expect("a slot was set aside"));
        self.nodes[slot as usize] = Node { parent, key, children: 0, holders: 1, last_use: 0 };
        self.children.insert((parent, key), slot);
        if parent < FIRST_ROOT {
            self.nodes[parent as usize].children += 1;
        }
        path.slots.push(slot);
    }

    /// Releases a path. Its nodes stay cached until their slots are needed.
    pub fn release(&mut self, path: CachePath) {
        self.clock += 1;
        self.held -= path.spare.len();
        self.free.extend(path.spare);
        for slot in path.slots {
            let node = &mut self.nodes[slot as usize];
            node.holders -= 1;
            node.last_use = self.clock;
            if node.holders == 0 {
                self.held -= 1;
                self.mark_if_evictable(slot);
            }
        }
    }

    fn evict(&mut self, until_free: usize) {
        while self.free.len() < until_free
            && let Some((_, slot)) = self.evictable.pop_first()
        {
            let Node { parent, key, .. } = self.nodes[slot as usize];
            self.children.remove(&(parent, key));
            self.free.insert(slot);
            if parent < FIRST_ROOT {
                self.nodes[parent as usize].children -= 1;
                self.mark_if_evictable(parent);
            }
        }
    }

    /// Marks a node as evictable if it is a leaf that no sequence holds.
    fn mark_if_evictable(&mut self, slot: Slot) {
        let node = &self.nodes[slot as usize];
        if node.holders == 0 && node.children == 0 {
            self.evictable.insert((node.last_use, slot));
        }
    }
}
