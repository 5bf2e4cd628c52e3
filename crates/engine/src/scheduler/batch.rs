//! What the scheduler hands to the model: the tokens of one forward pass, and their cache slots.

use cpu_kernels::Slot;
use std::{collections::BTreeMap, ops::Range};

/// The input of one forward pass. The sequences have different lengths, and are not padded.
#[derive(Debug, Default)]
pub struct Batch {
    /// The new tokens of all the segments, end to end.
    pub tokens: Vec<u32>,
    pub segments: Vec<Segment>,
    /// For each overlay tag, the indexes in `tokens` of the tokens that have it.
    pub tagged: BTreeMap<u32, Vec<u32>>,
    /// The number of tokens that were found in the prefix cache, and so are not computed.
    pub reused: usize,
}

/// The part of one sequence that a pass computes.
#[derive(Debug)]
pub struct Segment {
    /// The cache slot of each position so far.
    pub slots: Vec<Slot>,
    /// The number of positions, at the end of `slots`, that this pass computes.
    pub new: usize,
    /// Whether the sequence is past LongRoPE's threshold.
    pub is_long: bool,
}

impl Segment {
    /// The positions of the new tokens in their sequence.
    pub fn positions(&self) -> Range<usize> {
        self.slots.len() - self.new..self.slots.len()
    }
}

impl Batch {
    /// The positions of each segment's new tokens, and whether its sequence is past LongRoPE's threshold.
    pub fn positions(&self) -> impl Iterator<Item = (Range<usize>, bool)> {
        self.segments.iter().map(|segment| (segment.positions(), segment.is_long))
    }

    /// The slot of each new token.
    pub fn slots(&self) -> Vec<Slot> {
        self.segments.iter().flat_map(|segment| &segment.slots[segment.positions()]).copied().collect()
    }
}
