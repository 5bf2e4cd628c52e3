//! Mixtures of experts on CUDA. It launches the kernels in `routing.cu` and `experts.cu`, and never waits for the GPU.

use super::{CudaBackend, FastKernel, Rows};
use crate::{
    backends::{Affine, AffineSource, Backend, Routing, RoutingBackward, WeightStore},
    config::ExpertsConfig,
    kernels::cuda::{Argument, Buffer, Grid, Shape},
    weights::{MatrixSource, Undecoded},
};
use candle_core::{DType, Result};
use cpu_kernels::{Format, Storage};
use rayon::prelude::*;
use std::rc::Rc;

/// The picks and the columns that one block takes. These and [`ProductKind`] must match `experts.cu`.
const TILE_PICKS: usize = 64;
const TILE_COLUMNS: usize = 128;

#[derive(Clone, Copy, PartialEq)]
enum ProductKind {
    Forward,
    Gated,
    Backward,
}

/// One projection of all of a layer's experts.
pub struct ExpertMatrices {
    /// [expert, output, input], in the model's type. If there are `scales`, it is in MXFP4 instead.
    weights: Rc<Buffer>,
    scales: Option<Buffer>,
    /// [expert, output].
    biases: Option<Rows>,
    outputs: usize,
    inputs: usize,
}

impl ExpertMatrices {
    /// Experts in MXFP4 stay in it. Others are converted to the model's type.
    pub(super) fn upload(backend: &CudaBackend, sources: &[AffineSource<impl MatrixSource>]) -> Result<Self> {
        let (outputs, inputs) = sources[0].weight.dims();
        let biases = sources.iter().map(|source| source.bias.as_deref()).collect::<Option<Vec<_>>>();
        let biases = biases.map(|biases| backend.vector(biases.concat())).transpose()?;
        let parts = Vec::from_iter(sources.iter().flat_map(|source| source.weight.undecoded()));
        let in_mxfp4 = parts.iter().filter(|part| matches!(part.storage, Storage::Blocks(Format::Mxfp4)));
        if in_mxfp4.map(|part| part.dims.0).sum::<usize>() == sources.len() * outputs {
            let [weights, scales] = upload_mxfp4(backend, &parts)?;
            return Ok(Self { weights: Rc::new(weights), scales: Some(scales), biases, outputs, inputs });
        }
        let all = backend.uninitialised(sources.len() * outputs, inputs, backend.dtype())?;
        for (expert, source) in sources.iter().enumerate() {
            backend.upload_matrix(&source.weight, &all, expert * outputs)?;
        }
        Ok(Self { weights: all.buffer, scales: None, biases, outputs, inputs })
    }
}

/// Uploads the parts one below another. Returns their 4-bit codes, two to a byte and in order, and their scales.
fn upload_mxfp4(backend: &CudaBackend, parts: &[Undecoded]) -> Result<[Buffer; 2]> {
    const PARTS_AT_A_TIME: usize = 16;
    // A stored block has a scale, and then 16 bytes in which byte i holds the codes i and i + 16.
    let split = |part: &Undecoded| -> Result<(Vec<[u8; 16]>, Vec<u8>)> {
        let reordered = |&[scale, ref bytes @ ..]: &[u8; 17]| {
            let code = |index: usize| bytes[index % 16] >> (index / 16 * 4) & 15;
            (std::array::from_fn(|byte| code(2 * byte) | code(2 * byte + 1) << 4), scale)
        };
        Ok((part.read)(0..part.dims.0)?.as_chunks().0.iter().map(reordered).unzip())
    };
    let blocks: usize = parts.iter().map(|part| part.dims.0 * part.dims.1 / 32).sum();
    let (all_codes, all_scales, mut first) = (backend.stream.buffer(16 * blocks)?, backend.stream.buffer(blocks)?, 0);
    for parts in parts.chunks(PARTS_AT_A_TIME) {
        for (codes, scales) in parts.par_iter().map(split).collect::<Result<Vec<_>>>()? {
            all_codes.write(16 * first, &codes)?;
            all_scales.write(first, &scales)?;
            first += scales.len();
        }
    }
    Ok([all_codes, all_scales])
}

/// The results of the `route` kernel. The picks' rows are in order of token, with the likeliest expert first.
pub struct CudaRouting {
    config: ExpertsConfig,
    tokens: usize,
    probs: Rows,
    chosen: Buffer,
    groups: Buffer,
}

