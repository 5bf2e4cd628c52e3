//! The matmul kernel for Arm's NEON. Its plain twin is `super::plain_kernel`.
//!
//! A panel is the weights of 16 outputs, stored as one `Line` of 16 weights for each input. A tile of six input rows by
//! one panel takes 24 of the 32 registers for its sums. Each output is summed in the same order as in the AVX2 kernel.

use super::Target;
use crate::packed::{LEAD, Line, PANEL, Weight};
use half::{bf16, f16};
use std::arch::aarch64::*;

const TILE_ROWS: usize = 6;

pub trait Load: Weight {
    /// Converts a line to four vectors of f32, in the order of its outputs.
    fn load(line: &Line<Self>) -> [float32x4_t; 4];
}

impl Load for bf16 {
    /// Each 32-bit lane holds one of outputs 0 to 7 in its low half, and one of outputs 8 to 15 in its high half.
    #[inline(always)]
    fn load(line: &Line<Self>) -> [float32x4_t; 4] {
        let [first, second]: [uint32x4_t; 2] = bytemuck::cast(*line);
        // SAFETY: these need only NEON, and `Instructions::fastest` chooses this kernel only in a build that has it.
        bytemuck::cast(unsafe {
            let mask = vdupq_n_u32(0xffff_0000);
            [vshlq_n_u32::<16>(first), vshlq_n_u32::<16>(second), vandq_u32(first, mask), vandq_u32(second, mask)]
        })
    }
}

impl Load for f16 {
    #[inline(always)]
    fn load(line: &Line<Self>) -> [float32x4_t; 4] {
        let quarters: [uint16x4_t; 4] = bytemuck::cast(*line);
        // SAFETY: these need only NEON, as above.
        quarters.map(|quarter| unsafe { vcvt_f32_f16(vreinterpret_f16_u16(quarter)) })
    }
}

impl Load for f32 {
    #[inline(always)]
    fn load(line: &Line<Self>) -> [float32x4_t; 4] {
        bytemuck::cast(*line)
    }
}

/// The panel is read in order, so prefetching is left to the processor.
pub fn kernel<W: Load>(x: &[f32], panel: &[Line<W>], _next: &[Line<W>], mut target: Target) {
    let lines = &panel[LEAD..];
    let (count, mut first) = (x.len() / lines.len(), 0);
    let tiles = count.div_ceil(TILE_ROWS);
    for index in 0..tiles {
        // Rows are spread evenly over the tiles, so 16 rows become 6 + 5 + 5.
        let rows = (count - first).div_ceil(tiles - index);
        let tile = [tile::<W, 1>, tile::<W, 2>, tile::<W, 3>, tile::<W, 4>, tile::<W, 5>, tile::<W, 6>][rows - 1];
        tile(&x[first * lines.len()..], lines, &mut target, first);
        first += rows;
    }
}

fn tile<W: Load, const ROWS: usize>(x: &[f32], lines: &[Line<W>], target: &mut Target, first: usize) {
    assert!(x.len() >= ROWS * lines.len());
    let mut sums: [[float32x4_t; 4]; ROWS] = [bytemuck::Zeroable::zeroed(); ROWS];
    for (input, line) in lines.iter().enumerate() {
        let weights = W::load(line);
        for (row, sums) in sums.iter_mut().enumerate() {
            for (sum, weights) in sums.iter_mut().zip(weights) {
                // SAFETY: the build has NEON. The index is below the asserted length, because `row < ROWS` and
                // `input < lines.len()`.
                *sum = unsafe { vfmaq_n_f32(*sum, weights, *x.get_unchecked(row * lines.len() + input)) };
            }
        }
    }
    for (row, sums) in sums.into_iter().enumerate() {
        target.write(first + row, &bytemuck::cast::<_, [f32; PANEL]>(sums));
    }
}
