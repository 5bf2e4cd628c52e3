//! Random weights of any shape, for benchmarks. Zeros or repeated values would not do, because real hardware runs
//! faster on them.

use super::source::{MatrixSource, WeightSource};
use candle_core::{DType, Device, Tensor};
use domain::{Result, seed::SeededRng};
use std::ops::Range;

/// Every matrix is cut from one pool of this many random values.
const POOL: usize = 1 << 23;

pub struct RandomWeights(Tensor);

pub struct RandomMatrix {
    pool: Tensor,
    name: String,
    dims: (usize, usize),
}

impl RandomWeights {
    /// The values have a standard deviation of 0.02, as in a newly initialised model.
    pub fn new(dtype: DType) -> candle_core::Result<Self> {
        let mut rng = SeededRng::new(&"weights");
        let values = (0..POOL).map(|_| (0.07 * (rng.unit() - 0.5)) as f32);
        Ok(Self(Tensor::from_iter(values, &Device::Cpu)?.to_dtype(dtype)?))
    }
}

impl WeightSource for RandomWeights {
    type Matrix = RandomMatrix;

    fn stacked(&mut self, parts: &[(String, usize)], inputs: usize) -> Result<RandomMatrix> {
        let outputs = parts.iter().map(|(_, outputs)| outputs).sum();
        Ok(RandomMatrix { pool: self.0.clone(), name: parts[0].0.clone(), dims: (outputs, inputs) })
    }

    /// Every vector is all ones, except that the final norm's weight is all threes. That spreads the logits, so that a
    /// few tokens hold most of the probability, as in a trained model.
    fn vector(&mut self, name: &str, length: usize) -> Result<Vec<f32>> {
        Ok(vec![if name == "model.norm.weight" { 3.0 } else { 1.0 }; length])
    }

    fn finish(self) -> Result<()> {
        Ok(())
    }
}

impl MatrixSource for RandomMatrix {
    fn dtype(&self) -> DType {
        self.pool.dtype()
    }

    fn dims(&self) -> (usize, usize) {
        self.dims
    }

    fn rows(&self, rows: Range<usize>) -> candle_core::Result<Tensor> {
        let count = rows.len() * self.dims.1;
        let start = SeededRng::new(&(&self.name, rows.start)).below(POOL.saturating_sub(count) + 1);
        self.pool.narrow(0, start, count)?.reshape((rows.len(), self.dims.1))
    }
}
