//! The AVX2 and NEON kernel for one block of attention. Its plain twin is `super::plain_kernel`.
//!
//! It works on tiles of up to four queries, so that a key or value is loaded and converted once for all of them. A tile
//! has eight running sums: four queries by two keys, two by four, or one by eight.
//!
//! In decoding, every key and value comes from main memory and is used by only a few queries. So the first tile
//! prefetches the next block as it goes, which keeps memory busy throughout.

use super::{
    Queries, Slot, Work,
    cache::{Element, HeadCache},
    plan::BLOCK,
    vector::{Vector, multiply, multiply_add, prefetch, splat, totals, widen},
};

pub fn is_available(width: usize) -> bool {
    width.is_multiple_of(8) && crate::backend() != "cpu-plain"
}

pub fn attend<E: Element>(work: Work<E>, queries: &mut Queries) {
    assert!(is_available(work.cache.width));
    // SAFETY: `is_available` has checked the processor.
    unsafe { tiles(&work, queries) }
}

#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma"))]
#[cfg_attr(target_arch = "aarch64", target_feature(enable = "neon"))]
fn tiles<E: Element>(work: &Work<E>, queries: &mut Queries) {
    let block = LoadedBlock {
        entries: work.block.slots.map(|slot| work.cache.entry(slot).as_ptr()),
        scales: work.cache.scales(work.block),
    };
    let mut ahead = Prefetcher::new(&work.next.0, &work.next.1.slots[..work.next.1.length]);
    for first in work.queries.clone().step_by(4) {
        // SAFETY: `HeadCache::entry` has checked that each entry holds a whole key and value, and `attend` that the
        // width is a multiple of 8.
        unsafe {
            match work.queries.end - first {
                1 => tile::<E, 1, 8>(work, &block, queries, first, &mut ahead),
                2 => tile::<E, 2, 4>(work, &block, queries, first, &mut ahead),
                3 => tile::<E, 3, 2>(work, &block, queries, first, &mut ahead),
                _ => tile::<E, 4, 2>(work, &block, queries, first, &mut ahead),
            }
        }
    }
    while ahead.advance(2) {}
}

/// Where a block's entries are, and their scales.
struct LoadedBlock<E> {
    entries: [*const E; BLOCK],
    scales: [[f32; BLOCK]; 2],
}

/// Computes `QUERIES` queries from the index `first` on. It takes `ACROSS` keys at a time, and then `ACROSS` vectors of
/// each value at a time.
///
/// # Safety
/// Each of the block's entries must point to twice the cache's width of numbers, and that width must be a multiple of
/// 8.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma"))]
#[cfg_attr(target_arch = "aarch64", target_feature(enable = "neon"))]
unsafe fn tile<E: Element, const QUERIES: usize, const ACROSS: usize>(
    work: &Work<E>,
    block: &LoadedBlock<E>,
    Queries { vectors, outputs, softmaxes }: &mut Queries,
    first: usize,
    prefetcher: &mut Prefetcher<E>,
) {
    // A copy can stay in registers.
    let mut ahead = *prefetcher;
    let (width, length) = (work.cache.width, work.block.length);
    let (vectors, outputs) = (&vectors[first * width..][..QUERIES * width], &mut outputs[first * width..]);

    let mut weights = [[0.0; BLOCK]; QUERIES];
    for (index, keys) in block.entries.as_chunks::<ACROSS>().0[..length.div_ceil(ACROSS)].iter().enumerate() {
        let mut sums = [splat(0.0); 8];
        for column in (0..width / 8).map(|chunk| 8 * chunk) {
            ahead.advance(ACROSS);
            for (across, key) in keys.iter().enumerate() {
                // SAFETY: `column + 8 <= width`, so the eight numbers are within the key.
                let key = unsafe { load(key.add(column)) };
                for query in 0..QUERIES {
                    // SAFETY: likewise, they are within one of the `QUERIES` vectors.
                    let vector = unsafe { load(vectors.as_ptr().add(query * width + column)) };
                    sums[query * ACROSS + across] = multiply_add(vector, key, sums[query * ACROSS + across]);
                }
            }
        }
        for (weights, products) in weights.iter_mut().zip(totals(sums).as_chunks::<ACROSS>().0) {
            weights.as_chunks_mut().0[index] = *products;
        }
    }

    let mut earlier = [0.0; QUERIES];
    for ((earlier, weights), softmax) in earlier.iter_mut().zip(&mut weights).zip(&mut softmaxes[first..]) {
        *earlier = softmax.weigh(weights, work.block, &block.scales, work.scores);
    }

    let (entries, mut column) = (&block.entries[..length], 0);
    while column < width {
        // SAFETY: each call takes no more columns than remain of the width, which is a multiple of 8.
        column += unsafe {
            match width - column >= 8 * ACROSS {
                true => {
                    add_values::<E, QUERIES, ACROSS>(entries, (width, column), &weights, earlier, outputs, &mut ahead)
                }
                false => add_values::<E, QUERIES, 1>(entries, (width, column), &weights, earlier, outputs, &mut ahead),
            }
        };
    }
    *prefetcher = ahead;
}

