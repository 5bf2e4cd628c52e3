//! The formats of quantised weights, and how each decodes to f32. A row of weights is stored as a series of blocks,
//! each with its own scale.
//!
//! Decoding is written for `N` rows at once. Each byte of a block is then an array with one entry for each row, which
//! lets the compiler vectorise across the rows.

use std::array::from_fn;

/// All but `Fp8` are laid out as in a GGUF file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    Q4_0,
    Q4_1,
    Q5_0,
    Q5_1,
    Q8_0,
    Q4K,
    Q5K,
    Q6K,
    Mxfp4,
    /// An f32 scale, followed by 128 weights in E4M3.
    Fp8,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Q4_0 => "Q4_0",
            Self::Q4_1 => "Q4_1",
            Self::Q5_0 => "Q5_0",
            Self::Q5_1 => "Q5_1",
            Self::Q8_0 => "Q8_0",
            Self::Q4K => "Q4_K",
            Self::Q5K => "Q5_K",
            Self::Q6K => "Q6_K",
            Self::Mxfp4 => "MXFP4",
            Self::Fp8 => "FP8",
        }
    }

    /// The number of weights in a block.
    pub const fn block_weights(self) -> usize {
        match self {
            Self::Q4_0 | Self::Q4_1 | Self::Q5_0 | Self::Q5_1 | Self::Q8_0 | Self::Mxfp4 => 32,
            Self::Fp8 => 128,
            Self::Q4K | Self::Q5K | Self::Q6K => 256,
        }
    }

    pub const fn block_bytes(self) -> usize {
        match self {
            Self::Q4_0 => 18,
            Self::Q4_1 => 20,
            Self::Q5_0 => 22,
            Self::Q5_1 => 24,
            Self::Q8_0 => 34,
            Self::Q4K => 144,
            Self::Q5K => 176,
            Self::Q6K => 210,
            Self::Mxfp4 => 17,
            Self::Fp8 => 132,
        }
    }

    /// The size of a row with this many weights. Its last block may be partly unused.
    pub fn row_bytes(self, weights: usize) -> usize {
        weights.div_ceil(self.block_weights()) * self.block_bytes()
    }

    /// Decodes whole blocks. `weights` must have room for all their weights.
    #[inline(always)]
    pub fn decode<const N: usize>(self, blocks: &[[u8; N]], weights: &mut [[f32; N]]) {
        let pairs = blocks.chunks_exact(self.block_bytes()).zip(weights.chunks_exact_mut(self.block_weights()));
        for (block, weights) in pairs {
            match self {
                Self::Q4_0 => q4_or_q5(block, None, None, &block[2..], weights),
                Self::Q4_1 => q4_or_q5(block, Some(half_at(block, 2)), None, &block[4..], weights),
                Self::Q5_0 => q4_or_q5(block, None, Some(&block[2..6]), &block[6..], weights),
                Self::Q5_1 => q4_or_q5(block, Some(half_at(block, 2)), Some(&block[4..8]), &block[8..], weights),
                Self::Q8_0 => q8_0(block, weights),
                Self::Q4K => q4_k(block, None, &block[16..], weights),
                Self::Q5K => q4_k(block, Some(&block[16..48]), &block[48..], weights),
                Self::Q6K => q6_k(block, weights),
                Self::Mxfp4 => mxfp4(block, weights),
                Self::Fp8 => fp8(block, weights),
            }
        }
    }
}

/// Sets each row's weight to `weight(row)`.
#[inline(always)]
fn fill<const N: usize>(weights: &mut [f32; N], weight: impl Fn(usize) -> f32) {
    for (row, to) in weights.iter_mut().enumerate() {
        *to = weight(row);
    }
}

/// An f16 scale, and 32 signed bytes.
#[inline(always)]
fn q8_0<const N: usize>(block: &[[u8; N]], weights: &mut [[f32; N]]) {
    let scale = half_at(block, 0);
    for (weights, &bytes) in weights.iter_mut().zip(&block[2..]) {
        fill(weights, |row| scale[row] * f32::from(bytes[row] as i8));
    }
}

