//! The AVX2 kernel for one tile of attention. Its plain twin is `super::plain_kernel`.
//!
//! In decoding, every key and value comes from main memory and is used by only a few queries. So the kernel keeps
//! memory busy throughout: it prefetches the values while it multiplies the keys, and the next tile's keys while it
//! sums the values.

use super::{Query, Tile, softmax_weights};
use crate::{kernels::has_avx2, scheduler::Slot};
use std::arch::x86_64::*;

/// Value vectors are summed this many at a time, so that they stay in the L1 cache while each query adds them up.
const VALUES_PER_BLOCK: usize = 16;

/// Memory is prefetched at most this many floats ahead, which is well within the L2 cache.
const VALUES_AHEAD: usize = 32 * 1024;

pub fn kernel(tile: Tile, queries: &mut [Query], next: Option<Tile>, scratch: &mut Vec<f32>) {
    let Tile { width, keys, values, slots, .. } = tile;
    let furthest = slots.iter().max().map_or(0, |&slot| (slot as usize + 1) * width);
    assert!(has_avx2() && width.is_multiple_of(8) && furthest <= keys.len().min(values.len()));
    assert!(queries.iter().all(|query| query.vector.len() == width && query.output.len() == width));
    // SAFETY: the assertions above check the processor and every length.
    unsafe { attend(tile, queries, next, scratch) }
}

/// # Safety
/// The width must be a multiple of 8, every query and output must have that length, and every slot must be in the
/// cache.
#[target_feature(enable = "avx2,fma")]
unsafe fn attend(tile: Tile, queries: &mut [Query], next: Option<Tile>, scratch: &mut Vec<f32>) {
    let Tile { width, scores, keys, values, slots } = tile;
    let stride = slots.len().next_multiple_of(8);
    scratch.resize(scratch.len().max(queries.len() * (stride + 1)), 0.0);
    let (totals, products) = scratch.split_at_mut(queries.len());
    let next = next.unwrap_or(Tile { slots: &[], ..tile });
    let mut ahead =
        rows(keys, slots, width).chain(rows(values, slots, width)).chain(rows(next.keys, next.slots, width));
    // The previous tile has already prefetched this many of the keys, so they are skipped.
    ahead.nth(slots.len().min(VALUES_AHEAD / width) - 1);

    let scale = _mm256_set1_ps(scores.scale);
    for (block, eight) in slots.chunks(8).enumerate() {
        let keys = std::array::from_fn(|index| keys[eight[index.min(eight.len() - 1)] as usize * width..].as_ptr());
        let (mut due, each) = (eight.len(), eight.len().div_ceil(queries.len()));
        for (query, products) in queries.iter().zip(products.chunks_exact_mut(stride)) {
            prefetch(&mut ahead, each.min(due), width);
            due -= each.min(due);
            // SAFETY: `kernel` asserted that the query and each slot's key have `width` floats, a multiple of 8, as
            // `dots` requires. The destination slice has the eight floats that are stored.
            unsafe {
                _mm256_storeu_ps(
                    products[8 * block..][..8].as_mut_ptr(),
                    _mm256_mul_ps(dots(query.vector, keys), scale),
                )
            };
        }
    }

    for ((query, products), total) in queries.iter_mut().zip(products.chunks_exact_mut(stride)).zip(&mut *totals) {
        *total = softmax_weights(&mut products[query.sees.clone()], scores);
        query.output.fill(0.0);
    }

    for start in (0..slots.len()).step_by(VALUES_PER_BLOCK) {
        let (mut due, each) = (VALUES_PER_BLOCK, VALUES_PER_BLOCK.div_ceil(queries.len()));
        for (Query { sees, output, .. }, weights) in queries.iter_mut().zip(products.chunks_exact(stride)) {
            prefetch(&mut ahead, each.min(due), width);
            due -= each.min(due);
            let block = start.clamp(sees.start, sees.end)..(start + VALUES_PER_BLOCK).clamp(sees.start, sees.end);
            let (slots, weights) = (&slots[block.clone()], &weights[block]);
            let mut column = 0;
            while column < width {
                let (values, output) = (&values[column..], &mut output[column..]);
                // SAFETY: each arm uses at most `output.len()` columns, which is `width - column` and a multiple of 8.
                // `kernel` asserted that every slot's value has `width` floats, so as many remain from `column` on.
                column += unsafe {
                    match output.len() {
                        64.. => mix::<8>(values, width, slots, weights, output),
                        32.. => mix::<4>(values, width, slots, weights, output),
                        _ => mix::<1>(values, width, slots, weights, output),
                    }
                };
            }
        }
    }
    for (query, total) in queries.iter_mut().zip(totals) {
        query.output.iter_mut().for_each(|output| *output /= *total);
    }
}

