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
    /// The tokens whose activations are wanted.
    pub captured: Vec<Capture>,
    /// The number of tokens that were found in the prefix cache, and so are not computed.
    pub reused: usize,
}

/// A place in each layer at which activations can be captured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Site {
    /// Attention's output, before its projection.
    Heads,
    /// The residual stream after the layer.
    Residual,
}

#[derive(Clone, Copy, Debug)]
pub struct Capture {
    pub site: Site,
    /// The token's index in the pass.
    pub token: u32,
    pub slot: Slot,
}

/// The part of one sequence that a pass computes.
#[derive(Debug, Default)]
pub struct Segment {
    /// The cache slot of each position so far, except those in `hidden`.
    pub slots: Vec<Slot>,
    /// The number of positions, at the end of `slots`, that this pass computes.
    pub new: usize,
    /// Whether the sequence is past LongRoPE's threshold.
    pub is_long: bool,
    /// Earlier positions to which the new tokens do not attend. This is empty except when a passage is masked.
    pub hidden: Range<usize>,
}

impl Segment {
    /// The indexes of the new tokens in `slots`. Unless some are hidden, these are their positions in the sequence.
    pub fn positions(&self) -> Range<usize> {
        self.slots.len() - self.new..self.slots.len()
    }
}

impl Batch {
    /// The positions of each segment's new tokens, and whether its sequence is past LongRoPE's threshold.
    pub fn positions(&self) -> impl Iterator<Item = (Range<usize>, bool)> {
        self.segments.iter().map(|segment| {
            let end = segment.slots.len() + segment.hidden.len();
            (end - segment.new..end, segment.is_long)
        })
    }

    /// The slot of each new token.
    pub fn slots(&self) -> Vec<Slot> {
        self.segments.iter().flat_map(|segment| &segment.slots[segment.positions()]).copied().collect()
    }
}
