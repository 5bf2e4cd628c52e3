//! The candle backend. It uses only candle's operations, so the same code runs on Metal and, for testing, on a CPU.
//!
//! Weights, keys and values have the checkpoint's type. The residual stream, norms, rotations, attention scores and
//! logits are in f32.

mod attention;
mod tiles;
mod training;
pub(super) mod training_attention;

pub use tiles::SCRATCH_BYTES;

use crate::{
    backends::{
        Affine, AffineSource, Backend, HeadNorms, MatrixRole, Product, WeightStore,
        host_routing::{GroupedProducts, HostRouting, expert_layers},
        qk_norm,
    },
    config::{Activation, Config, Heads},
    sampling::{BlockSummary, VOCAB_BLOCK},
    scheduler::{Batch, Slot},
    weights::MatrixSource,
};
use attention::{View, rotate};
use candle_core::{DType, Device, Result, Tensor};
use candle_nn::ops::{rms_norm, sigmoid};

pub struct CandleBackend {
    config: Config,
    device: Device,
    /// The KV cache of each layer, [keys' heads ‖ values' heads, slot, width].
    layers: Vec<Tensor>,
    /// The final hidden states, [slot, hidden].
    states: Tensor,
}

/// A weight matrix, [output, input].
pub struct Matrix {
    pub weights: Tensor,
    /// The change that unlearning has made to the weights, in f32. It is stored separately so that it is not lost when
    /// the weights are rounded, and so that a change of zero gives exactly the original results.
    pub change: Option<Tensor>,
}

pub struct Pass {
    /// The slot of each new token.
    slots: Tensor,
    /// `slots`, broadcast to the shape of a layer's new keys and values.
    spread: Tensor,
    /// The rotary angles and attention masks, for each kind of attention (full or sliding-window).
    views: Vec<View>,
}

impl CandleBackend {
    pub fn new(config: Config, device: Device, dtype: DType, slots: usize) -> Result<Self> {
        let shape = (2 * config.heads.key_value, slots, config.heads.width);
        Ok(Self {
            layers: config.layers.iter().map(|_| Tensor::zeros(shape, dtype, &device)).collect::<Result<_>>()?,
            states: Tensor::zeros((slots, config.hidden), DType::F32, &device)?,
            config,
            device,
        })
    }

    /// Splits [token, gate ‖ up] into its halves, and applies the limit of a clamped gate.
    fn gate_inputs(&self, x: &Tensor) -> Result<[Tensor; 2]> {
        let width = x.dim(1)? / 2;
        let (gate, up) = (x.narrow(1, 0, width)?.contiguous()?, x.narrow(1, width, width)?);
        let Some(limit) = self.config.activation.limit() else { return Ok([gate, up]) };
        Ok([gate.minimum(limit)?, (up.clamp(-limit, limit)? + 1.0)?])
    }
}

impl WeightStore for CandleBackend {
    type Matrix = Matrix;
    type Vector = Tensor;
    type Experts = Vec<Affine<Self>>;

    fn config(&self) -> &Config {
        &self.config
    }

    fn matrix(&self, source: &dyn MatrixSource, role: MatrixRole) -> Result<Matrix> {
        const VALUES_PER_COPY: usize = 1 << 24;
        let dtype = if role == MatrixRole::Logits { DType::F32 } else { source.dtype() };
        let (outputs, inputs) = source.dims();
        let (matrix, step) = (Tensor::zeros((outputs, inputs), dtype, &self.device)?, VALUES_PER_COPY.div_ceil(inputs));
        for start in (0..outputs).step_by(step) {
            let rows = source.rows(start..outputs.min(start + step))?.to_device(&self.device)?;
            matrix.slice_set(&rows.to_dtype(dtype)?, 0, start)?;
        }
        Ok(Matrix { weights: matrix, change: None })
    }

    fn experts(&self, sources: Vec<AffineSource<impl MatrixSource>>) -> Result<Self::Experts> {
        expert_layers(self, sources)
    }

    fn vector(&self, values: Vec<f32>) -> Result<Tensor> {
        Tensor::new(values, &self.device)
    }
}

impl Backend for CandleBackend {
    type Rows = Tensor;
    type Pass = Pass;
    type Routing = HostRouting;

    fn device(&self) -> &Device {
        &self.device
    }

    fn tensor(&self, x: &Tensor) -> Result<Tensor> {
        Ok(x.clone())
    }

    fn rows(&self, x: &Tensor) -> Result<Tensor> {
        x.to_device(&self.device)?.contiguous()
    }

    fn plan(&self, batch: Batch) -> Result<Pass> {
        let Config { heads, attention_kinds, .. } = &self.config;
        let (tokens, slots) = (batch.tokens.len(), Tensor::new(batch.slots(), &self.device)?);
        Ok(Pass {
            spread: slots
                .reshape((1, tokens, 1))?
                .broadcast_as((2 * heads.key_value, tokens, heads.width))?
                .contiguous()?,
            slots,
            views: attention_kinds
                .iter()
                .map(|kind| View::new(&batch, kind, *heads, &self.device))
                .collect::<Result<_>>()?,
        })
    }

    fn embed(&self, tokens: &[u32], matrix: &Matrix) -> Result<Tensor> {
        let rows = matrix.weights.index_select(&Tensor::new(tokens, &self.device)?, 0)?;
        rows.to_dtype(DType::F32)?.affine(self.config.embedding_scale.into(), 0.0)
    }