/// The address of each slot's key or value.
#[inline(always)]
fn rows(all: &[f32], slots: &[Slot], width: usize) -> impl Iterator<Item = *const f32> {
    slots.iter().map(move |&slot| all.as_ptr().wrapping_add(slot as usize * width))
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn prefetch(rows: &mut impl Iterator<Item = *const f32>, count: usize, width: usize) {
    for _ in 0..count {
        let Some(row) = rows.next() else { return };
        for line in 0..width.div_ceil(16) {
            _mm_prefetch::<_MM_HINT_T1>(row.wrapping_add(16 * line).cast());
        }
    }
}

/// The query's dot product with each of eight rows.
///
/// # Safety
/// Each row must be as long as the query, whose length must be a multiple of 8.
#[inline]
#[target_feature(enable = "avx2,fma")]
unsafe fn dots(query: &[f32], rows: [*const f32; 8]) -> __m256 {
    let mut sums = [_mm256_setzero_ps(); 8];
    for at in (0..query.len() / 8).map(|chunk| 8 * chunk) {
        // SAFETY: `at + 8 <= query.len()`, and the caller guarantees that each row is as long as the query, so every
        // eight-float load is in bounds.
        unsafe {
            let part = _mm256_loadu_ps(query.as_ptr().add(at));
            for (sum, row) in sums.iter_mut().zip(rows) {
                *sum = _mm256_fmadd_ps(part, _mm256_loadu_ps(row.add(at)), *sum);
            }
        }
    }
    let first = _mm256_hadd_ps(_mm256_hadd_ps(sums[0], sums[1]), _mm256_hadd_ps(sums[2], sums[3]));
    let second = _mm256_hadd_ps(_mm256_hadd_ps(sums[4], sums[5]), _mm256_hadd_ps(sums[6], sums[7]));
    _mm256_add_ps(_mm256_permute2f128_ps::<0x20>(first, second), _mm256_permute2f128_ps::<0x31>(first, second))
}

/// Adds each slot's weighted value, in order, to the first 8 × `VECTORS` columns of `output`. Returns that number of
/// columns.
///
/// # Safety
/// `output` must have that many columns, and `values` must have that many from `slot × width` on, for each slot.
#[inline]
#[target_feature(enable = "avx2,fma")]
unsafe fn mix<const VECTORS: usize>(
    values: &[f32],
    width: usize,
    slots: &[Slot],
    weights: &[f32],
    output: &mut [f32],
) -> usize {
    // SAFETY: the caller guarantees 8 × `VECTORS` floats in `output`, and at each slot's offset in `values`. No load or
    // store goes further.
    unsafe {
        let mut sums = [_mm256_setzero_ps(); VECTORS];
        for (index, sum) in sums.iter_mut().enumerate() {
            *sum = _mm256_loadu_ps(output.as_ptr().add(8 * index));
        }
        for (&slot, &weight) in slots.iter().zip(weights) {
            let (row, weight) = (values.as_ptr().add(slot as usize * width), _mm256_set1_ps(weight));
            for (index, sum) in sums.iter_mut().enumerate() {
                *sum = _mm256_fmadd_ps(weight, _mm256_loadu_ps(row.add(8 * index)), *sum);
            }
        }
        for (index, sum) in sums.into_iter().enumerate() {
            _mm256_storeu_ps(output.as_mut_ptr().add(8 * index), sum);
        }
    }
    8 * VECTORS
}
