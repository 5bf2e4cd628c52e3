//! Random weights of any shape, for benchmarks. Zeros or repeated values would not do, because real hardware runs
//! faster on them.

use super::source::{MatrixSource, Undecoded, WeightSource};
use crate::config::{Config, Quantisation};
use candle_core::{DType, Device, Tensor};
use cpu_kernels::{Format, Storage};
use domain::{Result, seed::SeededRng};
use std::ops::Range;

/// Every matrix is cut from one pool of this many random values.
const POOL: usize = 1 << 23;

pub struct RandomWeights {
    pool: Tensor,
    has_mxfp4_experts: bool,
}

pub struct RandomMatrix {
    /// `None` if the matrix is in MXFP4.
    pool: Option<Tensor>,
    name: String,
    dims: (usize, usize),
}

impl RandomWeights {
    /// The values have a standard deviation of 0.02, as in a newly initialised model. The experts are in MXFP4 if the
    /// configuration says so.
    pub fn new(config: &Config, dtype: DType) -> candle_core::Result<Self> {
        let mut rng = SeededRng::new(&"weights");
        let values = (0..POOL).map(|_| (0.07 * (rng.unit() - 0.5)) as f32);
        let pool = Tensor::from_iter(values, &Device::Cpu)?.to_dtype(dtype)?;
        Ok(Self { pool, has_mxfp4_experts: config.quantisation == Some(Quantisation::Mxfp4) })
    }
}

impl RandomMatrix {
    /// The number of inputs must be a multiple of 32. `name` seeds the values.
    pub fn mxfp4(name: String, dims: (usize, usize)) -> Self {
        Self { pool: None, name, dims }
    }

    /// Some rows in MXFP4. They repeat a prime number of random blocks, whose scales are from 2^-8 to 2^-6.
    fn blocks(&self, rows: Range<usize>) -> Vec<u8> {
        let (mut rng, per_row) = (SeededRng::new(&self.name), self.dims.1 / 32);
        let mut byte = |at: usize| if at == 0 { 119 + rng.below(3) as u8 } else { rng.below(256) as u8 };
        let pool: [[u8; 17]; 1009] = std::array::from_fn(|_| std::array::from_fn(&mut byte));
        let blocks = rows.start * per_row..rows.end * per_row;
        Vec::from_iter(blocks.map(|block| pool[block % pool.len()])).into_flattened()
    }
}

impl WeightSource for RandomWeights {
    type Matrix = RandomMatrix;

    fn stacked(&mut self, parts: &[(String, usize)], inputs: usize) -> Result<RandomMatrix> {
        let (name, outputs) = (parts[0].0.clone(), parts.iter().map(|(_, outputs)| outputs).sum());
        let is_mxfp4 = self.has_mxfp4_experts && name.contains(".experts.");
        Ok(RandomMatrix { pool: (!is_mxfp4).then(|| self.pool.clone()), name, dims: (outputs, inputs) })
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
        self.pool.as_ref().map_or(DType::F32, Tensor::dtype)
    }

    fn dims(&self) -> (usize, usize) {
        self.dims
    }

    fn rows(&self, rows: Range<usize>) -> candle_core::Result<Tensor> {
        let Some(pool) = &self.pool else { candle_core::bail!("a random matrix in MXFP4 cannot be widened") };
        let count = rows.len() * self.dims.1;
        let start = SeededRng::new(&(&self.name, rows.start)).below(POOL.saturating_sub(count) + 1);
        pool.narrow(0, start, count)?.reshape((rows.len(), self.dims.1))
    }

    fn undecoded(&self) -> Vec<Undecoded<'_>> {
        let (storage, read) = (Storage::Blocks(Format::Mxfp4), Box::new(|rows| Ok(self.blocks(rows))));
        Vec::from_iter(self.pool.is_none().then_some(Undecoded { storage, dims: self.dims, read }))
    }
}
