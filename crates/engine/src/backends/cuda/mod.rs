//! The CUDA backend. It runs the kernels in `crate::kernels::cuda`, and uses cuBLAS for matrix products. Start at
//! [`CudaBackend::open`], which compiles the kernels and checks them.
//!
//! Weights, keys, values and the inputs of matrix products have the checkpoint's type. Sums, the residual stream,
//! attention scores and logits are in f32.

mod attention;
mod check;
mod probes;
mod rows;
mod sampling;
#[cfg(test)]
mod tests;
mod tiles;
mod training;
mod training_attention;

pub use check::KernelCheck;

use crate::{
    backends::{Backend, HeadNorms, MatrixRole, WeightStore},
    config::Config,
    kernels::cuda::{Argument, Blas, Buffer, Gpu, Grid, KernelVariant, Module, Stream},
    sampling::{BlockSummary, LogitsQuery, Reading, VOCAB_BLOCK, read_on_host},
    scheduler::{Batch, Slot},
    weights::MatrixSource,
};
use attention::Pass;
use candle_core::{DType, Device, Result, Tensor};
use rayon::prelude::*;
use rows::{Matrix, RowCopy, Rows};
use std::rc::Rc;

pub struct CudaBackend {
    config: Config,
    variant: KernelVariant,
    pub stream: Rc<Stream>,
    module: Rc<Module>,
    blas: Rc<Blas>,
    /// The fast kernels whose plain twins run in their place.
    replaced: Vec<FastKernel>,
    /// Whether attention reads a shared prefix once for all its sequences. Only the benchmark turns this off, to
    /// measure the gain.
    pub shares_prefixes: bool,
    /// The KV cache of each layer, [slot, key-value head, keys ‖ values, padded width].
    cache: Vec<Buffer>,
    /// The final hidden states, [slot, hidden].
    states: Rows,
}

/// An optimised kernel that has a plain twin, which is a simple kernel with the same result.
#[derive(Clone, Copy, Debug, PartialEq)]
enum FastKernel {
    AddNorm,
    Gate,
    RotateAndStore,
    /// Includes the `merge` kernel.
    Attend,
    Summarise,
    /// The twin of this kernel is not a kernel, but `read_on_host`, which the other backends use.
    ReadLogits,
}

impl FastKernel {
    const ALL: [Self; 6] =
        [Self::AddNorm, Self::Gate, Self::RotateAndStore, Self::Attend, Self::Summarise, Self::ReadLogits];

    /// The names of the fast kernel and of its plain twin.
    fn names(self) -> [&'static str; 2] {
        match self {
            Self::AddNorm => ["add_norm", "add_norm_plain"],
            Self::Gate => ["gate", "gate_plain"],
            Self::RotateAndStore => ["rotate_and_store", "rotate_and_store_plain"],
            Self::Attend => ["attend", "attend_plain"],
            Self::Summarise => ["summarise", "summarise_plain"],
            Self::ReadLogits => ["read_logits", "sampling on the host"],
        }
    }
}

impl CudaBackend {
    /// Compiles the kernels and checks them for this model. The cache has room for `slots` tokens.
    pub fn open(gpu: Gpu, config: Config, dtype: DType, slots: usize) -> Result<(Self, Vec<KernelCheck>)> {
        let unchecked = Self::unchecked(gpu, config, dtype)?;
        let (replaced, checks) = check::kernels(&unchecked)?;
        Ok((Self { replaced, ..unchecked.with_cache(unchecked.config.clone(), slots)? }, checks))
    }

    /// Compiles the kernels but does not check them, and allocates no KV cache. Use it for timing, and never for
    /// results.
    pub(crate) fn unchecked(gpu: Gpu, config: Config, dtype: DType) -> Result<Self> {
        let Gpu { capability, shared_bytes, .. } = gpu;
        let (variant, stream) =
            (KernelVariant { dtype, head_width: config.heads.width, capability, shared_bytes }, Stream::new(gpu)?);
        Ok(Self {
            module: Rc::new(Module::load(Rc::clone(&stream), variant)?),
            blas: Rc::new(Blas::new(Rc::clone(&stream), dtype)?),
            states: Rows { buffer: Rc::new(stream.buffer(0)?), count: 0, width: config.hidden, dtype },
            replaced: Vec::new(),
            shares_prefixes: true,
            cache: Vec::new(),
            config,
            variant,
            stream,
        })
    }

    /// The type of the model's weights.
    pub fn dtype(&self) -> DType {
        self.variant.dtype
    }

    /// A backend with a new KV cache that shares this one's compiled kernels. `config` must have the same head width.
    fn with_cache(&self, config: Config, slots: usize) -> Result<Self> {
        let (dtype, values) = (self.variant.dtype, slots * 2 * config.heads.key_value * self.variant.padded_width());
        Ok(Self {
            cache: config
                .layers
                .iter()
                .map(|_| self.stream.buffer(values * dtype.size_in_bytes()))
                .collect::<Result<_>>()?,
            states: self.uninitialised(slots, config.hidden, dtype)?,
            stream: Rc::clone(&self.stream),
            module: Rc::clone(&self.module),
            blas: Rc::clone(&self.blas),
            replaced: self.replaced.clone(),
            config,
            ..*self
        })
    }

