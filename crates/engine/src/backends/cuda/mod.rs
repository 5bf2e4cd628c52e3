//! The CUDA backend. It runs the kernels in `crate::kernels::cuda`, and uses cuBLAS for matrix products. Start at
//! [`CudaBackend::open`], which compiles the kernels and checks them.
//!
//! Weights, keys, values, and the inputs and outputs of the layers' products have the checkpoint's type, as in
//! transformers. Sums, the residual stream, attention scores, adapters and logits are in f32.

mod attention;
mod check;
mod experts;
mod fast_kernel;
mod overlays;
mod probes;
mod rows;
mod sampling;
mod slot_tables;
#[cfg(test)]
mod tests;
mod tiles;
mod training;
mod training_attention;

pub use check::KernelCheck;

use crate::{
    backends::{AffineSource, Backend, HeadNorms, LowRank, MatrixRole, Product, WeightStore, query_block},
    config::{Config, Heads},
    kernels::cuda::{Argument, Blas, Buffer, Gpu, Grid, KernelVariant, Module, Stream},
    sampling::{BlockSummary, LogitsQuery, Reading, VOCAB_BLOCK, read_on_host},
    scheduler::{Batch, Slot},
    weights::MatrixSource,
};
use attention::Pass;
use candle_core::{DType, Device, Result, Tensor};
use experts::{CudaRouting, ExpertMatrices};
use fast_kernel::FastKernel;
use rows::{Matrix, RowCopy, Rows};
use slot_tables::SlotTables;
use std::{cell::Cell, ops::Range, rc::Rc};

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
    /// The number of queries that attention in training takes at a time.
    query_block: usize,
    /// The KV cache of each layer, [slot, key-value head, keys ‖ values, padded width].
    cache: Vec<Buffer>,
    /// The final hidden states, [slot, hidden].
    states: Rows,
    /// The slot tables that the last pass left on the GPU, and the host's record of them.
    slot_tables: Cell<Option<(Rc<Buffer>, SlotTables)>>,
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
        let (head_width, has_experts) = (config.heads.width, config.has_experts());
        let (variant, stream) =
            (KernelVariant { dtype, head_width, has_experts, capability, shared_bytes }, Stream::new(gpu)?);
        Ok(Self {
            module: Rc::new(Module::load(Rc::clone(&stream), variant)?),
            blas: Rc::new(Blas::new(Rc::clone(&stream), dtype)?),
            states: Rows { buffer: Rc::new(stream.buffer(0)?), count: 0, width: config.hidden, dtype },
            replaced: Vec::new(),
            shares_prefixes: true,
            query_block: query_block(true),
            cache: Vec::new(),
            slot_tables: Cell::default(),
            config,
            variant,
            stream,
        })
    }

    /// The type of the model's weights.
    pub fn dtype(&self) -> DType {
        self.variant.dtype
    }

    /// A backend with a new KV cache that shares this one's compiled kernels. `config` must have the same head width,
    /// and experts only if this one has.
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
            slot_tables: Cell::default(),
            config,
            ..*self
        })
    }

    /// Whether this model can use the fast kernel, and it has not been replaced. The tensor cores take no f32.
    fn can_use(&self, kernel: FastKernel) -> bool {
        let Heads { query, key_value, .. } = self.config.heads;
        let suits_model = match kernel {
            FastKernel::Attend => self.variant.tile_sizes().is_some_and(|tiles| query / key_value <= tiles.large_rows),
            FastKernel::MultiplyExperts => self.dtype() != DType::F32,
            _ => true,
        };
        suits_model && !self.replaced.contains(&kernel)
    }

    /// Launches the fast kernel, or its plain twin if the fast one has been replaced.
    fn launch(&self, kernel: FastKernel, grid: Grid, arguments: &[&dyn Argument]) -> Result<()> {
        self.module.launch(kernel.names()[usize::from(!self.can_use(kernel))], grid, arguments)
    }

    /// Adds any update to `residual` in place, as `Backend::add_norm` does, and returns the sum after `norm`. The
    /// update comes with the weight of its own norm.
    fn add_and_norm(
        &self,
        residual: &Rows,
        update: Option<(&Product<Self>, Option<&Rows>)>,
        norm: Option<&Rows>,
    ) -> Result<Rows> {
        let (update, update_norm) = update.unzip();
        let normed = self.uninitialised(residual.count, residual.width, self.variant.dtype)?;
        self.stream.count(0, 2 * residual.count * residual.width * size_of::<f32>());
        self.launch(
            FastKernel::AddNorm,
            Grid::of_rows(residual.count, residual.width),
            &[
                residual,
                &update.map(|update| &update.rows),
                &update.is_some_and(|update| update.rows.is_f32()),
                &update.and_then(|update| update.bias),
                &update_norm.flatten(),
                &self.config.residual_scale,
                &norm,
                &normed,
                &residual.width,
                &self.config.norm_eps,
            ],
        )?;
        Ok(normed)
    }

    /// The fields of `Gate` in `common.cuh`.
    fn gate_terms(&self) -> [f32; 3] {
        let (linear, cubic) = self.config.activation.terms();
        [linear, cubic, self.config.activation.limit().unwrap_or(0.0)]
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
    type Experts = ExpertMatrices;

    fn config(&self) -> &Config {
        &self.config
    }

    /// A matrix whose type differs from the model's, such as an adapter's, is stored in f32.
    fn matrix(&self, source: &dyn MatrixSource, role: MatrixRole) -> Result<Matrix> {
        let dtype = if source.dtype() == self.variant.dtype { source.dtype() } else { DType::F32 };
        let weights = self.uninitialised(source.dims().0, source.dims().1, dtype)?;
        self.upload_matrix(source, &weights, 0).map(|()| Matrix { weights, role, change: None })
    }

    fn experts(&self, sources: Vec<AffineSource<impl MatrixSource>>) -> Result<ExpertMatrices> {
        ExpertMatrices::upload(self, &sources)
    }

    fn vector(&self, values: Vec<f32>) -> Result<Rows> {
        self.upload_rows(&values, 1, values.len())
    }
}

