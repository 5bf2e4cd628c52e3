//! What the decoder asks of a device. `cpu` and `cuda` answer with our own kernels, and `neutral` with candle's operations.

use crate::{config::Config, scheduler::Batch, tree::Slot, weights::Source};
use candle_core::{DType, Device, Result, Tensor};

/// The vocabulary is summarised, and fetched, in blocks of this many tokens.
pub const BLOCK: usize = 128;

/// Takes a checkpoint's weights in.
pub trait Holder {
    /// [output, input]
    type Matrix;
    type Vector;

    fn config(&self) -> &Config;
    fn matrix(&self, source: &dyn Source, purpose: Purpose) -> Result<Self::Matrix>;
    fn vector(&self, values: Vec<f32>) -> Result<Self::Vector>;
}

/// A backend also holds the cache: for each slot, a token's keys and values in every layer, and its final state.
pub trait Backend: Holder {
    /// [token, width], in f32. A backend may round what `norm`, `gate` and `attend` give to the type of its weights,
    /// since those go into products.
    type Rows;
    /// What all of a pass's layers need to know of its batch.
    type Pass;

    fn is_gpu(&self) -> bool {
        !self.device().is_cpu()
    }
    /// Where the tensors that it gives are. For `cuda` that is the host, so `tensor` and `rows` cost a transfer.
    fn device(&self) -> &Device;
    fn tensor(&self, x: &Self::Rows) -> Result<Tensor>;
    fn rows(&self, x: &Tensor) -> Result<Self::Rows>;
    fn zeros(&self, count: usize, width: usize) -> Result<Self::Rows> {
        self.rows(&Tensor::zeros((count, width), DType::F32, self.device())?)
    }

    fn plan(&self, batch: Batch) -> Result<Self::Pass>;
    /// The matrix's own rows, times the embedding scale.
    fn embed(&self, tokens: &[u32], matrix: &Self::Matrix) -> Result<Self::Rows>;
    fn product(&self, x: &Self::Rows, matrix: &Self::Matrix) -> Result<Self::Rows>;
    fn add(&self, x: Self::Rows, update: &Self::Rows) -> Result<Self::Rows>;
    fn add_bias(&self, x: Self::Rows, bias: &Self::Vector) -> Result<Self::Rows>;
    fn norm(&self, x: &Self::Rows, weight: &Self::Vector) -> Result<Self::Rows>;
    /// Adds a block's result to the stream, after that result's own norm if it has one. It gives the sum and its norm.
    fn add_norm(
        &self,
        stream: Self::Rows,
        update: &Self::Rows,
        update_norm: Option<&Self::Vector>,
        norm: &Self::Vector,
    ) -> Result<(Self::Rows, Self::Rows)> {
        let normed_update = update_norm.map(|weight| self.norm(update, weight)).transpose()?;
        let stream = self.add(stream, normed_update.as_ref().unwrap_or(update))?;
        self.norm(&stream, norm).map(|normed| (stream, normed))
    }
    fn select(&self, x: &Self::Rows, indexes: &[u32]) -> Result<Self::Rows>;
    /// Adds each of `update`'s rows to the one that `indexes` gives for it. No index comes twice.
    fn add_at(&self, x: Self::Rows, indexes: &[u32], update: &Self::Rows) -> Result<Self::Rows>;
    /// [token, gate ‖ up] to activation(gate) × up.
    fn gate(&self, x: &Self::Rows) -> Result<Self::Rows>;

    /// Norms and rotates [token, queries ‖ keys ‖ values], stores the keys and values, and attends.
    /// The result is [token, query heads × head width].
    fn attend(
        &mut self,
        layer: usize,
        projected: Self::Rows,
        head_norms: Option<&HeadNorms<Self::Vector>>,
        pass: &Self::Pass,
    ) -> Result<Self::Rows>;

    /// With its state kept, any computed position can be projected to logits later.
    fn keep_states(&mut self, states: &Self::Rows, pass: &Self::Pass) -> Result<()>;

    /// [slot, vocabulary], capped if the model caps them. They stay on the device.
    fn logits(&self, slots: &[Slot], head: &Self::Matrix) -> Result<Self::Rows>;
    /// With one temperature for each position.
    fn summarise(&self, logits: &Self::Rows, temperatures: &[f32]) -> Result<Summary>;
    /// The logits of these (position, block)s, end to end. Past the vocabulary's end they are -∞.
    fn fetch(&self, logits: &Self::Rows, blocks: &[(usize, usize)]) -> Result<Vec<f32>>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Hidden,
    /// Its results must not be rounded: in bf16, logits near 20 are an eighth apart, and options would often tie.
    Logits,
}

pub struct HeadNorms<V> {
    pub query: V,
    pub key: V,
}

/// Each [position, block].
pub struct Summary {
    /// The largest logit.
    pub peaks: Vec<f32>,
    /// The sum of exp((logit - peak) / temperature). At a temperature of 0, any number that is finite if they are.
    pub sums: Vec<f32>,
}