    /// Launches the fast kernel, or its plain twin if the fast one has been replaced.
    fn launch(&self, kernel: FastKernel, grid: Grid, arguments: &[&dyn Argument]) -> Result<()> {
        self.module.launch(kernel.names()[usize::from(self.replaced.contains(&kernel))], grid, arguments)
    }

    /// Adds `update` to `residual` in place, and returns the normalised sum. `weights.0` is the weight of an optional
    /// norm that is applied to `update` first, and `weights.1` is the weight of the norm of the sum.
    fn add_and_norm(&self, residual: &Rows, update: Option<&Rows>, weights: (Option<&Rows>, &Rows)) -> Result<Rows> {
        let normed = self.uninitialised(residual.count, residual.width, self.variant.dtype)?;
        self.stream.count(0, 2 * residual.count * residual.width * size_of::<f32>());
        self.launch(
            FastKernel::AddNorm,
            Grid::of_rows(residual.count, residual.width),
            &[
                &*residual.buffer,
                &update.map(|update| &*update.buffer),
                &weights.0.map(|weight| &*weight.buffer),
                &*weights.1.buffer,
                &*normed.buffer,
                &residual.width,
                &self.config.norm_eps,
            ],
        )?;
        Ok(normed)
    }

    fn upload_rows(&self, values: &[f32], count: usize, width: usize) -> Result<Rows> {
        Ok(Rows { buffer: Rc::new(self.stream.upload(values)?), count, width, dtype: DType::F32 })
    }

    /// Copies the rows of `x` at `indexes`, scaled and converted to `dtype`.
    fn gathered(&self, x: &Rows, indexes: &[u32], dtype: DType, scale: Option<f32>) -> Result<Rows> {
        let from_rows = self.stream.upload(indexes)?;
        self.copied(x, dtype, RowCopy { from_rows: Some(&from_rows), scale, ..RowCopy::of(indexes.len()) })
    }
}

impl WeightStore for CudaBackend {
    type Matrix = Matrix;
    type Vector = Rows;

    fn config(&self) -> &Config {
        &self.config
    }

    /// A matrix whose type differs from the model's, such as an adapter's, is stored in f32.
    fn matrix(&self, source: &dyn MatrixSource, _: MatrixRole) -> Result<Matrix> {
        const VALUES_PER_COPY: usize = 1 << 22;
        const COPIES_AT_A_TIME: usize = 8;
        let dtype = if source.dtype() == self.variant.dtype { source.dtype() } else { DType::F32 };
        let (outputs, inputs) = source.dims();
        let (weights, step) = (self.uninitialised(outputs, inputs, dtype)?, VALUES_PER_COPY.div_ceil(inputs));
        let read = |&start: &usize| {
            let rows = source.rows(start..outputs.min(start + step))?.to_dtype(dtype)?;
            Ok((start, safetensors::View::data(&rows).into_owned()))
        };
        for starts in Vec::from_iter((0..outputs).step_by(step)).chunks(COPIES_AT_A_TIME) {
            for (start, bytes) in starts.par_iter().map(read).collect::<Result<Vec<_>>>()? {
                weights.buffer.write(start * inputs * dtype.size_in_bytes(), &bytes)?;
            }
        }
        Ok(Matrix { weights, change: None })
    }

    fn vector(&self, values: Vec<f32>) -> Result<Rows> {
        self.upload_rows(&values, 1, values.len())
    }
}

impl Backend for CudaBackend {
    type Rows = Rows;
    type Pass = Pass;

    fn is_gpu(&self) -> bool {
        true
    }

    fn device(&self) -> &Device {
        &Device::Cpu
    }

    fn tensor(&self, x: &Rows) -> Result<Tensor> {
        Tensor::from_vec(self.cast(x, DType::F32)?.buffer.download::<f32>()?, (x.count, x.width), &Device::Cpu)
    }

    fn rows(&self, x: &Tensor) -> Result<Rows> {
        self.upload_rows(&x.flatten_all()?.to_vec1()?, x.dim(0)?, x.dim(1)?)
    }

    fn zeros(&self, count: usize, width: usize) -> Result<Rows> {
        let buffer = Rc::new(self.stream.zeros(count * width * size_of::<f32>())?);
        Ok(Rows { buffer, count, width, dtype: DType::F32 })
    }

    fn plan(&self, batch: Batch) -> Result<Pass> {
        self.plan_pass(&batch)
    }

    fn embed(&self, tokens: &[u32], matrix: &Matrix) -> Result<Rows> {
        self.gathered(&matrix.weights, tokens, DType::F32, Some(self.config.embedding_scale))
    }