    fn matmul(&self, x: &Tensor, Matrix { weights, change }: &Matrix) -> Result<Tensor> {
        let product = x.to_dtype(weights.dtype())?.matmul(&weights.t()?)?.to_dtype(DType::F32)?;
        change.iter().try_fold(product, |product, change| product + x.matmul(&change.t()?)?)
    }

    fn add(&self, x: Tensor, update: &Tensor) -> Result<Tensor> {
        x + update
    }

    fn add_bias(&self, x: Tensor, bias: &Tensor) -> Result<Tensor> {
        x.broadcast_add(bias)
    }

    fn norm(&self, x: &Tensor, weight: &Tensor) -> Result<Tensor> {
        rms_norm(&x.contiguous()?, weight, self.config.norm_eps)
    }

    fn select(&self, x: &Tensor, indexes: &[u32]) -> Result<Tensor> {
        x.contiguous()?.index_select(&Tensor::new(indexes, &self.device)?, 0)
    }

    fn add_at(&self, x: Tensor, indexes: &[u32], update: &Tensor) -> Result<Tensor> {
        x.contiguous()?.index_add(&Tensor::new(indexes, &self.device)?, &update.contiguous()?, 0)
    }

    fn gate(&self, x: &Tensor) -> Result<Tensor> {
        let [gate, up] = self.gate_inputs(x)?;
        let activated = match self.config.activation {
            Activation::Silu => gate.silu()?,
            Activation::GeluTanh => gate.gelu()?,
            Activation::ClampedSwiglu { alpha, .. } => (sigmoid(&(&gate * f64::from(alpha))?)? * gate)?,
        };
        activated * up
    }

    fn attend(
        &mut self,
        layer: usize,
        projected: Product<Self>,
        norms: Option<&HeadNorms<Tensor>>,
        sinks: Option<&Tensor>,
        pass: &Pass,
    ) -> Result<Tensor> {
        let (projected, norms) = qk_norm::before_heads(self, layer, projected, norms)?;
        let Heads { query, key_value, width } = self.config.heads;
        let (view, cache) = (&pass.views[self.config.layers[layer].attention.kind], &self.layers[layer]);
        let heads = projected.reshape((projected.dim(0)?, (), width))?;
        let rotary = match norms {
            None => heads.narrow(1, 0, query + key_value)?,
            Some(norms) => {
                let queries = self.norm(&heads.narrow(1, 0, query)?, &norms.query)?;
                Tensor::cat(&[queries, self.norm(&heads.narrow(1, query, key_value)?, &norms.key)?], 1)?
            }
        };
        let rotated = rotate(&rotary, &view.cos, &view.sin)?;
        let new = [rotated.narrow(1, query, key_value)?, heads.narrow(1, query + key_value, key_value)?];
        let new = Tensor::cat(&[new[0].transpose(0, 1)?, new[1].transpose(0, 1)?], 0)?;
        cache.scatter_set(&pass.spread, &new.to_dtype(cache.dtype())?.contiguous()?, 1)?;
        view.attend(&rotated.narrow(1, 0, query)?, cache, sinks, &self.config)
    }

    fn store_states(&mut self, states: &Tensor, pass: &Pass) -> Result<()> {
        self.states.scatter_set(&pass.slots.unsqueeze(1)?.broadcast_as(states.shape())?.contiguous()?, states, 0)
    }

    /// The logits are padded with -∞ to a multiple of `VOCAB_BLOCK` tokens.
    fn logits(&self, slots: &[Slot], head: &Matrix) -> Result<Tensor> {
        let mut logits = self.matmul(&self.states.index_select(&Tensor::new(slots, &self.device)?, 0)?, head)?;
        if let Some(cap) = self.config.logit_cap.map(f64::from) {
            logits = logits.affine(1.0 / cap, 0.0)?.tanh()?.affine(cap, 0.0)?;
        }
        match self.config.vocabulary.next_multiple_of(VOCAB_BLOCK) - self.config.vocabulary {
            0 => Ok(logits),
            missing => {
                let padding = Tensor::full(f32::NEG_INFINITY, (slots.len(), missing), &self.device)?;
                Tensor::cat(&[logits, padding.contiguous()?], 1)
            }
        }
    }

    fn summarise(&self, logits: &Tensor, temperatures: &[f32]) -> Result<BlockSummary> {
        let positions = temperatures.len();
        let sharpness = temperatures.iter().map(|&temperature| if temperature > 0.0 { 1.0 / temperature } else { 1.0 });
        let sharpness = Tensor::from_vec(sharpness.collect(), (positions, 1, 1), &self.device)?;
        let blocks = logits.reshape((positions, (), VOCAB_BLOCK))?;
        let peaks = blocks.max_keepdim(2)?;
        let sums = blocks.broadcast_sub(&peaks)?.broadcast_mul(&sharpness)?.exp()?.sum_keepdim(2)?;
        let mut peaks = Tensor::cat(&[peaks, sums], 0)?.flatten_all()?.to_vec1()?;
        Ok(BlockSummary { sums: peaks.split_off(peaks.len() / 2), peaks })
    }

    fn fetch(&self, logits: &Tensor, blocks: &[(usize, usize)]) -> Result<Vec<f32>> {
        let per_position = logits.dim(1)? / VOCAB_BLOCK;
        let indexes: Vec<u32> =
            blocks.iter().map(|(position, block)| (position * per_position + block) as u32).collect();
        logits
            .reshape(((), VOCAB_BLOCK))?
            .index_select(&Tensor::new(indexes, &self.device)?, 0)?
            .flatten_all()?
            .to_vec1()
    }
}

impl GroupedProducts for CandleBackend {}
