//! Hides one passage from all later tokens, and measures how far their predictions move (Bogdan et al., 2025).
//!
//! The text is computed once. Then the passages are masked from the last to the first, and each time only the tokens
//! after the passage are computed again, into the same cache slots. The tokens before it have not been overwritten yet,
//! so every mask shares its prefix, and the whole graph needs no more of the cache than the text does.

use super::text::InspectedText;
use crate::{
    backends::TrainingBackend,
    model::Decoder,
    overlays::Overlays,
    scheduler::{Batch, Segment, Slot},
};
use candle_core::Result;
use std::{collections::BTreeMap, ops::Range};

/// Logits are compared for this many positions at a time.
const POSITIONS: usize = 128;

/// The final hidden states of several masks are kept, so that they can be compared with one computation of the original
/// logits. These limit how many.
const MAX_MASKS_KEPT: usize = 16;
const MAX_BYTES_KEPT: usize = 256 << 20;

pub struct Masking<'a, B: TrainingBackend> {
    pub decoder: &'a mut Decoder<B>,
    pub overlays: &'a Overlays<B>,
    pub text: &'a InspectedText,
    /// The tag of the text's overlay.
    pub tag: Option<u32>,
    /// One cache slot for each token. They are overwritten.
    pub slots: &'a [Slot],
    pub tokens_per_pass: usize,
}

/// The final hidden states of some positions, in blocks that end at multiples of [`POSITIONS`]. Each is listed under
/// the position that ends it, with the position that starts it.
type States<Rows> = BTreeMap<usize, (usize, Rows)>;

impl<B: TrainingBackend> Masking<'_, B> {
    /// See `InspectableModel::masking_effects`. `masked` must ascend. `on_pass` gets the number of tokens in each pass,
    /// and returns whether to go on. If it does not, the result is `None`.
    pub fn effects(&mut self, masked: &[usize], on_pass: &dyn Fn(usize) -> bool) -> Result<Option<Vec<Vec<f64>>>> {
        let (text, mut effects) = (self.text, Vec::new());
        let Some(original) = self.compute(0..0, on_pass)? else { return Ok(None) };
        let bytes = text.tokens.len() * self.decoder.backend.config().hidden * size_of::<f32>();
        for group in masked.rchunks((MAX_BYTES_KEPT / bytes).clamp(1, MAX_MASKS_KEPT)) {
            let mut states = Vec::new();
            for &span in group.iter().rev() {
                let Some(changed) = self.compute(text.spans[span].clone(), on_pass)? else { return Ok(None) };
                states.push(changed);
            }
            for (&span, by_position) in group.iter().rev().zip(self.divergences(&original, &states)?) {
                // Each token is predicted at the position before it.
                let mean = |later: &Range<usize>| {
                    by_position[later.start - 1..later.end - 1].iter().sum::<f64>() / later.len().max(1) as f64
                };
                effects.push(text.spans[span + 1..].iter().map(mean).collect());
            }
        }
        effects.reverse();
        Ok(Some(effects))
    }

    /// Computes the tokens after `hidden`, none of which attends to it. The last token predicts nothing, and is left
    /// out.
    fn compute(&mut self, hidden: Range<usize>, on_pass: &dyn Fn(usize) -> bool) -> Result<Option<States<B::Rows>>> {
        let Self { decoder, overlays, text, tag, slots, tokens_per_pass } = self;
        let (size, mut states) = ((*tokens_per_pass / POSITIONS).max(1) * POSITIONS, States::new());
        for pass in blocks(hidden.end..text.tokens.len() - 1, size) {
            let under = tag.zip(text.overlay.as_ref()).map(|(tag, (_, from))| {
                (tag, Vec::from_iter((from.saturating_sub(pass.start)..pass.len()).map(|index| index as u32)))
            });
            let mut batch = Batch {
                tokens: text.tokens[pass.clone()].into(),
                segments: vec![Segment {
                    slots: [&slots[..hidden.start], &slots[hidden.end..pass.end]].concat(),
                    new: pass.len(),
                    is_long: text.tokens.len() > decoder.backend.config().long_after(),
                    hidden: hidden.clone(),
                }],
                tagged: under.into_iter().filter(|(_, tokens)| !tokens.is_empty()).collect(),
                ..Batch::default()
            };
            let mut hooks = overlays.for_pass(&mut batch);
            let computed = decoder.forward(batch, &mut hooks)?;
            for block in blocks(pass.clone(), POSITIONS) {
                let rows = decoder.backend.select(&computed, &rows_of(&block, pass.start))?;
                states.insert(block.end, (block.start, rows));
            }
            if !on_pass(pass.len()) {
                return Ok(None);
            }
        }
        Ok(Some(states))
    }

    /// For each of `masks`, the KL divergence from the original prediction at every position.
    fn divergences(&self, original: &States<B::Rows>, masks: &[States<B::Rows>]) -> Result<Vec<Vec<f64>>> {
        let (backend, head) = (&self.decoder.backend, self.decoder.head());
        let mut divergences = vec![vec![0.0; self.text.tokens.len()]; masks.len()];
        for (end, (first, states)) in original.iter().filter(|(end, _)| masks.iter().any(|mask| mask.contains_key(end)))
        {
            let whole = backend.matmul(states, head)?;
            for (mask, divergences) in masks.iter().zip(&mut divergences) {
                let Some((start, states)) = mask.get(end) else { continue };
                let part = (start > first).then(|| backend.select(&whole, &rows_of(&(*start..*end), *first)));
                let (logits, part) = (backend.matmul(states, head)?, part.transpose()?);
                let (each, _) = backend.kl_divergence(logits, part.as_ref().unwrap_or(&whole), 0.0)?;
                divergences[*start..*end].copy_from_slice(&each);
            }
        }
        Ok(divergences)
    }
}

/// Splits `positions` at each multiple of `size`.
fn blocks(positions: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = (positions.start / size * size..positions.end).step_by(size);
    starts
        .map(move |start| start.max(positions.start)..positions.end.min(start + size))
        .filter(|block| !block.is_empty())
}

/// The rows of these positions, in a matrix whose first row is the position `first`.
fn rows_of(positions: &Range<usize>, first: usize) -> Vec<u32> {
    positions.clone().map(|position| (position - first) as u32).collect()
}
