//! The engine's own kernels: the CPU's row-wise operations in `pointwise` and `gradients`, and those for NVIDIA GPUs in
//! `cuda`. The CPU's matrix products and attention are in the `cpu_kernels` crate.

pub mod cuda;
pub mod gradients;
pub mod pointwise;
