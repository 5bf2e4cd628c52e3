//! The CUDA kernels' source, and safe wrappers of the driver, NVRTC and cuBLAS, which are all found at run time.
//!
//! The GPU's memory is reached only by device addresses, so a kernel that is given a wrong one can spoil a result or
//! fail, but cannot touch this process's memory. `crate::cuda` computes the addresses, and checks the results at load.

mod blas;
mod compile;
mod gpu;
mod module;
mod stream;

pub use blas::{Blas, Operand, Shape};
pub use compile::{Variant, padded_width};
pub use gpu::Gpu;
pub use module::{Argument, Grid, Module};
pub use stream::{Address, Buffer, Stream, Traffic};