/// Q4_0, Q4_1, Q5_0 or Q5_1. A block begins with an f16 scale. The low halves of its 16 bytes of `low_bits` are the
/// first 16 weights, and the high halves are the others. Without an `offset`, the middle of the range stands for 0.
#[inline(always)]
fn q4_or_q5<const N: usize>(
    block: &[[u8; N]],
    offset: Option<[f32; N]>,
    fifth_bits: Option<&[[u8; N]]>,
    low_bits: &[[u8; N]],
    weights: &mut [[f32; N]],
) {
    let (scale, middle) = (half_at(block, 0), if fifth_bits.is_some() { 16 } else { 8 });
    for (index, weights) in weights.iter_mut().enumerate() {
        let (low, fifth) = (low_bits[index % 16], fifth_bits.map_or([0; N], |fifth_bits| fifth_bits[index / 8]));
        let whole = |row: usize| bits(low[row], index / 16 * 4, 4) + 16 * bits(fifth[row], index % 8, 1);
        match offset {
            Some(offset) => fill(weights, |row| scale[row] * whole(row) as f32 + offset[row]),
            None => fill(weights, |row| scale[row] * (whole(row) - middle) as f32),
        }
    }
}

/// Q4_K, or Q5_K if there are `fifth_bits`. A block has eight groups of 32 weights, and each group has a 6-bit scale
/// and a 6-bit offset, which two f16 factors multiply. Two consecutive groups share 32 bytes of `low_bits`.
#[inline(always)]
fn q4_k<const N: usize>(
    block: &[[u8; N]],
    fifth_bits: Option<&[[u8; N]]>,
    low_bits: &[[u8; N]],
    weights: &mut [[f32; N]],
) {
    let (factors, packed) = ([half_at(block, 0), half_at(block, 2)], &block[4..16]);
    for (group, weights) in weights.chunks_exact_mut(32).enumerate() {
        // Bytes 0 to 3 hold the first four scales, and bytes 4 to 7 the first four offsets. The other groups have their
        // two high bits at the top of those bytes, and their four low bits in bytes 8 to 11.
        let mut both = [[0.0; N]; 2];
        for (which, (values, factor)) in both.iter_mut().zip(factors).enumerate() {
            let (first, last) = (packed[4 * which + group % 4], packed[8 + group % 4]);
            if group < 4 {
                fill(values, |row| factor[row] * bits(first[row], 0, 6) as f32);
            } else {
                fill(values, |row| factor[row] * (bits(last[row], 4 * which, 4) + 16 * bits(first[row], 6, 2)) as f32);
            }
        }
        let ([scale, offset], shift) = (both, group % 2 * 4);
        for (index, (weights, &low)) in weights.iter_mut().zip(&low_bits[group / 2 * 32..]).enumerate() {
            match fifth_bits.map(|fifth_bits| fifth_bits[index]) {
                None => fill(weights, |row| scale[row] * bits(low[row], shift, 4) as f32 - offset[row]),
                Some(fifth) => fill(weights, |row| {
                    scale[row] * (bits(low[row], shift, 4) + 16 * bits(fifth[row], group, 1)) as f32 - offset[row]
                }),
            }
        }
    }
}

/// 128 bytes with each weight's four low bits, 64 with its two high bits, a signed scale for each 16 weights, and an
/// f16 factor.
#[inline(always)]
fn q6_k<const N: usize>(block: &[[u8; N]], weights: &mut [[f32; N]]) {
    let factor = half_at(block, 208);
    for (group, (weights, scales)) in weights.chunks_exact_mut(16).zip(&block[192..208]).enumerate() {
        let mut scale = [0.0; N];
        fill(&mut scale, |row| factor[row] * f32::from(scales[row] as i8));
        let (half, first) = (group / 8, group % 8 * 16);
        let (lows, highs) = (&block[64 * half + first % 64..], &block[128 + 32 * half + first % 32..]);
        let (low_shift, high_shift) = (first / 64 * 4, first / 32 * 2);
        for ((weights, &low), &high) in weights.iter_mut().zip(lows).zip(highs) {
            fill(weights, |row| {
                scale[row] * (bits(low[row], low_shift, 4) + 16 * bits(high[row], high_shift, 2) - 32) as f32
            });
        }
    }
}