impl Backend for CudaBackend {
    type Rows = Rows;
    type Pass = Pass;
    type Routing = CudaRouting;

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
        let x = self.writable(x, DType::F32)?;
        self.move_rows(&x, update, RowCopy { is_added: true, ..RowCopy::of(x.count) }).map(|()| x)
    }

    fn add_bias(&self, x: Rows, bias: &Rows) -> Result<Rows> {
        let x = self.writable(x, DType::F32)?;
        self.move_rows(&x, bias, RowCopy { is_added: true, is_broadcast: true, ..RowCopy::of(x.count) }).map(|()| x)
    }

    fn norm(&self, x: &Rows, weight: &Rows) -> Result<Rows> {
        self.add_and_norm(&self.cast(x, DType::F32)?, None, Some(weight))
    }

    fn add_norm(
        &self,
        residual: Rows,
        update: Product<Self>,
        update_norm: Option<&Rows>,
        norm: Option<&Rows>,
    ) -> Result<(Rows, Rows)> {
        let residual = self.writable(residual, DType::F32)?;
        self.add_and_norm(&residual, Some((&update, update_norm)), norm).map(|normed| (residual, normed))
    }

    fn scaled(&self, x: &Rows, factor: f64) -> Result<Rows> {
        self.copied(x, DType::F32, RowCopy { scale: Some(factor as f32), ..RowCopy::of(x.count) })
    }

    fn select(&self, x: &Rows, indexes: &[u32]) -> Result<Rows> {
        self.gathered(x, indexes, x.dtype, None)
    }

    fn add_at(&self, x: Rows, indexes: &[u32], update: &Rows) -> Result<Rows> {
        let (x, to_rows) = (self.writable(x, DType::F32)?, self.stream.upload(indexes)?);
        let how = RowCopy { to_rows: Some(&to_rows), is_added: true, ..RowCopy::of(indexes.len()) };
        self.move_rows(&x, update, how).map(|()| x)
    }

    fn gate(&self, x: &Rows) -> Result<Rows> {
        let (out, [linear, cubic, limit]) =
            (self.uninitialised(x.count, x.width / 2, self.dtype())?, self.gate_terms());
        let grid = Grid::of_columns(out.count, out.width);
        self.launch(FastKernel::Gate, grid, &[x, &x.is_f32(), &out, &out.width, &linear, &cubic, &limit]).map(|()| out)
    }

    fn columns(&self, x: &Rows, columns: Range<usize>) -> Result<Rows> {
        let out = self.uninitialised(x.count, columns.len(), DType::F32)?;
        self.move_rows(&out, x, RowCopy { first_columns: (columns.start, 0), ..RowCopy::of(x.count) }).map(|()| out)
    }

    fn join_columns(&self, parts: &[Rows]) -> Result<Rows> {
        let out = self.uninitialised(parts[0].count, parts.iter().map(|part| part.width).sum(), DType::F32)?;
        let copy = |first: usize, part: &Rows| {
            let how = RowCopy { first_columns: (0, first), ..RowCopy::of(out.count) };
            self.move_rows(&out, part, how).map(|()| first + part.width)
        };
        parts.iter().try_fold(0, copy).map(|_| out)
    }

    fn add_low_ranks(
        &self,
        y: Product<Self>,
        x: &Rows,
        _: usize,
        adapters: &[(&LowRank<Self>, &[u32])],
    ) -> Result<Rows> {
        self.adapt(&y, x, adapters)
    }

    fn add_shifts(&self, heads: Rows, shifts: &[(&Rows, &[u32])]) -> Result<Rows> {
        self.shift(heads, shifts)
    }

    fn attend(
        &mut self,
        layer: usize,
        projected: Product<Self>,
        norms: Option<&HeadNorms<Rows>>,
        sinks: Option<&Rows>,
        pass: &Pass,
    ) -> Result<Rows> {
        self.attend_to_cache(layer, &self.rotate_and_store(layer, &projected, norms, pass)?, sinks, pass)
    }

    fn store_states(&mut self, states: &Rows, pass: &Pass) -> Result<()> {
        self.move_rows(&self.states, states, RowCopy { to_rows: Some(&pass.slots), ..RowCopy::of(states.count) })
    }

    fn logits(&self, slots: &[Slot], head: &Matrix) -> Result<Rows> {
        let logits = self.matmul(&self.select(&self.states, slots)?, head)?;
        if let Some(cap) = self.config.logit_cap {
            let count = logits.count * logits.width;
            self.module.launch("cap_logits", Grid::of_threads(count), &[&logits, &count, &cap])?;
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
        self.module.launch("fetch_blocks", grid, &[logits, &logits.is_f32(), &wanted, &out, &logits.width])?;
        out.buffer.download()
    }

    fn read_logits(
        &self,
        logits: &Rows,
        temperatures: &[f32],
        queries: &[LogitsQuery],
    ) -> Result<Option<Vec<Reading>>> {
        if self.can_use(FastKernel::ReadLogits) {
            return self.read_on_device(logits, temperatures, queries);
        }
        read_on_host(&self.summarise(logits, temperatures)?, temperatures, queries, |blocks| self.fetch(logits, blocks))
    }
}
