//! The device-neutral backend: candle's operations alone, so the same code runs on Metal and on a CPU.
//!
//! Weights, keys and values have the checkpoint's type. The stream, norms, rotations, scores and logits are in f32.

mod attention;
mod tiles;

pub use attention::rotate;
pub use tiles::SCRATCH_BYTES;

use crate::{
    backend::{BLOCK, Backend, HeadNorms, Holder, Purpose, Summary},
    config::{Activation, Config, Heads},
    scheduler::Batch,
    tree::Slot,
    weights::Source,
};
use attention::View;
use candle_core::{DType, Device, Result, Tensor};
use candle_nn::ops::rms_norm;

pub struct Neutral {
    config: Config,
    device: Device,
    /// For each layer, [keys' heads ‖ values' heads, slot, width].
    layers: Vec<Tensor>,
    /// [slot, hidden]
    states: Tensor,
}

/// [output, input]
pub struct Matrix {
    pub weights: Tensor,
    /// What unlearning has added to them, in f32. Kept apart, it is not lost to their rounding, and while it is zero the
    /// results are the original's.
    pub change: Option<Tensor>,
}

pub struct Pass {
    /// [token]: the new tokens' slots.
    slots: Tensor,
    /// The same, repeated to the shape of a layer's new keys and values.
    spread: Tensor,
    /// For each kind of layer.
    views: Vec<View>,
}

impl Neutral {
    pub fn new(config: Config, device: Device, dtype: DType, slots: usize) -> Result<Self> {
        let shape = (2 * config.heads.key_value, slots, config.heads.width);
        Ok(Self {
            layers: config.layers.iter().map(|_| Tensor::zeros(shape, dtype, &device)).collect::<Result<_>>()?,
            states: Tensor::zeros((slots, config.hidden), DType::F32, &device)?,
            config,
            device,
        })
    }
}

impl Holder for Neutral {
    type Matrix = Matrix;
    type Vector = Tensor;

    fn config(&self) -> &Config {
        &self.config
    }

    fn matrix(&self, source: &dyn Source, purpose: Purpose) -> Result<Matrix> {
        const VALUES_PER_COPY: usize = 1 << 24;
        let dtype = if purpose == Purpose::Logits { DType::F32 } else { source.dtype() };
        let (outputs, inputs) = source.dims();
        let (matrix, step) = (Tensor::zeros((outputs, inputs), dtype, &self.device)?, VALUES_PER_COPY.div_ceil(inputs));
        for start in (0..outputs).step_by(step) {
            let rows = source.rows(start..outputs.min(start + step))?.to_device(&self.device)?;
            matrix.slice_set(&rows.to_dtype(dtype)?, 0, start)?;
        }
        Ok(Matrix { weights: matrix, change: None })
    }

    fn vector(&self, values: Vec<f32>) -> Result<Tensor> {
        Tensor::new(values, &self.device)
    }
}

