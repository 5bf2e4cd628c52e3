//! The prefix tree: which token sequences are computed, and in which slots of the cache. It holds no tensors.
//!
//! A node is one token, and its number is its slot. A slot is written once and then only read, until it is evicted.
//! Eviction takes the least recently used leaves that no row holds.

use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

pub type Slot = u32;

/// A token, and above it the tag of whatever is laid over the model there.
pub type Key = u64;

/// Numbers from this one up are roots, which have no slot.
const FIRST_ROOT: Slot = 1 << 31;

pub struct Tree {
    nodes: Vec<Node>,
    /// (parent, key) to child.
    children: FxHashMap<(Slot, Key), Slot>,
    free: BTreeSet<Slot>,
    /// (last use, slot) of each leaf that no row holds.
    evictable: BTreeSet<(u64, Slot)>,
    /// Slots that rows hold or have set aside.
    held: usize,
    clock: u64,
}

#[derive(Clone, Default)]
struct Node {
    parent: Slot,
    key: Key,
    children: u32,
    holders: u32,
    last_use: u64,
}

/// One row's hold on a line of nodes from a root.
#[derive(Default)]
pub struct Path {
    /// Sequences under different roots share nothing.
    root: u32,
    slots: Vec<Slot>,
    /// Slots set aside for its next tokens, last first.
    spare: Vec<Slot>,
}

impl Path {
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

    fn tip(&self) -> Slot {
        self.slots.last().copied().unwrap_or(FIRST_ROOT + self.root)
    }
}

impl Tree {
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

    /// Slots that are free, or could be made so.
    pub fn available(&self) -> usize {
        self.capacity() - self.held
    }

    /// Extends `path` along `keys` as far as they are in the tree, and says how far that was.
    pub fn follow(&mut self, path: &mut Path, keys: impl Iterator<Item = Key>) -> usize {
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

    /// Tops the path's spare slots up to `count`, or as far as slots are available. Taken together they tend to be
    /// adjacent, which attention reads faster.
    pub fn set_aside(&mut self, path: &mut Path, count: usize) {
        let missing = count.saturating_sub(path.spare.len()).min(self.available());
        if self.free.len() < missing {
            self.evict(missing + self.capacity() / 64);
        }
        path.spare.extend((0..missing).map(|_| self.free.pop_first().expect("an available slot can be freed")));
        path.spare.sort_unstable_by(|a, b| b.cmp(a));
        self.held += missing;
    }

    /// Adds a token that [`Self::follow`] did not find, in a slot that was set aside.
    pub fn grow(&mut self, path: &mut Path, key: Key) {
        let (parent, slot) = (path.tip(), path.spare.pop().expect("a slot was set aside"));
        self.nodes[slot as usize] = Node { parent, key, children: 0, holders: 1, last_use: 0 };
        self.children.insert((parent, key), slot);
        if parent < FIRST_ROOT {
            self.nodes[parent as usize].children += 1;
        }
        path.slots.push(slot);
    }

    /// Lets go of a path. Its nodes stay until their slots are needed.
    pub fn release(&mut self, path: Path) {
        self.clock += 1;
        self.held -= path.spare.len();
        self.free.extend(path.spare);
        for slot in path.slots {
            let node = &mut self.nodes[slot as usize];
            node.holders -= 1;
            node.last_use = self.clock;
            if node.holders == 0 {
                self.held -= 1;
                self.offer(slot);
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
                self.offer(parent);
            }
        }
    }

    fn offer(&mut self, slot: Slot) {
        let node = &self.nodes[slot as usize];
        if node.holders == 0 && node.children == 0 {
            self.evictable.insert((node.last_use, slot));
        }
    }
}