/// A power of two as the scale, and 16 bytes of E2M1 values in the order of Q4_0.
#[inline(always)]
fn mxfp4<const N: usize>(block: &[[u8; N]], weights: &mut [[f32; N]]) {
    let mut scale = [0.0; N];
    // The byte 0 stands for 2^-127, which is subnormal in f32.
    fill(&mut scale, |row| f32::from_bits((u32::from(block[0][row]) << 23).max(1 << 22)));
    for (index, weights) in weights.iter_mut().enumerate() {
        let (bytes, shift) = (block[1 + index % 16], index / 16 * 4);
        fill(weights, |row| scale[row] * small_float::<2, 1>(bits(bytes[row], shift, 4)));
    }
}

#[inline(always)]
fn fp8<const N: usize>(block: &[[u8; N]], weights: &mut [[f32; N]]) {
    let mut scale = [0.0; N];
    fill(&mut scale, |row| f32::from_le_bytes(from_fn(|byte| block[byte][row])));
    for (weights, &bytes) in weights.iter_mut().zip(&block[4..]) {
        fill(weights, |row| {
            let value = i32::from(bytes[row]);
            if value & 0x7f == 0x7f { f32::NAN } else { scale[row] * small_float::<4, 3>(value) }
        });
    }
}

/// `count` bits of a byte, from bit `first` upwards.
#[inline(always)]
fn bits(byte: u8, first: usize, count: usize) -> i32 {
    i32::from(byte) >> first & ((1 << count) - 1)
}

/// The f16 that begins at a block's byte `at`. An infinite one gives NaN.
#[inline(always)]
fn half_at<const N: usize>(block: &[[u8; N]], at: usize) -> [f32; N] {
    let (mut values, low, high) = ([0.0; N], block[at], block[at + 1]);
    fill(&mut values, |row| {
        let value = i32::from(high[row]) << 8 | i32::from(low[row]);
        if value & 0x7c00 == 0x7c00 { f32::NAN } else { small_float::<5, 10>(value) }
    });
    values
}

/// The value of a finite float that has a sign bit, and this many bits of exponent and of mantissa.
#[inline(always)]
fn small_float<const EXPONENT: i32, const MANTISSA: i32>(value: i32) -> f32 {
    let (bias, magnitude) = ((1 << (EXPONENT - 1)) - 1, value & ((1 << (EXPONENT + MANTISSA)) - 1));
    let normal = ((magnitude << (23 - MANTISSA)) + ((127 - bias) << 23)) as u32;
    let subnormal = magnitude as f32 * f32::from_bits(((128 - bias - MANTISSA) << 23) as u32);
    let sign = (value as u32) >> (EXPONENT + MANTISSA) << 31;
    f32::from_bits(sign | if magnitude >> MANTISSA == 0 { subnormal.to_bits() } else { normal })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_floats_have_the_values_of_their_standards() {
        for value in (0..=u16::MAX).map(half::f16::from_bits).filter(|value| value.is_finite()) {
            assert_eq!(half_at(&value.to_le_bytes().map(|byte| [byte]), 0), [value.to_f32()]);
        }
        // The values of E2M1 and the extremes of E4M3, from the Open Compute Project's Microscaling specification.
        assert_eq!([0, 1, 2, 3, 4, 5, 6, 7, 15].map(small_float::<2, 1>), [0., 0.5, 1., 1.5, 2., 3., 4., 6., -6.]);
        assert_eq!([0x01, 0x08, 0x7e, 0xfe].map(small_float::<4, 3>), [1.0 / 512.0, 1.0 / 64.0, 448.0, -448.0]);
    }
}