impl CudaRouting {
    /// `x` has a row for each token, or for each pick. The result has a row for each pick.
    fn multiply(&self, backend: &CudaBackend, experts: &ExpertMatrices, x: &Rows, kind: ProductKind) -> Result<Rows> {
        let (ExpertMatrices { weights, scales, biases, outputs, inputs }, count) = (experts, self.config.count);
        let (x, picks) = (backend.cast(x, backend.dtype())?, self.tokens * self.config.active);
        let (out, columns) = match kind {
            ProductKind::Forward => (backend.uninitialised(picks, *outputs, DType::F32)?, outputs),
            ProductKind::Gated => (backend.uninitialised(picks, outputs / 2, backend.dtype())?, outputs),
            ProductKind::Backward => (backend.uninitialised(picks, *inputs, DType::F32)?, inputs),
        };
        // Only each expert's last tile can be partly empty.
        let most_used = count.min(picks);
        let most_tiles = most_used + (picks - most_used) / TILE_PICKS;
        backend.stream.count(0, (weights.bytes() + scales.as_ref().map_or(0, Buffer::bytes)) / count * most_used);
        let [linear, cubic, limit] = backend.gate_terms();
        let [fast, plain] = FastKernel::MultiplyExperts.names();
        let kernel = match kind {
            _ if !backend.can_use(FastKernel::MultiplyExperts) => plain,
            ProductKind::Forward | ProductKind::Gated if inputs.is_multiple_of(64) => fast,
            _ => "gather_experts",
        };
        backend.module.launch(
            kernel,
            Grid::of_blocks((columns.div_ceil(TILE_COLUMNS), most_tiles), TILE_COLUMNS),
            &[
                &x,
                &(picks / x.count),
                &**weights,
                &scales.as_ref(),
                &biases.as_ref().filter(|_| kind != ProductKind::Backward),
                &self.groups,
                &count,
                &self.tokens,
                &out,
                outputs,
                inputs,
                &(kind as usize),
                &linear,
                &cubic,
                &limit,
            ],
        )?;
        Ok(out)
    }

    /// The arguments of `TokenPicks` in `routing.cu`, followed by `more`.
    fn with_picks<'a>(&'a self, more: &[&'a dyn Argument]) -> Vec<&'a dyn Argument> {
        [&[&self.probs as &dyn Argument, &self.chosen, &self.config.active, &self.config.renormalises], more].concat()
    }
}

impl Routing<CudaBackend> for CudaRouting {
    fn new(backend: &CudaBackend, router: &Affine<CudaBackend>, x: &Rows, config: ExpertsConfig) -> Result<Self> {
        let (weights, tokens, experts) = (&router.weight.weights, x.count, config.count);
        // The logits are [expert, token], so that neighbouring threads of `route` read neighbouring values.
        let (x, logits) = (backend.cast(x, weights.dtype)?, backend.uninitialised(experts, tokens, DType::F32)?);
        let shape = Shape { batch: 1, rows: experts, inner: x.width, columns: tokens };
        let operands = [weights.operand(), x.operand().transposed(), logits.operand()];
        backend.blas.multiply(weights.dtype, operands, shape, false)?;

        let probs = backend.uninitialised(experts, tokens, DType::F32)?;
        let integers = |count: usize| backend.stream.buffer(count * size_of::<u32>());
        let (chosen, groups) = (integers(tokens * config.active)?, integers(experts * (1 + tokens))?);
        backend.module.launch(
            "route",
            Grid::of_blocks((experts, 1), tokens.next_multiple_of(32).min(1024)),
            &[&logits, &router.bias.as_ref(), &probs, &chosen, &groups, &tokens, &config.active],
        )?;
        Ok(Self { config, tokens, probs, chosen, groups })
    }

    fn spread(&self, backend: &CudaBackend, x: &Rows) -> Result<Rows> {
        let picks = 0..self.tokens * self.config.active;
        backend.select(x, &Vec::from_iter(picks.map(|pick| (pick / self.config.active) as u32)))
    }

    fn apply(&self, backend: &CudaBackend, experts: &ExpertMatrices, x: &Rows) -> Result<Rows> {
        self.multiply(backend, experts, x, ProductKind::Forward)
    }

    fn gate(&self, backend: &CudaBackend, gate_up: &ExpertMatrices, x: &Rows) -> Result<Rows> {
        self.multiply(backend, gate_up, x, ProductKind::Gated)
    }

    fn mix(&self, backend: &CudaBackend, x: &Rows) -> Result<Rows> {
        let (x, out) = (backend.cast(x, DType::F32)?, backend.uninitialised(self.tokens, x.width, DType::F32)?);
        let grid = Grid::of_columns(out.count, out.width);
        backend.module.launch("mix_picks", grid, &self.with_picks(&[&x, &out, &out.width])).map(|()| out)
    }
}

impl RoutingBackward<CudaBackend> for CudaRouting {
    fn apply_backward(&self, backend: &CudaBackend, experts: &ExpertMatrices, gradient: &Rows) -> Result<Rows> {
        let product = |gradient: &Rows| self.multiply(backend, experts, gradient, ProductKind::Backward);
        backend.without_underflow(gradient, backend.dtype(), product)
    }

    fn logits_backward(&self, backend: &CudaBackend, gradient: &Rows, outputs: &Rows) -> Result<Rows> {
        let (gradient, outputs) = (backend.cast(gradient, DType::F32)?, backend.cast(outputs, DType::F32)?);
        let out = backend.uninitialised(self.tokens, self.config.count, DType::F32)?;
        let arguments = self.with_picks(&[&gradient, &outputs, &out, &outputs.width, &out.width]);
        backend.module.launch("route_back", Grid::of_rows(out.count, outputs.width), &arguments).map(|()| out)
    }
}
