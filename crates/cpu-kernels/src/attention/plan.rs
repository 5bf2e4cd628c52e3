//! Divides a pass's tokens into groups, and lists the blocks of keys that each group reads. One plan serves every layer
//! with the same window.

use super::{Heads, Slot};
use std::ops::Range;

/// The number of positions in a block.
pub const BLOCK: usize = 32;

/// A group has at most this many queries at each key-value head, so that they and their sums stay in the L2 cache.
const MAX_QUERIES: usize = 256;

pub struct AttentionPlan {
    pub(super) groups: Vec<Group>,
}

/// Tokens that one thread computes together.
pub struct Group {
    pub tokens: Vec<Token>,
    /// In order of position.
    pub blocks: Vec<Block>,
}

#[derive(Clone)]
pub struct Token {
    /// The token's index in the pass.
    pub row: usize,
    /// The positions that the token attends to.
    pub sees: Range<usize>,
}

/// Up to `BLOCK` consecutive positions, whose keys are the same for some of a group's tokens.
pub struct Block {
    /// The first position, which is a multiple of `BLOCK`.
    pub first: usize,
    pub length: usize,
    /// Each position's slot. Past `length`, the last slot is repeated.
    pub slots: [Slot; BLOCK],
    /// The range of the group's tokens that attend to the block.
    pub tokens: Range<usize>,
}

/// The indexes of a sequence's slots that the token at `index` attends to: those of the last `window` positions,
/// including its own. The slots of the earlier positions in `hidden` are not listed, but they count towards the window.
pub fn visible(index: usize, window: usize, hidden: &Range<usize>) -> Range<usize> {
    let first = (index + hidden.len() + 1).saturating_sub(window);
    (if first <= hidden.start { first } else { first.max(hidden.end) - hidden.len() })..index + 1
}

impl AttentionPlan {
    /// Each of `sequences` has the slot of each position so far, the number of positions at the end that are new, and
    /// the positions that are `hidden` as in [`visible`]. The pass's tokens are the new positions, in order.
    pub fn new<'a>(
        sequences: impl IntoIterator<Item = (&'a [Slot], usize, Range<usize>)>,
        window: usize,
        heads: Heads,
    ) -> Self {
        let (mut sorted, mut rows) = (Vec::new(), 0);
        for (slots, new, hidden) in sequences {
            sorted.push((slots, rows..rows + new, hidden));
            rows += new;
        }
        // Sorting makes neighbours of the sequences that share a prefix.
        sorted.sort_by_key(|(slots, ..)| *slots);
        let mut tokens = Vec::with_capacity(rows);
        for (slots, rows, hidden) in sorted {
            for (end, row) in (slots.len() + 1 - rows.len()..).zip(rows) {
                tokens.push((&slots[..end], Token { row, sees: visible(end - 1, window, &hidden) }));
            }
        }
        // Each thread needs a few tasks, so that the threads finish at about the same time.
        let for_threads = (2 * rayon::current_num_threads()).div_ceil(heads.key_value);
        let for_cache = (rows * heads.query / heads.key_value).div_ceil(MAX_QUERIES);
        Self { groups: tokens.chunks(rows.div_ceil(for_threads.max(for_cache)).max(1)).map(Group::new).collect() }
    }
}

impl Group {
    /// Each token comes with its sequence's slots, up to its own.
    fn new(tokens: &[(&[Slot], Token)]) -> Self {
        let start = tokens.iter().map(|(_, token)| token.sees.start).min().unwrap_or(0);
        let end = tokens.iter().map(|(_, token)| token.sees.end).max().unwrap_or(0);
        let mut blocks: Vec<Block> = Vec::new();
        for first in (start / BLOCK * BLOCK..end).step_by(BLOCK) {
            for (index, (slots, Token { sees, .. })) in tokens.iter().enumerate() {
                if sees.end <= first || sees.start >= first + BLOCK {
                    continue;
                }
                let slots = &slots[first..sees.end.min(first + BLOCK)];
                if !blocks.last_mut().is_some_and(|last| last.share_with(index, first, slots)) {
                    blocks.push(Block::new(first, slots, index..index + 1));
                }
            }
        }
        Self { tokens: tokens.iter().map(|(_, token)| token.clone()).collect(), blocks }
    }
}

impl Block {
    fn new(first: usize, slots: &[Slot], tokens: Range<usize>) -> Self {
        Self { first, length: slots.len(), slots: std::array::from_fn(|at| slots[at.min(slots.len() - 1)]), tokens }
    }

    /// Adds a token to the block's readers, if it is the next token and its slots agree with the block's as far as both
    /// go. Returns whether it was added.
    fn share_with(&mut self, token: usize, first: usize, slots: &[Slot]) -> bool {
        let common = self.length.min(slots.len());
        let agrees = (self.first, self.tokens.end) == (first, token) && self.slots[..common] == slots[..common];
        if agrees {
            self.tokens.end += 1;
            if slots.len() > self.length {
                *self = Self::new(first, slots, self.tokens.clone());
            }
        }
        agrees
    }
}
