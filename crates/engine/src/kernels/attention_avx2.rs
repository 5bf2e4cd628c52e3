//! One tile of attention for AVX2. Its plain twin is `attention::plain_kernel`.

use super::{
    attention::{Query, Tile},
    lanes,
};
use crate::tree::Slot;
use std::arch::x86_64::*;

/// This many values stay in the L1 cache while each of the tile's queries adds them up.
const VALUES_PER_BLOCK: usize = 32;

pub fn kernel(tile: Tile, scratch: &mut Vec<f32>) {
    let Tile { width, keys, values, slots, .. } = tile;
    let furthest = slots.iter().max().map_or(0, |&slot| (slot as usize + 1) * width);
    assert!(super::has_avx2() && width.is_multiple_of(8) && furthest <= keys.len().min(values.len()));
    assert!(tile.queries.iter().all(|query| query.vector.len() == width && query.output.len() == width));
    // SAFETY: just checked.
    unsafe { attend(tile, scratch) }
}

/// # Safety
/// The width must be a multiple of 8 and the length of every query and output, and every slot must be in the cache.
#[target_feature(enable = "avx2,fma")]
unsafe fn attend(tile: Tile, scores: &mut Vec<f32>) {
    let Tile { width, keys, values, slots, mut queries } = tile;
    let stride = slots.len().next_multiple_of(8);
    scores.resize(scores.len().max(queries.len() * stride), 0.0);
    let scale = _mm256_set1_ps(1.0 / (width as f32).sqrt());

    for (block, eight) in slots.chunks(8).enumerate() {
        // Slots are scattered, so the processor cannot guess the next ones.
        prefetch(keys, slots.iter().skip(8 * (block + 2)).take(8), width);
        prefetch(values, eight.iter(), width);
        let rows = std::array::from_fn(|index| keys[eight[index.min(eight.len() - 1)] as usize * width..].as_ptr());
        for (query, scores) in queries.iter().zip(scores.chunks_exact_mut(stride)) {
            // SAFETY: each row has `width` values, as the query has; the slice has the eight that are stored.
            unsafe {
                _mm256_storeu_ps(scores[8 * block..][..8].as_mut_ptr(), _mm256_mul_ps(dots(query.vector, rows), scale))
            };
        }
    }

    let mut totals = Vec::with_capacity(queries.len());
    for (query, scores) in queries.iter().zip(scores.chunks_exact_mut(stride)) {
        totals.push(lanes::exponentiate(&mut scores[..query.sees]));
    }

    for start in (0..slots.len()).step_by(VALUES_PER_BLOCK) {
        for (Query { sees, output, .. }, weights) in queries.iter_mut().zip(scores.chunks_exact(stride)) {
            let block = start..(start + VALUES_PER_BLOCK).min(*sees).max(start);
            let (slots, weights) = (&slots[block.clone()], &weights[block]);
            let (wide, narrow) = output.split_at_mut(width / 64 * 64);
            for (index, output) in wide.chunks_exact_mut(64).enumerate() {
                // SAFETY: these 64 columns lie inside each slot's row.
                unsafe { mix::<8>(&values[64 * index..], width, slots, weights, output) };
            }
            for (index, output) in narrow.chunks_exact_mut(8).enumerate() {
                // SAFETY: these 8 columns lie inside each slot's row.
                unsafe { mix::<1>(&values[wide.len() + 8 * index..], width, slots, weights, output) };
            }
        }
    }
    for (query, total) in queries.into_iter().zip(totals) {
        query.output.iter_mut().for_each(|output| *output /= total);
    }
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn prefetch<'a>(rows: &[f32], slots: impl Iterator<Item = &'a Slot>, width: usize) {
    for &slot in slots {
        for line in 0..width.div_ceil(16) {
            _mm_prefetch::<_MM_HINT_T1>(rows.as_ptr().wrapping_add(slot as usize * width + 16 * line).cast());
        }
    }
}

/// The query's dot product with each of eight rows.
///
/// # Safety
/// Each row must be as long as the query, which must be a multiple of 8.
#[inline]
#[target_feature(enable = "avx2,fma")]
unsafe fn dots(query: &[f32], rows: [*const f32; 8]) -> __m256 {
    let mut sums = [_mm256_setzero_ps(); 8];
    for at in (0..query.len() / 8).map(|chunk| 8 * chunk) {
        // SAFETY: `at + 8` is within the query and each row.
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

/// Adds each slot's weighted values to `output`, in order.
///
/// # Safety
/// `output` must hold 8 × `VECTORS` values, and `values` as many from `slot × width` for each slot.
#[inline]
#[target_feature(enable = "avx2,fma")]
unsafe fn mix<const VECTORS: usize>(values: &[f32], width: usize, slots: &[Slot], weights: &[f32], output: &mut [f32]) {
    // SAFETY: the caller vouches for both lengths.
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
}
