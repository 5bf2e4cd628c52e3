//! The CPU kernels, and the only `unsafe` code in the project.
//!
//! Each has a plain twin, which runs where the processor lacks AVX2 and which the tests compare it with. In all of
//! them a row's order of summation depends on that row alone, so batching never changes a bit of a result.
#![allow(unsafe_code)]

mod attention;
#[cfg(target_arch = "x86_64")]
mod attention_avx2;
mod lanes;
mod packed;
mod pointwise;
#[cfg(target_arch = "x86_64")]
mod product_avx2;

pub use attention::Attention;
pub use packed::Packed;
pub use pointwise::{Add, RmsNorm, Softmax, SwiGlu};

use candle_core::{CpuStorage, Layout, Result, Storage, Tensor, WithDType, bail};

/// The code path that this processor takes.
pub fn backend() -> &'static str {
    if has_avx2() { "cpu-avx2" } else { "cpu-plain" }
}

fn has_avx2() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Lends a contiguous tensor's values, without a copy.
pub fn with_values<T: WithDType, R>(tensor: &Tensor, read: impl FnOnce(&[T]) -> R) -> Result<R> {
    let (storage, layout) = tensor.storage_and_layout();
    let Storage::Cpu(storage) = &*storage else { bail!("a CPU kernel was given a tensor on another device") };
    Ok(read(values(storage, layout)?))
}

fn values<'a, T: WithDType>(storage: &'a CpuStorage, layout: &Layout) -> Result<&'a [T]> {
    let Some((start, end)) = layout.contiguous_offsets() else { bail!("a kernel needs a contiguous tensor") };
    Ok(&storage.as_slice()?[start..end])
}

#[cfg(test)]
mod testing {
    /// Seeded values in [-1, 1).
    pub fn random(count: usize, seed: usize) -> Vec<f32> {
        let mut stream = domain::seed::Stream::new(&(count, seed));
        (0..count).map(|_| 2.0 * stream.unit() as f32 - 1.0).collect()
    }

    #[track_caller]
    pub fn assert_close(found: &[f32], expected: &[f32], tolerance: f32) {
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(expected) {
            assert!((found - expected).abs() <= tolerance, "{found} is not {expected}");
        }
    }
}
