//! One sequence's tokens, and the slots that it holds in the prefix cache.

use super::{
    batch::{Batch, Capture, Segment, Site},
    prefix_cache::{CachePath, Key, PrefixCache},
};
use cpu_kernels::Slot;

/// A growing sequence reserves this many slots at a time.
const RESERVED_AT_A_TIME: usize = 16;

/// A sequence is admitted only when the cache has room for this many more of its tokens, or for all that its `limit`
/// allows if that is fewer. Requiring room for the whole `limit` would leave a reasoning model with one sequence in a
/// batch, since such a model may write 16,384 tokens, although it usually writes far fewer.
const MIN_HEADROOM: usize = 256;

/// A token sequence to be computed. The scheduler never looks inside its `job`.
pub struct Sequence<J> {
    pub job: J,
    pub(super) tokens: Vec<u32>,
    /// The largest number of tokens that the sequence may reach.
    pub(super) limit: usize,
    /// The number of tokens that have been generated.
    pub(super) grown: usize,
    pub mark: Option<OverlayMark>,
    /// Where to capture the activations of the last token.
    pub capture: Option<Site>,
    /// Counts the sequences that the scheduler has been given.
    pub(super) number: u64,
    pub(super) path: CachePath,
}

/// Says where a sequence's overlay (an adapter or steering) begins. A tag is a number that identifies the overlay, and
/// the prefix cache shares a token only between sequences that give the token the same tag.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OverlayMark {
    /// The position of the first token under the overlay.
    pub from: usize,
    /// The overlay's tag. It is never 0, which stands for the base model.
    pub tag: u32,
    /// The tag of the tokens before `from`. `None` if the base model computes them.
    pub earlier: Option<u32>,
}

fn tag_at(mark: Option<OverlayMark>, position: usize) -> Option<u32> {
    mark.and_then(|mark| if position >= mark.from { Some(mark.tag) } else { mark.earlier })
}

/// A captured token has to be computed even if it is cached. So its key is its sequence's number plus this, which no
/// other token's key can equal.
const CAPTURED: Key = 1 << 63;

impl<J> Sequence<J> {
    pub fn new(job: J, tokens: Vec<u32>, limit: usize) -> Self {
        Self { job, tokens, limit, grown: 0, mark: None, capture: None, number: 0, path: CachePath::default() }
    }

    fn capture_at(&self, position: usize) -> Option<Site> {
        self.capture.filter(|_| position + 1 == self.tokens.len())
    }

    fn key(&self, position: usize) -> Key {
        match self.capture_at(position) {
            Some(_) => CAPTURED + self.number,
            None => Key::from(tag_at(self.mark, position).unwrap_or(0)) << 32 | Key::from(self.tokens[position]),
        }
    }

    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// The prompt's tokens, and the generated ones.
    pub fn prompt_and_generated(&self) -> (&[u32], &[u32]) {
        self.tokens.split_at(self.tokens.len() - self.grown)
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn slots(&self) -> &[Slot] {
        self.path.slots()
    }

    /// Whether every token will have been computed once the current pass has run.
    pub fn is_ready(&self) -> bool {
        self.slots().len() == self.tokens.len()
    }

    /// Whether the sequence may still grow.
    pub(super) fn generates(&self) -> bool {
        self.limit > self.tokens.len()
    }

    pub fn push(&mut self, token: u32) {
        debug_assert!(self.tokens.len() < self.limit);
        self.tokens.push(token);
        self.grown += 1;
    }

    /// An estimate of the further slots that the sequence will need. It assumes that the sequence generates
    /// `usual_growth` tokens in all, or 50% more than it has so far, whichever is more.
    pub(super) fn expected_slots(&self, usual_growth: usize) -> usize {
        let more = MIN_HEADROOM.max(self.grown / 2).max(usual_growth.saturating_sub(self.grown));
        (self.limit.min(self.tokens.len().saturating_add(more)) - self.slots().len()).saturating_sub(self.path.spare())
    }

    /// The further slots that the sequence needs for the tokens that it already has.
    pub(super) fn missing_slots(&self) -> usize {
        (self.tokens.len() - self.slots().len()).saturating_sub(self.path.spare())
    }

    pub(super) fn release(&mut self, prefix_cache: &mut PrefixCache) {
        prefix_cache.release(std::mem::take(&mut self.path));
    }

    /// Reuses as many of the uncomputed tokens as the prefix cache has, and returns their number. A sequence that has
    /// just passed LongRoPE's threshold is rotated differently, so it releases its slots and starts again under the
    /// prefix cache's root for long sequences.
    pub(super) fn follow(&mut self, prefix_cache: &mut PrefixCache, long_after: usize) -> usize {
        let root = u32::from(self.tokens.len() > long_after);
        if root != self.path.root() {
            prefix_cache.release(std::mem::replace(&mut self.path, CachePath::under(root)));
        }
        let mut path = std::mem::take(&mut self.path);
        let uncomputed = path.slots().len()..self.tokens.len();
        let reused = prefix_cache.follow(&mut path, uncomputed.map(|position| self.key(position)));
        self.path = path;
        reused
    }

    /// Adds as many uncomputed tokens to `batch` as the pass and the cache have room for.
    pub(super) fn schedule(&mut self, prefix_cache: &mut PrefixCache, batch: &mut Batch, tokens_per_pass: usize) {
        let computed = self.slots().len();
        let wanted = (self.tokens.len() - computed).min(tokens_per_pass - batch.tokens.len());
        if self.path.spare() < wanted {
            prefix_cache.reserve(&mut self.path, wanted.max(RESERVED_AT_A_TIME).min(self.limit - computed));
        }
        let new = wanted.min(self.path.spare());
        if new == 0 {
            return;
        }
        for position in computed..computed + new {
            let (key, token) = (self.key(position), batch.tokens.len() as u32);
            prefix_cache.grow(&mut self.path, key);
            let slot = self.slots()[position];
            batch.captured.extend(self.capture_at(position).map(|site| Capture { site, token, slot }));
            if let Some(tag) = tag_at(self.mark, position) {
                batch.tagged.entry(tag).or_default().push(token);
            }
            batch.tokens.push(self.tokens[position]);
        }
        batch.segments.push(Segment {
            slots: self.slots().to_vec(),
            new,
            is_long: self.path.root() != 0,
            hidden: 0..0,
        });
    }
}
