//! The source of the CUDA kernels, and safe wrappers for the driver, NVRTC and cuBLAS, which are all loaded at run
//! time. `compile` lists the source files, and `module` launches the kernels.
//!
//! GPU memory is reached only through device addresses, so a kernel that is given a wrong address can fail or corrupt a
//! result, but cannot touch this process's memory. `crate::backends::cuda` computes the addresses, and checks the
//! kernels' results when a model is loaded.
#![allow(unsafe_code)]

mod blas;
mod compile;
mod gpu;
mod module;
mod stream;

pub use blas::{Blas, Operand, Shape};
pub use compile::{KernelVariant, padded_width};
pub use gpu::Gpu;
pub use module::{Argument, Grid, Module};
pub use stream::{Address, Buffer, Stream, Traffic};
