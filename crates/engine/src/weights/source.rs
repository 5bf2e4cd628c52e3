//! The traits through which a model reads its weights, wherever they come from.

use candle_core::{DType, Tensor};
use cpu_kernels::Storage;
use domain::Result;
use std::ops::Range;

/// An [output, input] matrix that can be read in pieces.
pub trait MatrixSource: Sync {
    fn dtype(&self) -> DType;
    fn dims(&self) -> (usize, usize);
    /// Reads some rows into a tensor on the CPU.
    fn rows(&self, rows: Range<usize>) -> candle_core::Result<Tensor>;
    /// If any of the matrix is quantised, returns its parts from the top, for a backend that keeps them as they are.
    fn undecoded(&self) -> Vec<Undecoded<'_>> {
        Vec::new()
    }
}

/// Some consecutive rows of a matrix, as a checkpoint stores them.
pub struct Undecoded<'a> {
    pub storage: Storage,
    pub dims: (usize, usize),
    pub read: ReadRows<'a>,
}

/// Returns the bytes of some rows.
type ReadRows<'a> = Box<dyn Fn(Range<usize>) -> candle_core::Result<Vec<u8>> + Sync + 'a>;

/// A model's tensors by name. The decoder takes each of them once.
pub trait WeightSource {
    type Matrix: MatrixSource;

    /// Takes some matrices and stacks them one below another. Each of `parts` is a tensor's name and its number of
    /// outputs.
    fn stacked(&mut self, parts: &[(String, usize)], inputs: usize) -> Result<Self::Matrix>;
    fn vector(&mut self, name: &str, length: usize) -> Result<Vec<f32>>;
    /// Called when the decoder has taken every tensor that it needs.
    fn finish(self) -> Result<()>;
}

impl MatrixSource for Tensor {
    fn dtype(&self) -> DType {
        self.dtype()
    }

    fn dims(&self) -> (usize, usize) {
        (self.dims()[0], self.dims()[1])
    }

    fn rows(&self, rows: Range<usize>) -> candle_core::Result<Tensor> {
        self.narrow(0, rows.start, rows.len())?.contiguous()
    }
}
