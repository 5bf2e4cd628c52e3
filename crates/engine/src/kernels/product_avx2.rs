//! The product's inner loop for AVX2. Its plain twin is `packed::plain_kernel`.
//!
//! A tile of six rows by one panel takes twelve accumulators, two registers of weights, one of input and the mask:
//! all sixteen.

use super::packed::{Bf16Line, F32Line, Line, PANEL, write};
use std::arch::x86_64::*;

const TILE_ROWS: usize = 6;

pub trait Widen: Line {
    /// The line as two vectors of f32.
    ///
    /// # Safety
    /// The processor must have AVX2.
    unsafe fn widen(&self) -> [__m256; 2];
}

impl Widen for Bf16Line {
    #[inline(always)]
    unsafe fn widen(&self) -> [__m256; 2] {
        // SAFETY: the line is 32 aligned bytes, and the caller vouches for AVX2.
        unsafe {
            let words = _mm256_load_si256(std::ptr::from_ref(self).cast());
            let high = _mm256_and_si256(words, _mm256_set1_epi32(0xffff_0000_u32 as i32));
            [_mm256_castsi256_ps(_mm256_slli_epi32::<16>(words)), _mm256_castsi256_ps(high)]
        }
    }
}

impl Widen for F32Line {
    #[inline(always)]
    unsafe fn widen(&self) -> [__m256; 2] {
        let weights = std::ptr::from_ref(self).cast::<f32>();
        // SAFETY: the line is sixteen aligned f32, and the caller vouches for AVX2.
        unsafe { [_mm256_load_ps(weights), _mm256_load_ps(weights.add(8))] }
    }
}

pub fn kernel<L: Widen>(mut x: &[f32], panel: &[L], next: &[L], mut outputs: &mut [&mut [f32]], column: usize) {
    assert!(super::has_avx2() && x.len() == outputs.len() * panel.len());
    let tiles = outputs.len().div_ceil(TILE_ROWS);
    // Each tile prefetches its share of the next panel, so that memory is read while all of them compute.
    let share = size_of_val(next).div_ceil(tiles);
    for index in 0..tiles {
        // Sixteen rows are 6 + 5 + 5: a thin last tile would wait on the latency of its few accumulators.
        let rows = outputs.len().div_ceil(tiles - index);
        let (tile_x, tile_outputs);
        ((tile_x, x), (tile_outputs, outputs)) = (x.split_at(rows * panel.len()), outputs.split_at_mut(rows));
        let ahead = next.as_ptr().cast::<i8>().wrapping_add(index * share);
        let tile = [tile::<L, 1>, tile::<L, 2>, tile::<L, 3>, tile::<L, 4>, tile::<L, 5>, tile::<L, 6>][rows - 1];
        // SAFETY: AVX2 and FMA were checked above, and `tile_x` has `rows` rows as long as the panel.
        unsafe { tile(tile_x, panel, (ahead, share), tile_outputs, column) };
    }
}

/// # Safety
/// `x` must hold `ROWS` rows of `panel.len()` values.
#[target_feature(enable = "avx2,fma")]
unsafe fn tile<L: Widen, const ROWS: usize>(
    x: &[f32],
    panel: &[L],
    (mut ahead, bytes): (*const i8, usize),
    outputs: &mut [&mut [f32]],
    column: usize,
) {
    const UNROLL: usize = 2;
    let mut sums = [[_mm256_setzero_ps(); 2]; ROWS];
    let mut accumulate = |input: usize, line: &L| {
        // SAFETY: this function is compiled for AVX2.
        let [low, high] = unsafe { line.widen() };
        for (row, sums) in sums.iter_mut().enumerate() {
            // SAFETY: `row < ROWS` and `input < panel.len()`. A bounds check here would cost a third of the speed.
            let value = _mm256_set1_ps(unsafe { *x.get_unchecked(row * panel.len() + input) });
            *sums = [_mm256_fmadd_ps(value, low, sums[0]), _mm256_fmadd_ps(value, high, sums[1])];
        }
    };
    let (groups, rest) = panel.as_chunks::<UNROLL>();
    let stride = bytes.div_ceil(groups.len().max(1));
    for (group, lines) in groups.iter().enumerate() {
        _mm_prefetch::<_MM_HINT_T1>(ahead);
        ahead = ahead.wrapping_add(stride);
        for (offset, line) in lines.iter().enumerate() {
            accumulate(group * UNROLL + offset, line);
        }
    }
    for (offset, line) in rest.iter().enumerate() {
        accumulate(groups.len() * UNROLL + offset, line);
    }
    for (sums, stretch) in sums.into_iter().zip(outputs) {
        // SAFETY: two vectors are sixteen f32, and any bits are valid for both.
        write(&unsafe { std::mem::transmute::<[__m256; 2], [f32; PANEL]>(sums) }, stretch, column);
    }
}
