//! The matmul kernel for AVX-512. Its plain twin is `super::plain_kernel`.
//!
//! A panel is the weights of 16 outputs, stored as one `Line` of 16 weights for each input. Each output is summed in
//! the same order as in the AVX2 kernel, so the two give the same bits. A tile of eight input rows by three panels
//! takes 24 of the 32 registers. A tile has no more rows because all its input rows can map to one set of the L1 cache,
//! and a set holds only eight cache lines.

use super::Target;
use crate::{
    has_avx2,
    packed::{LEAD, Line, PANEL, Weight},
};
use half::{bf16, f16};
use std::arch::{asm, x86_64::*};

pub const TILE_ROWS: usize = 8;
pub const PANELS: usize = 3;

/// A panel's lines are brought from the L2 cache to the L1 this many inputs before they are used.
const LINES_AHEAD: usize = 12;

pub fn is_available() -> bool {
    has_avx2() && is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw")
}

pub trait Load: Weight {
    /// Loads the 16 weights at `line` as one vector of f32.
    ///
    /// # Safety
    /// The processor must have AVX-512 F and BW, and `line` must point to 16 readable weights.
    unsafe fn load(line: *const Self) -> __m512;
}

impl Load for bf16 {
    /// The line is loaded into both halves of the register. One shuffle then converts its even weights to f32 in the
    /// low half, and its odd weights in the high half.
    #[inline(always)]
    unsafe fn load(line: *const Self) -> __m512 {
        const PICKS: [u8; 64] = {
            let (mut picks, mut byte) = ([0x80; 64], 0);
            while byte < 64 {
                if byte % 4 >= 2 {
                    picks[byte] = (byte % 16 - if byte < 32 { 2 } else { 0 }) as u8;
                }
                byte += 1;
            }
            picks
        };
        // SAFETY: the caller guarantees that `line` points to 16 readable bf16 values, the 32 bytes of the first load.
        // `PICKS` has the 64 bytes of the second load.
        unsafe {
            let twice = _mm512_broadcast_i64x4(_mm256_loadu_si256(line.cast()));
            _mm512_castsi512_ps(_mm512_shuffle_epi8(twice, _mm512_loadu_si512(PICKS.as_ptr().cast())))
        }
    }
}

impl Load for f16 {
    #[inline(always)]
    unsafe fn load(line: *const Self) -> __m512 {
        // SAFETY: the caller guarantees that `line` points to 16 readable f16 values, the 32 bytes loaded here.
        unsafe { _mm512_cvtph_ps(_mm256_loadu_si256(line.cast())) }
    }
}

impl Load for f32 {
    #[inline(always)]
    unsafe fn load(line: *const Self) -> __m512 {
        // SAFETY: the caller guarantees that `line` points to 16 readable f32 values, the 64 bytes loaded here.
        unsafe { _mm512_loadu_ps(line) }
    }
}

pub fn kernel<W: Load>(x: &[f32], panels: &[Line<W>], next: &[Line<W>], mut target: Target) {
    assert!(is_available());
    let (count, mut first) = (target.rows(), 0);
    let (inputs, tiles) = (x.len() / count, count.div_ceil(TILE_ROWS));
    // The matrix's last group may have fewer than `PANELS` panels. Its last panel is then repeated to fill the group,
    // and the sums of the repeats are not written.
    let last = (panels.len() - LEAD) / inputs - 1;
    let panels = std::array::from_fn(|panel| &panels[LEAD + panel.min(last) * inputs..][..inputs]);
    // Each tile prefetches its share of the next panels, so that the memory reads overlap with every tile's arithmetic.
    let stride = (PANELS * size_of::<Line<W>>()).div_ceil(tiles);
    let mut ahead = next[LEAD..].as_ptr().cast::<i8>();
    for index in 0..tiles {
        let rows = (count - first).div_ceil(tiles - index);
        let tile = [
            tile::<W, 1>,
            tile::<W, 2>,
            tile::<W, 3>,
            tile::<W, 4>,
            tile::<W, 5>,
            tile::<W, 6>,
            tile::<W, 7>,
            tile::<W, 8>,
        ][rows - 1];
        // SAFETY: `is_available` was asserted above. Every panel was cut to `inputs` lines, and the slice of `x` holds
        // `rows` rows of `inputs` values, as `tile` requires.
        unsafe { tile(&x[first * inputs..][..rows * inputs], panels, (ahead, stride), &mut target, first) };
        (first, ahead) = (first + rows, ahead.wrapping_add(inputs * stride));
    }
}

/// # Safety
/// The panels must be of one length, and `x` must hold `ROWS` rows with a value for each of their lines.
#[target_feature(enable = "avx512f,avx512bw")]
unsafe fn tile<W: Load, const ROWS: usize>(
    x: &[f32],
    panels: [&[Line<W>]; PANELS],
    (mut ahead, stride): (*const i8, usize),
    target: &mut Target,
    first: usize,
) {
    let inputs = panels[0].len();
    let mut sums = [[_mm512_setzero_ps(); PANELS]; ROWS];
    for input in 0..inputs {
        _mm_prefetch::<_MM_HINT_T1>(ahead);
        ahead = ahead.wrapping_add(stride);
        let mut weights = [_mm512_setzero_ps(); PANELS];
        for (weights, panel) in weights.iter_mut().zip(panels) {
            _mm_prefetch::<_MM_HINT_T0>(panel.as_ptr().wrapping_add(input + LINES_AHEAD).cast());
            // SAFETY: every panel has `inputs` lines and `input < inputs`, so the pointer is to 16 readable weights.
            *weights = unsafe { W::load(panel.as_ptr().add(input).cast()) };
        }
        for (row, sums) in sums.iter_mut().enumerate() {
            // SAFETY: the caller guarantees that `x` holds `ROWS * inputs` values. The index is below that, because
            // `row < ROWS` and `input < inputs`.
            accumulate(sums, _mm512_set1_ps(unsafe { *x.get_unchecked(row * inputs + input) }), weights);
        }
    }
    for (row, sums) in sums.into_iter().enumerate() {
        // SAFETY: both types are 48 floats, and every bit pattern is a valid float.
        let sums = unsafe { std::mem::transmute::<[__m512; PANELS], [f32; PANELS * PANEL]>(sums) };
        target.write(first + row, &sums);
    }
}

/// Adds `value` × `weights` to `sums`. This is assembly because, given intrinsics, the compiler loads every row's value
/// first and spills registers to make room, which costs a third of the speed. The compiler moves no load across an
/// `asm!` block.
#[inline]
#[target_feature(enable = "avx512f")]
fn accumulate([first, second, third]: &mut [__m512; PANELS], value: __m512, weights: [__m512; PANELS]) {
    // SAFETY: the instructions touch nothing but these registers.
    unsafe {
        asm!(
            "vfmadd231ps {0}, {value}, {3}",
            "vfmadd231ps {1}, {value}, {4}",
            "vfmadd231ps {2}, {value}, {5}",
            inout(zmm_reg) *first,
            inout(zmm_reg) *second,
            inout(zmm_reg) *third,
            in(zmm_reg) weights[0],
            in(zmm_reg) weights[1],
            in(zmm_reg) weights[2],
            value = in(zmm_reg) value,
            options(nostack, preserves_flags),
        );
    }
}
