//! Computes logits at chosen positions, and serves the rows that read them with as few blocks as they need.

use crate::{
    backend::{BLOCK, Backend, Summary},
    decoder::Decoder,
    logits::{Attempt, Logits},
    scheduler::Row,
    tree::Slot,
};
use candle_core::Result;
use rayon::prelude::*;
use std::collections::BTreeSet;

/// A slot whose logits are wanted, and the bits of the temperature at which.
pub type Position = (Slot, u32);

/// A row's index, and which of its wanted positions this is.
pub type Reader = (usize, usize);

/// The readers ask for blocks of logits, in rounds, until all are served. Rows read in parallel, since on a GPU
/// sampling one after another would take as long as the pass. It gives `false`, and serves nobody, if a logit is not
/// a number.
pub fn project<B: Backend, J: Send>(
    decoder: &Decoder<B>,
    rows: &mut [Row<J>],
    positions: &[(Position, Vec<Reader>)],
    read: impl Fn(&mut Row<J>, usize, &Logits) -> Attempt<()> + Sync,
) -> Result<bool> {
    let (slots, temperatures): (Vec<Slot>, Vec<f32>) =
        positions.iter().map(|&((slot, temperature), _)| (slot, f32::from_bits(temperature))).unzip();
    let on_device = decoder.logits(&slots)?;
    let Summary { peaks, sums } = decoder.backend.summarise(&on_device, &temperatures)?;
    let blocks = peaks.len() / positions.len();
    let summaries = (peaks.par_chunks_exact(blocks), sums.par_chunks_exact(blocks), temperatures).into_par_iter();
    let known = summaries.map(|(peaks, sums, temperature)| Logits::new(peaks, sums, temperature));
    let Some(mut known) = known.collect::<Option<Vec<_>>>() else { return Ok(false) };

    // For each row, the (position, offset)s that it has yet to read.
    let mut unread = vec![Vec::new(); rows.len()];
    for (position, (_, readers)) in positions.iter().enumerate() {
        readers.iter().for_each(|&(index, offset)| unread[index].push((position, offset)));
    }
    let mut waiting = Vec::from_iter(rows.iter_mut().zip(unread).filter(|(_, unread)| !unread.is_empty()));
    loop {
        let try_to_read = |(row, unread): &mut (&mut Row<J>, Vec<(usize, usize)>)| {
            let mut wanted = Vec::new();
            unread.retain(|&(position, offset)| {
                let missing = read(row, offset, &known[position]).err();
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
        for (&(position, block), values) in wanted.iter().zip(fetched.chunks(BLOCK)) {
            known[position].receive(block, values);
        }
    }
}
