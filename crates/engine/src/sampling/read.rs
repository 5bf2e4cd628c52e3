//! Computes logits at chosen positions, and fetches from the device only the blocks that the sequences ask for.

use super::logits::{Logits, LogitsResult};
use crate::{
    backends::{Backend, BlockSummary, VOCAB_BLOCK},
    model::Decoder,
    scheduler::{Sequence, Slot},
};
use candle_core::Result;
use rayon::prelude::*;
use std::collections::BTreeSet;

/// A slot whose logits are wanted, and the temperature to summarise them at, as the bits of an f32.
pub type Position = (Slot, u32);

/// The index of a sequence, and which of its wanted positions this is.
pub type Reader = (usize, usize);

/// Computes the logits at `positions`, and calls `read` for each reader. A reader that lacks some blocks is called
/// again once they have been fetched.
///
/// Sequences read in parallel, since on a GPU sampling them one by one would take as long as the forward pass. Returns
/// `false`, without calling `read`, if any logit is NaN or infinite.
pub fn read_logits<B: Backend, J: Send>(
    decoder: &Decoder<B>,
    sequences: &mut [Sequence<J>],
    positions: &[(Position, Vec<Reader>)],
    read: impl Fn(&mut Sequence<J>, usize, &Logits) -> LogitsResult<()> + Sync,
) -> Result<bool> {
    let (slots, temperatures): (Vec<Slot>, Vec<f32>) =
        positions.iter().map(|&((slot, temperature), _)| (slot, f32::from_bits(temperature))).unzip();
    let on_device = decoder.logits(&slots)?;
    let BlockSummary { peaks, sums } = decoder.backend.summarise(&on_device, &temperatures)?;
    let blocks = peaks.len() / positions.len();
    let summaries = (peaks.par_chunks_exact(blocks), sums.par_chunks_exact(blocks), temperatures).into_par_iter();
    let known = summaries.map(|(peaks, sums, temperature)| Logits::new(peaks, sums, temperature));
    let Some(mut known) = known.collect::<Option<Vec<_>>>() else { return Ok(false) };

    // For each sequence, the (position, offset) pairs that it has yet to read.
    let mut unread = vec![Vec::new(); sequences.len()];
    for (position, (_, readers)) in positions.iter().enumerate() {
        readers.iter().for_each(|&(index, offset)| unread[index].push((position, offset)));
    }
    let mut waiting = Vec::from_iter(sequences.iter_mut().zip(unread).filter(|(_, unread)| !unread.is_empty()));
    loop {
        let try_to_read = |(sequence, unread): &mut (&mut Sequence<J>, Vec<(usize, usize)>)| {
            let mut wanted = Vec::new();
            unread.retain(|&(position, offset)| {
                let missing = read(sequence, offset, &known[position]).err();
                wanted.extend(missing.iter().flatten().map(|&block| (position, block)));
                missing.is_some()
            });
            wanted
        };
        let wanted: BTreeSet<(usize, usize)> = waiting.par_iter_mut().flat_map_iter(try_to_read).collect();
        waiting.retain(|(_, unread)| !unread.is_empty());
        if waiting.is_empty() {
            return Ok(true);
        }
        let wanted = Vec::from_iter(wanted);
        let fetched = decoder.backend.fetch(&on_device, &wanted)?;
        for (&(position, block), values) in wanted.iter().zip(fetched.chunks(VOCAB_BLOCK)) {
            known[position].receive(block, values);
        }
    }
}