/// In 8 × `ACROSS` columns from `column` on, multiplies each query's output by `earlier`, and adds its weighted values
/// in order. Returns that number of columns.
///
/// # Safety
/// Each entry must point to 2 × `width` numbers, and the columns must be within `width`.
#[inline]
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma"))]
#[cfg_attr(target_arch = "aarch64", target_feature(enable = "neon"))]
unsafe fn add_values<E: Element, const QUERIES: usize, const ACROSS: usize>(
    entries: &[*const E],
    (width, column): (usize, usize),
    weights: &[[f32; BLOCK]; QUERIES],
    earlier: [f32; QUERIES],
    outputs: &mut [f32],
    ahead: &mut Prefetcher<E>,
) -> usize {
    let mut sums = [[splat(0.0); ACROSS]; QUERIES];
    for (query, sums) in sums.iter_mut().enumerate() {
        for (sum, output) in sums.iter_mut().zip(outputs[query * width + column..][..8 * ACROSS].as_chunks::<8>().0) {
            *sum = multiply(bytemuck::cast(*output), splat(earlier[query]));
        }
    }
    for (position, entry) in (0..BLOCK).zip(entries) {
        ahead.advance(ACROSS);
        for across in 0..ACROSS {
            // SAFETY: the caller guarantees that these eight columns are within the value, which follows the key.
            let value = unsafe { load(entry.add(width + column + 8 * across)) };
            for (sums, weights) in sums.iter_mut().zip(weights) {
                sums[across] = multiply_add(splat(weights[position]), value, sums[across]);
            }
        }
    }
    for (query, sums) in sums.into_iter().enumerate() {
        for (sum, output) in sums.into_iter().zip(outputs[query * width + column..][..8 * ACROSS].as_chunks_mut().0) {
            *output = bytemuck::cast::<Vector, [f32; 8]>(sum);
        }
    }
    8 * ACROSS
}

/// # Safety
/// `numbers` must point to eight readable numbers.
#[inline]
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma"))]
#[cfg_attr(target_arch = "aarch64", target_feature(enable = "neon"))]
unsafe fn load<E: Element>(numbers: *const E) -> Vector {
    // SAFETY: the caller guarantees the eight numbers.
    let numbers = unsafe { numbers.cast::<[E; 8]>().read() };
    if E::IS_SCALED { widen(bytemuck::cast(numbers)) } else { bytemuck::cast(numbers) }
}

/// Prefetches a block's entries a little at a time. In larger bursts, the processor drops many of the prefetches.
#[derive(Clone, Copy)]
struct Prefetcher<'a, E> {
    cache: &'a HeadCache<'a, E>,
    /// The slots whose entries have not been begun.
    slots: &'a [Slot],
    /// The next byte of the current entry, and the end of that entry.
    at: *const u8,
    end: *const u8,
}

impl<'a, E: Element> Prefetcher<'a, E> {
    fn new(cache: &'a HeadCache<'a, E>, slots: &'a [Slot]) -> Self {
        Self { cache, slots, at: std::ptr::null(), end: std::ptr::null() }
    }

    /// Prefetches as many bytes as `vectors` vectors take in the cache. Returns false if nothing was left.
    #[inline]
    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma"))]
    #[cfg_attr(target_arch = "aarch64", target_feature(enable = "neon"))]
    fn advance(&mut self, vectors: usize) -> bool {
        if self.at >= self.end {
            let Some(&slot) = self.slots.split_off_first() else { return false };
            let (slot, length) = (slot as usize, 2 * self.cache.width);
            let entry = self.cache.entries.as_ptr().wrapping_add(slot * length);
            (self.at, self.end) = (entry.cast(), entry.wrapping_add(length).cast());
            if E::IS_SCALED {
                prefetch(self.cache.scales.as_ptr().wrapping_add(slot).cast());
            }
        }
        let bytes = vectors * size_of::<[E; 8]>();
        (0..bytes.div_ceil(64)).for_each(|line| prefetch(self.at.wrapping_add(64 * line)));
        self.at = self.at.wrapping_add(bytes);
        true
    }
}
