//! The kernels, and the only `unsafe` code in the project. Those for NVIDIA's GPUs are in `cuda`.
//!
//! Each CPU kernel has a plain twin, which runs where the processor lacks AVX2 and which the tests compare it with. In
//! all of them a row's order of summation depends on that row alone, so batching never changes a bit of a result.
#![allow(unsafe_code)]

mod attention;
#[cfg(target_arch = "x86_64")]
mod attention_avx2;
pub mod cuda;
pub mod gradients;
mod lanes;
mod memory;
mod packed;
pub mod pointwise;
mod product;
#[cfg(target_arch = "x86_64")]
mod product_avx2;
#[cfg(target_arch = "x86_64")]
mod product_avx512;
mod share;

pub use attention::Attention;
pub use memory::{Rows, pages};
pub use packed::Packed;

/// The code path that this processor takes. AVX-512 gives the same bits as AVX2, so it has no name of its own.
pub fn backend() -> &'static str {
    if has_avx2() { "cpu-avx2" } else { "cpu-plain" }
}

fn has_avx2() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

#[cfg(test)]
mod testing {
    use super::Rows;
    use candle_core::{Device, Tensor};

    pub fn rows_of(values: &[f32], width: usize) -> Rows {
        let mut rows = Rows::to_be_written(values.len() / width, width);
        rows.copy_from_slice(values);
        rows
    }

    pub fn tensor_of(values: &[f32], width: usize) -> Tensor {
        Tensor::from_slice(values, (values.len() / width, width), &Device::Cpu).unwrap()
    }

    pub fn flat(tensor: Tensor) -> Vec<f32> {
        tensor.flatten_all().unwrap().to_vec1().unwrap()
    }

    /// Seeded values in [-1, 1).
    pub fn random(count: usize, seed: usize) -> Vec<f32> {
        let mut stream = domain::seed::SeededRng::new(&(count, seed));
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