impl Backend for Neutral {
    type Rows = Tensor;
    type Pass = Pass;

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
        let Config { heads, reaches, .. } = &self.config;
        let (tokens, slots) = (batch.tokens.len(), Tensor::new(batch.slots(), &self.device)?);
        Ok(Pass {
            spread: slots
                .reshape((1, tokens, 1))?
                .broadcast_as((2 * heads.key_value, tokens, heads.width))?
                .contiguous()?,
            slots,
            views: reaches.iter().map(|reach| View::new(&batch, reach, *heads, &self.device)).collect::<Result<_>>()?,
        })
    }

    fn embed(&self, tokens: &[u32], matrix: &Matrix) -> Result<Tensor> {
        let rows = matrix.weights.index_select(&Tensor::new(tokens, &self.device)?, 0)?;
        rows.to_dtype(DType::F32)?.affine(self.config.embedding_scale.into(), 0.0)
    }

    fn product(&self, x: &Tensor, Matrix { weights, change }: &Matrix) -> Result<Tensor> {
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
        let width = self.config.intermediate;
        let gate = x.narrow(1, 0, width)?;
        let activated = match self.config.activation {
            Activation::Silu => gate.silu()?,
            Activation::GeluTanh => gate.gelu()?,
        };
        activated * x.narrow(1, width, width)?
    }

    fn attend(
        &mut self,
        layer: usize,
        projected: Tensor,
        norms: Option<&HeadNorms<Tensor>>,
        pass: &Pass,
    ) -> Result<Tensor> {
        let Heads { query, key_value, width } = self.config.heads;
        let (view, cache) = (&pass.views[self.config.layers[layer]], &self.layers[layer]);
        let heads = projected.reshape((projected.dim(0)?, (), width))?;
        let turned = match norms {
            None => heads.narrow(1, 0, query + key_value)?,
            Some(norms) => {
                let queries = self.norm(&heads.narrow(1, 0, query)?, &norms.query)?;
                Tensor::cat(&[queries, self.norm(&heads.narrow(1, query, key_value)?, &norms.key)?], 1)?
            }
        };
        let rotated = rotate(&turned, &view.cos, &view.sin)?;
        let new = [rotated.narrow(1, query, key_value)?, heads.narrow(1, query + key_value, key_value)?];
        let new = Tensor::cat(&[new[0].transpose(0, 1)?, new[1].transpose(0, 1)?], 0)?;
        cache.scatter_set(&pass.spread, &new.to_dtype(cache.dtype())?.contiguous()?, 1)?;
        view.attend(&rotated.narrow(1, 0, query)?, cache, &self.config)
    }

    fn keep_states(&mut self, states: &Tensor, pass: &Pass) -> Result<()> {
        self.states.scatter_set(&pass.slots.unsqueeze(1)?.broadcast_as(states.shape())?.contiguous()?, states, 0)
    }

    /// Padded with -∞ to whole blocks.
    fn logits(&self, slots: &[Slot], head: &Matrix) -> Result<Tensor> {
        let mut logits = self.product(&self.states.index_select(&Tensor::new(slots, &self.device)?, 0)?, head)?;
        if let Some(cap) = self.config.logit_cap.map(f64::from) {
            logits = logits.affine(1.0 / cap, 0.0)?.tanh()?.affine(cap, 0.0)?;
        }
        match self.config.vocabulary.next_multiple_of(BLOCK) - self.config.vocabulary {
            0 => Ok(logits),
            missing => {
                let padding = Tensor::full(f32::NEG_INFINITY, (slots.len(), missing), &self.device)?;
                Tensor::cat(&[logits, padding.contiguous()?], 1)
            }
        }
    }

    fn summarise(&self, logits: &Tensor, temperatures: &[f32]) -> Result<Summary> {
        let positions = temperatures.len();
        let sharpness = temperatures.iter().map(|&temperature| if temperature > 0.0 { 1.0 / temperature } else { 1.0 });
        let sharpness = Tensor::from_vec(sharpness.collect(), (positions, 1, 1), &self.device)?;
        let blocks = logits.reshape((positions, (), BLOCK))?;
        let peaks = blocks.max_keepdim(2)?;
        let sums = blocks.broadcast_sub(&peaks)?.broadcast_mul(&sharpness)?.exp()?.sum_keepdim(2)?;
        let mut peaks = Tensor::cat(&[peaks, sums], 0)?.flatten_all()?.to_vec1()?;
        Ok(Summary { sums: peaks.split_off(peaks.len() / 2), peaks })
    }

    fn fetch(&self, logits: &Tensor, blocks: &[(usize, usize)]) -> Result<Vec<f32>> {
        let per_position = logits.dim(1)? / BLOCK;
        let indexes: Vec<u32> =
            blocks.iter().map(|(position, block)| (position * per_position + block) as u32).collect();
        logits.reshape(((), BLOCK))?.index_select(&Tensor::new(indexes, &self.device)?, 0)?.flatten_all()?.to_vec1()
    }
}
