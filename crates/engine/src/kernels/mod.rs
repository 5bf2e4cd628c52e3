//! The compute kernels, and the only `unsafe` code in the project. The CPU's are `matmul`, `attention`, `pointwise` and
//! `gradients`; those for NVIDIA GPUs are in `cuda`.
//!
//! Each fast CPU kernel has a plain twin: portable code that runs where the processor lacks AVX2, and that the tests
//! compare the fast kernel with. In all of them, a row's order of summation depends on that row alone, so batching
//! never changes a bit of a result.
#![allow(unsafe_code)]

mod attention;
pub mod cuda;
pub mod gradients;
mod lanes;
mod matmul;
mod memory;
mod packed;
mod parallel;
pub mod pointwise;

pub use attention::Attention;
pub use memory::{Rows, pages};
pub use packed::PackedMatrix;

/// The name of the CPU code that this processor runs. AVX-512 gives the same bits as AVX2, so it has no name of its
/// own.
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
    use std::io::Write;

    /// Returns `is_available`. If it is false, reports that the test skips `kernel`.
    pub fn can_test(kernel: &str, is_available: bool) -> bool {
        if !is_available {
            // The test harness would hide `eprintln!`.
            let message = format!("skipped: this processor cannot run the {kernel} kernel\n");
            std::io::stderr().write_all(message.as_bytes()).unwrap();
        }
        is_available
    }

    pub fn rows_of(values: &[f32], width: usize) -> Rows {
        let mut rows = Rows::for_overwrite(values.len() / width, width);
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
        let mut rng = domain::seed::SeededRng::new(&(count, seed));
        (0..count).map(|_| 2.0 * rng.unit() as f32 - 1.0).collect()
    }

    #[track_caller]
    pub fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32) {
        assert_eq!(actual.len(), expected.len());
        for (actual, expected) in actual.iter().zip(expected) {
            assert!((actual - expected).abs() <= tolerance, "{actual} is not {expected}");
        }
    }
}
