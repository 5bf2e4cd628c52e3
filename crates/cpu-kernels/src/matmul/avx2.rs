//! The matmul kernel for AVX2. Its plain twin is `super::plain_kernel`.
//!
//! A panel is the weights of 16 outputs, stored as one `Line` of 16 weights for each input. A tile of six input rows by
//! one panel uses all sixteen registers: twelve for accumulators, two for weights, one for the input and one for the
//! mask that converts bf16 to f32.

use super::Target;
use crate::{
    has_avx2,
    packed::{LEAD, Line, PANEL, Weight},
};
use half::{bf16, f16};
use std::arch::x86_64::*;

const TILE_ROWS: usize = 6;
const UNROLL: usize = 4;

pub trait Load: Weight {
    /// Loads the 16 weights at `line` as two vectors of f32.
    ///
    /// # Safety
    /// The processor must have AVX2 and F16C. The 16 weights at `line`, and the 16 before them, must be readable.
    unsafe fn load(line: *const Self) -> [__m256; 2];
}

impl Load for bf16 {
    /// Reading from one weight before the line puts the even weights in the high half of each 32-bit lane, where a mask
    /// turns them into f32. A shift would do the same, but would compete with the multiplications.
    #[inline(always)]
    unsafe fn load(line: *const Self) -> [__m256; 2] {
        // SAFETY: the two 32-byte loads start at `line` and one weight before it. The caller guarantees that the 16
        // bf16 values at `line`, and the 16 before them, are readable.
        unsafe {
            let mask = _mm256_castsi256_ps(_mm256_set1_epi32(0xffff_0000_u32 as i32));
            let (even, odd) = (_mm256_loadu_ps(line.sub(1).cast()), _mm256_loadu_ps(line.cast()));
            [_mm256_and_ps(even, mask), _mm256_and_ps(odd, mask)]
        }
    }
}

impl Load for f16 {
    #[inline(always)]
    unsafe fn load(line: *const Self) -> [__m256; 2] {
        // SAFETY: the caller guarantees that `line` points to 16 readable f16 values, the 32 bytes loaded here.
        unsafe { [_mm256_cvtph_ps(_mm_loadu_si128(line.cast())), _mm256_cvtph_ps(_mm_loadu_si128(line.add(8).cast()))] }
    }
}

impl Load for f32 {
    #[inline(always)]
    unsafe fn load(line: *const Self) -> [__m256; 2] {
        // SAFETY: the caller guarantees that `line` points to 16 readable f32 values, the 64 bytes loaded here.
        unsafe { [_mm256_loadu_ps(line), _mm256_loadu_ps(line.add(8))] }
    }
}

pub fn kernel<W: Load>(x: &[f32], panel: &[Line<W>], next: &[Line<W>], mut target: Target) {
    assert!(has_avx2() && panel.len() > LEAD);
    // SAFETY: the assertion above checks the processor and the panel's length.
    unsafe { tiles(x, panel, next, &mut target) }
}

/// # Safety
/// `panel` must begin with `LEAD` extra lines before its weights, because the bf16 load reads from just before a line.
#[target_feature(enable = "avx2,fma,f16c")]
unsafe fn tiles<W: Load>(x: &[f32], panel: &[Line<W>], next: &[Line<W>], target: &mut Target) {
    let inputs = panel.len() - LEAD;
    let (count, mut first) = (x.len() / inputs, 0);
    let tiles = count.div_ceil(TILE_ROWS);
    // Each tile prefetches its share of the next panel, so that the memory reads overlap with every tile's arithmetic.
    let stride = (UNROLL * size_of::<Line<W>>()).div_ceil(tiles);
    let mut ahead = next[LEAD..].as_ptr().cast::<i8>();
    for index in 0..tiles {
        // Rows are spread evenly over the tiles, so 16 rows become 6 + 5 + 5. A last tile of very few rows would be
        // slow, because each multiply-add would wait for the previous one on the same accumulator.
        let rows = (count - first).div_ceil(tiles - index);
        let tile = [tile::<W, 1>, tile::<W, 2>, tile::<W, 3>, tile::<W, 4>, tile::<W, 5>, tile::<W, 6>][rows - 1];
        // SAFETY: the slice of `x` holds `rows` rows of `inputs` values, one for each line of weights, as `tile`
        // requires.
        unsafe { tile(&x[first * inputs..][..rows * inputs], panel, (ahead, stride), target, first) };
        (first, ahead) = (first + rows, ahead.wrapping_add(inputs / UNROLL * stride));
    }
}

/// # Safety
/// `x` must hold `ROWS` rows, with a value for each of the panel's lines after its `LEAD`.
#[target_feature(enable = "avx2,fma,f16c")]
unsafe fn tile<W: Load, const ROWS: usize>(
    x: &[f32],
    panel: &[Line<W>],
    (mut ahead, stride): (*const i8, usize),
    target: &mut Target,
    first: usize,
) {
    let inputs = panel.len() - LEAD;
    let mut sums = [[_mm256_setzero_ps(); 2]; ROWS];
    let mut accumulate = |input: usize| {
        // SAFETY: `input < inputs`, so line `LEAD + input` is inside `panel`. `LEAD` is above 0, so the line before it,
        // which `load` may also read, is inside too.
        let [low, high] = unsafe { W::load(panel.as_ptr().add(LEAD + input).cast()) };
        for (row, sums) in sums.iter_mut().enumerate() {
            // SAFETY: the caller guarantees that `x` holds `ROWS * inputs` values. The index is below that, because
            // `row < ROWS` and `input < inputs`. A bounds check here would cost a third of the speed.
            let value = _mm256_set1_ps(unsafe { *x.get_unchecked(row * inputs + input) });
            *sums = [_mm256_fmadd_ps(value, low, sums[0]), _mm256_fmadd_ps(value, high, sums[1])];
        }
    };
    for group in 0..inputs / UNROLL {
        // Enough 64-byte cache lines are prefetched that even a single tile covers the whole of the next panel.
        for line in 0..UNROLL * size_of::<Line<W>>() / 64 {
            _mm_prefetch::<_MM_HINT_T1>(ahead.wrapping_add(64 * line));
        }
        ahead = ahead.wrapping_add(stride);
        (0..UNROLL).for_each(|offset| accumulate(group * UNROLL + offset));
    }
    (inputs / UNROLL * UNROLL..inputs).for_each(accumulate);
    for (row, sums) in sums.into_iter().enumerate() {
        target.write(first + row, &bytemuck::cast::<[__m256; 2], [f32; PANEL]>(sums));
    }
}