    fn matmul(&self, x: &Rows, matrix: &Matrix) -> Result<Rows> {
        self.multiply(x, matrix, false)
    }

    fn add(&self, x: Rows, update: &Rows) -> Result<Rows> {
        let x = self.writable(x)?;
        self.move_rows(&x, update, RowCopy { is_added: true, ..RowCopy::of(x.count) }).map(|()| x)
    }

    fn add_bias(&self, x: Rows, bias: &Rows) -> Result<Rows> {
        let x = self.writable(x)?;
        self.move_rows(&x, bias, RowCopy { is_added: true, is_broadcast: true, ..RowCopy::of(x.count) }).map(|()| x)
    }

    fn norm(&self, x: &Rows, weight: &Rows) -> Result<Rows> {
        self.add_and_norm(&self.cast(x, DType::F32)?, None, (None, weight))
    }

    fn add_norm(&self, residual: Rows, update: &Rows, update_norm: Option<&Rows>, norm: &Rows) -> Result<(Rows, Rows)> {
        let (residual, update) = (self.writable(residual)?, self.cast(update, DType::F32)?);
        self.add_and_norm(&residual, Some(&update), (update_norm, norm)).map(|normed| (residual, normed))
    }

    fn scaled(&self, x: &Rows, factor: f64) -> Result<Rows> {
        self.copied(x, DType::F32, RowCopy { scale: Some(factor as f32), ..RowCopy::of(x.count) })
    }

    fn select(&self, x: &Rows, indexes: &[u32]) -> Result<Rows> {
        self.gathered(x, indexes, x.dtype, None)
    }

    fn add_at(&self, x: Rows, indexes: &[u32], update: &Rows) -> Result<Rows> {
        let (x, to_rows) = (self.writable(x)?, self.stream.upload(indexes)?);
        let how = RowCopy { to_rows: Some(&to_rows), is_added: true, ..RowCopy::of(indexes.len()) };
        self.move_rows(&x, update, how).map(|()| x)
    }

    fn gate(&self, x: &Rows) -> Result<Rows> {
        let (x, (linear, cubic)) = (self.cast(x, DType::F32)?, self.config.activation.terms());
        let out = self.uninitialised(x.count, x.width / 2, self.variant.dtype)?;
        let grid = Grid::of_columns(out.count, out.width);
        self.launch(FastKernel::Gate, grid, &[&*x.buffer, &*out.buffer, &out.width, &linear, &cubic]).map(|()| out)
    }

    /// There are never sinks, because `Device::check_supports` refuses a model that has them.
    fn attend(
        &mut self,
        layer: usize,
        projected: Rows,
        norms: Option<&HeadNorms<Rows>>,
        _sinks: Option<&Rows>,
        pass: &Pass,
    ) -> Result<Rows> {
        self.attend_to_cache(layer, &self.rotate_and_store(layer, &projected, norms, pass)?, pass)
    }

    fn store_states(&mut self, states: &Rows, pass: &Pass) -> Result<()> {
        self.move_rows(&self.states, states, RowCopy { to_rows: Some(&pass.slots), ..RowCopy::of(states.count) })
    }

    fn logits(&self, slots: &[Slot], head: &Matrix) -> Result<Rows> {
        let logits = self.matmul(&self.select(&self.states, slots)?, head)?;
        if let Some(cap) = self.config.logit_cap {
            let count = logits.count * logits.width;
            self.module.launch("cap_logits", Grid::of_threads(count), &[&*logits.buffer, &count, &cap])?;
        }
        Ok(logits)
    }

    fn summarise(&self, logits: &Rows, temperatures: &[f32]) -> Result<BlockSummary> {
        let (_, summary) = self.summarise_on_device(logits, temperatures)?;
        let mut peaks = summary.buffer.download()?;
        Ok(BlockSummary { sums: peaks.split_off(summary.width), peaks })
    }

    fn fetch(&self, logits: &Rows, blocks: &[(usize, usize)]) -> Result<Vec<f32>> {
        let wanted = Vec::from_iter(blocks.iter().map(|&(position, block)| [position as u32, block as u32]));
        let (wanted, out) = (self.stream.upload(&wanted)?, self.uninitialised(blocks.len(), VOCAB_BLOCK, DType::F32)?);
        let grid = Grid::of_blocks((blocks.len(), 1), VOCAB_BLOCK);
        self.module.launch("fetch_blocks", grid, &[&*logits.buffer, &wanted, &*out.buffer, &logits.width])?;
        out.buffer.download()
    }

    fn read_logits(
        &self,
        logits: &Rows,
        temperatures: &[f32],
        queries: &[LogitsQuery],
    ) -> Result<Option<Vec<Reading>>> {
        if !self.replaced.contains(&FastKernel::ReadLogits) {
            return self.read_on_device(logits, temperatures, queries);
        }
        read_on_host(&self.summarise(logits, temperatures)?, temperatures, queries, |blocks| self.fetch(logits, blocks))
    }
}
