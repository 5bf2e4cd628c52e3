//! Weights of any shape for a benchmark. Real hardware is faster on zeros or on repeated values, so they are random.

use crate::weights::{Source, Tensors};
use candle_core::{DType, Device, Tensor};
use domain::{Result, seed::SeededRng};
use std::ops::Range;

/// Every matrix is made of stretches of this many values.
const POOL: usize = 1 << 23;

pub struct RandomWeights(Tensor);

pub struct RandomMatrix {
    pool: Tensor,
    name: String,
    dims: (usize, usize),
}

impl RandomWeights {
    /// Their standard deviation is 0.02, as in a model that is about to be trained.
    pub fn new(dtype: DType) -> candle_core::Result<Self> {
        let mut stream = SeededRng::new(&"weights");
        let values = (0..POOL).map(|_| (0.07 * (stream.unit() - 0.5)) as f32);
        Ok(Self(Tensor::from_iter(values, &Device::Cpu)?.to_dtype(dtype)?))
    }
}

impl Tensors for RandomWeights {
    type Matrix = RandomMatrix;

    fn stacked(&mut self, parts: &[(String, usize)], inputs: usize) -> Result<RandomMatrix> {
        let outputs = parts.iter().map(|(_, outputs)| outputs).sum();
        Ok(RandomMatrix { pool: self.0.clone(), name: parts[0].0.clone(), dims: (outputs, inputs) })
    }

    /// The last norm is larger, so that a few tokens hold most of the probability, as in a trained model.
    fn vector(&mut self, name: &str, length: usize) -> Result<Vec<f32>> {
        Ok(vec![if name == "model.norm.weight" { 3.0 } else { 1.0 }; length])
    }

    fn finish(self) -> Result<()> {
        Ok(())
    }
}

impl Source for RandomMatrix {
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
