//! The matmul kernel for AVX2. Its plain twin is `super::plain_kernel`.
//!
//! A tile of six rows by one panel uses all sixteen registers: twelve for accumulators, two for weights, one for the
//! input and one for the mask.

use super::Target;
use crate::kernels::{
    has_avx2,
    packed::{LEAD, Line, PANEL, Weight},
};
use half::{bf16, f16};
use std::arch::x86_64::*;

const TILE_ROWS: usize = 6;
const UNROLL: usize = 4;

pub trait Load: Weight {
    /// Loads a line as two vectors of f32.
    ///
    /// # Safety
    /// The processor must have AVX2 and F16C, and the line and the one before it must be readable.
    unsafe fn load(line: *const Self) -> [__m256; 2];
}

impl Load for bf16 {
    /// Reading from one weight before the line puts the even weights in the high half of each 32-bit lane, where a mask
    /// turns them into f32. A shift would do the same, but would compete with the multiplications.
    #[inline(always)]
    unsafe fn load(line: *const Self) -> [__m256; 2] {
        // SAFETY: both reads are 32 bytes long, and lie within this line and the one before it.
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
        // SAFETY: the line is sixteen f16.
        unsafe { [_mm256_cvtph_ps(_mm_loadu_si128(line.cast())), _mm256_cvtph_ps(_mm_loadu_si128(line.add(8).cast()))] }
    }
}

impl Load for f32 {
    #[inline(always)]
    unsafe fn load(line: *const Self) -> [__m256; 2] {
        // SAFETY: the line is sixteen f32.
        unsafe { [_mm256_loadu_ps(line), _mm256_loadu_ps(line.add(8))] }
    }
}

pub fn kernel<W: Load>(x: &[f32], panel: &[Line<W>], next: &[Line<W>], mut target: Target) {
    assert!(has_avx2() && panel.len() > LEAD);
    // SAFETY: the assertion above checks the processor and the panel's length.
    unsafe { tiles(x, panel, next, &mut target) }
}

/// # Safety
/// The panel must begin with its `LEAD` lines.
#[target_feature(enable = "avx2,fma,f16c")]
unsafe fn tiles<W: Load>(x: &[f32], panel: &[Line<W>], next: &[Line<W>], target: &mut Target) {
    let inputs = panel.len() - LEAD;
    let (count, mut first) = (x.len() / inputs, 0);
    let tiles = count.div_ceil(TILE_ROWS);
    // Each tile prefetches its share of the next panel, so that memory is read while all of them compute.
    let stride = (UNROLL * size_of::<Line<W>>()).div_ceil(tiles);
    let mut ahead = next[LEAD..].as_ptr().cast::<i8>();
    for index in 0..tiles {
        // Rows are spread evenly, so sixteen are 6 + 5 + 5. A thin last tile would be bound by the latency of its few
        // accumulators.
        let rows = (count - first).div_ceil(tiles - index);
        let tile = [tile::<W, 1>, tile::<W, 2>, tile::<W, 3>, tile::<W, 4>, tile::<W, 5>, tile::<W, 6>][rows - 1];
        // SAFETY: the slice has `rows` rows of as many inputs as the panel.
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
        // SAFETY: `input < inputs`, so this is a line of the panel, and not its first.
        let [low, high] = unsafe { W::load(panel.as_ptr().add(LEAD + input).cast()) };
        for (row, sums) in sums.iter_mut().enumerate() {
            // SAFETY: `row < ROWS` and `input < inputs`. A bounds check here would cost a third of the speed.
            let value = _mm256_set1_ps(unsafe { *x.get_unchecked(row * inputs + input) });
            *sums = [_mm256_fmadd_ps(value, low, sums[0]), _mm256_fmadd_ps(value, high, sums[1])];
        }
    };
    for group in 0..inputs / UNROLL {
        // Enough lines are prefetched that even a single tile covers the whole of the next panel.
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
