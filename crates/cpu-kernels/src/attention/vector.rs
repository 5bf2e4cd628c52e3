//! A vector of eight floats, in AVX2 or in NEON, so that the attention kernel is written once. Both do the same
//! arithmetic in the same order.
//!
//! Every function here needs the processor's feature, which `super::kernel::is_available` checks.

#[cfg(target_arch = "x86_64")]
pub use avx2::*;
#[cfg(target_arch = "aarch64")]
pub use neon::*;

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    pub type Vector = __m256;

    #[inline]
    #[target_feature(enable = "avx2,fma")]
    pub fn splat(value: f32) -> Vector {
        _mm256_set1_ps(value)
    }

    #[inline]
    #[target_feature(enable = "avx2,fma")]
    pub fn widen(values: [i16; 8]) -> Vector {
        _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(bytemuck::cast(values)))
    }

    #[inline]
    #[target_feature(enable = "avx2,fma")]
    pub fn multiply(a: Vector, b: Vector) -> Vector {
        _mm256_mul_ps(a, b)
    }

    /// Returns a × b + sum, rounded once.
    #[inline]
    #[target_feature(enable = "avx2,fma")]
    pub fn multiply_add(a: Vector, b: Vector, sum: Vector) -> Vector {
        _mm256_fmadd_ps(a, b, sum)
    }

    /// The sum of each vector's lanes, added in pairs.
    #[inline]
    #[target_feature(enable = "avx2,fma")]
    pub fn totals([a, b, c, d, e, f, g, h]: [Vector; 8]) -> [f32; 8] {
        let first = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
        let second = _mm256_hadd_ps(_mm256_hadd_ps(e, f), _mm256_hadd_ps(g, h));
        let halves = [_mm256_permute2f128_ps::<0x20>(first, second), _mm256_permute2f128_ps::<0x31>(first, second)];
        bytemuck::cast(_mm256_add_ps(halves[0], halves[1]))
    }

    #[inline]
    #[target_feature(enable = "avx2,fma")]
    pub fn prefetch(address: *const u8) {
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
}

#[cfg(target_arch = "aarch64")]
mod neon {
    use std::arch::{aarch64::*, asm};

    pub type Vector = [float32x4_t; 2];

    #[inline]
    #[target_feature(enable = "neon")]
    pub fn splat(value: f32) -> Vector {
        [vdupq_n_f32(value); 2]
    }

    #[inline]
    #[target_feature(enable = "neon")]
    pub fn widen(values: [i16; 8]) -> Vector {
        let values: int16x8_t = bytemuck::cast(values);
        [vcvtq_f32_s32(vmovl_s16(vget_low_s16(values))), vcvtq_f32_s32(vmovl_high_s16(values))]
    }

    #[inline]
    #[target_feature(enable = "neon")]
    pub fn multiply(a: Vector, b: Vector) -> Vector {
        [vmulq_f32(a[0], b[0]), vmulq_f32(a[1], b[1])]
    }

    /// Returns a × b + sum, rounded once.
    #[inline]
    #[target_feature(enable = "neon")]
    pub fn multiply_add(a: Vector, b: Vector, sum: Vector) -> Vector {
        [vfmaq_f32(sum[0], a[0], b[0]), vfmaq_f32(sum[1], a[1], b[1])]
    }

    /// The sum of each vector's lanes, added in pairs.
    #[inline]
    #[target_feature(enable = "neon")]
    pub fn totals(vectors: [Vector; 8]) -> [f32; 8] {
        let [a, b, c, d, e, f, g, h] = vectors.map(|[low, high]| vpaddq_f32(low, high));
        bytemuck::cast([vpaddq_f32(vpaddq_f32(a, b), vpaddq_f32(c, d)), vpaddq_f32(vpaddq_f32(e, f), vpaddq_f32(g, h))])
    }

    #[inline]
    #[target_feature(enable = "neon")]
    pub fn prefetch(address: *const u8) {
        // SAFETY: a prefetch changes no memory or register, and never faults, whatever its address.
        unsafe { asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, preserves_flags, readonly)) }
    }
}
