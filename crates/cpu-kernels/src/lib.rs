//! The two operations that take nearly all of a model's time on a CPU: products with a [`PackedMatrix`] of weights, and
//! attention over a [`KvCache`]. This crate has few dependencies, so that its tests build quickly for Arm too.
//!
//! Each fast kernel has a plain twin: portable code that runs where the processor has neither AVX2 nor NEON, and that
//! the tests compare the fast kernel with. In all of them, a row's order of summation depends on that row alone, so
//! batching never changes a bit of a result.
#![allow(unsafe_code)]

mod attention;
pub mod lanes;
mod matmul;
mod memory;
mod packed;
mod parallel;
mod quantised;

pub use attention::{AttentionPlan, CacheType, Heads, KvCache, Scores, Slot, visible};
pub use matmul::matmul_groups;
pub use memory::{Rows, pages};
pub use packed::{PackedMatrix, Panels, Storage};
pub use quantised::Format;

/// The name of the code that this processor runs. AVX-512 gives the same bits as AVX2, so it has no name of its own.
pub fn backend() -> &'static str {
    match has_avx2() {
        true => "cpu-avx2",
        false if cfg!(target_arch = "aarch64") => "cpu-neon",
        false => "cpu-plain",
    }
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

    /// Seeded values in [-1, 1), from a linear congruential generator.
    pub fn random(count: usize, seed: u64) -> Vec<f32> {
        let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(2 * seed + 1));
        let states = std::iter::successors(Some(seed + count as u64), next).skip(3);
        states.take(count).map(|state| (state >> 40) as f32 / (1 << 23) as f32 - 1.0).collect()
    }

    #[track_caller]
    pub fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32) {
        assert_eq!(actual.len(), expected.len());
        for (actual, expected) in actual.iter().zip(expected) {
            assert!((actual - expected).abs() <= tolerance, "{actual} is not {expected}");
        }
    }
}
