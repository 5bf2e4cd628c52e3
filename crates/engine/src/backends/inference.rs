//! The operations that inference needs from a device.

use crate::{
    config::Config,
    sampling::{BlockSummary, LogitsQuery, Reading, read_on_host},
    scheduler::{Batch, Slot},
    weights::MatrixSource,
};
use candle_core::{DType, Device, Result, Tensor};

/// Copies a checkpoint's weights to a device. It is separate from [`Backend`] so that a checkpoint can be validated by
/// loading it into a store that discards everything.
pub trait WeightStore {
    /// A weight matrix, [output, input].
    type Matrix;
    /// A bias, or the weight of a norm.
    type Vector;

    fn config(&self) -> &Config;
    fn matrix(&self, source: &dyn MatrixSource, role: MatrixRole) -> Result<Self::Matrix>;
    fn vector(&self, values: Vec<f32>) -> Result<Self::Vector>;
}

/// The tensor operations of a forward pass. A backend also owns the KV cache, in which each slot holds one token's keys
/// and values for every layer, and its final hidden state.
pub trait Backend: WeightStore + Sized {
    /// Activations, [token, width], in f32. A backend may round the results of `norm`, `gate` and `attend` to the type
    /// of its weights, since those results go straight into a matrix product.
    type Rows;
    /// What the backend prepares once from a batch and uses in every layer, such as rotary angles and attention tiles.
    type Pass;

    fn is_gpu(&self) -> bool {
        !self.device().is_cpu()
    }
    /// The device of the tensors that `tensor` returns. For CUDA that is the host, so `tensor` and `rows` each cost a
    /// transfer.
    fn device(&self) -> &Device;
    /// Converts activations to a candle tensor.
    fn tensor(&self, x: &Self::Rows) -> Result<Tensor>;
    /// Converts a candle tensor to activations.
    fn rows(&self, x: &Tensor) -> Result<Self::Rows>;
    fn zeros(&self, count: usize, width: usize) -> Result<Self::Rows> {
        self.rows(&Tensor::zeros((count, width), DType::F32, self.device())?)
    }

    fn plan(&self, batch: Batch) -> Result<Self::Pass>;
    /// Looks up each token's row of `matrix`, and multiplies it by the embedding scale.
    fn embed(&self, tokens: &[u32], matrix: &Self::Matrix) -> Result<Self::Rows>;
    /// Multiplies [token, input] by the transpose of `matrix`, which gives [token, output].
    fn matmul(&self, x: &Self::Rows, matrix: &Self::Matrix) -> Result<Self::Rows>;
    fn add(&self, x: Self::Rows, update: &Self::Rows) -> Result<Self::Rows>;
    fn add_bias(&self, x: Self::Rows, bias: &Self::Vector) -> Result<Self::Rows>;
    /// RMSNorm of each row.
    fn norm(&self, x: &Self::Rows, weight: &Self::Vector) -> Result<Self::Rows>;
    /// Adds `update`, the output of attention or the MLP, to the residual stream, after normalising `update` with
    /// `update_norm` if there is one. Returns the new residual stream, and that stream normalised with `norm`.
    fn add_norm(
        &self,
        residual: Self::Rows,
        update: &Self::Rows,
        update_norm: Option<&Self::Vector>,
        norm: &Self::Vector,
    ) -> Result<(Self::Rows, Self::Rows)> {
        let normed_update = update_norm.map(|weight| self.norm(update, weight)).transpose()?;
        let residual = self.add(residual, normed_update.as_ref().unwrap_or(update))?;
        self.norm(&residual, norm).map(|normed| (residual, normed))
    }
    /// Returns a copy of `x`, multiplied by `factor`.
    fn scaled(&self, x: &Self::Rows, factor: f64) -> Result<Self::Rows> {
        self.rows(&if factor == 1.0 { self.tensor(x)? } else { (self.tensor(x)? * factor)? })
    }
    /// Copies the rows at `indexes`, in that order.
    fn select(&self, x: &Self::Rows, indexes: &[u32]) -> Result<Self::Rows>;
    /// Adds row i of `update` to row `indexes[i]` of `x`. No index may appear twice.
    fn add_at(&self, x: Self::Rows, indexes: &[u32], update: &Self::Rows) -> Result<Self::Rows>;
    /// Computes activation(gate) × up from [token, gate ‖ up].
    fn gate(&self, x: &Self::Rows) -> Result<Self::Rows>;

    /// Applies each group's layer to its rows of `x`. Each of `groups` is a layer, and its number of consecutive rows.
    fn apply_groups(&self, x: &Self::Rows, groups: &[(&Affine<Self>, usize)]) -> Result<Self::Rows> {
        self.map_groups(x, groups, |layer, rows| layer.apply(self, rows))
    }
    /// Like `apply_groups`, with any operation that keeps the number of rows.
    fn map_groups(
        &self,
        x: &Self::Rows,
        groups: &[(&Affine<Self>, usize)],
        operation: impl Fn(&Affine<Self>, &Self::Rows) -> Result<Self::Rows>,
    ) -> Result<Self::Rows> {
        let (mut results, mut first) = (Vec::new(), 0);
        for &(layer, count) in groups {
            let rows = self.select(x, &Vec::from_iter(first..first + count as u32))?;
            results.push(self.tensor(&operation(layer, &rows)?)?);
            first += count as u32;
        }
        self.rows(&Tensor::cat(&results, 0)?)
    }
    /// Returns one row for each `per_row` of `picks`: their weighted sum. A pick is a row of `x` and its weight.
    fn mix(&self, x: &Self::Rows, picks: &[(u32, f32)], per_row: usize) -> Result<Self::Rows> {
        let (indexes, weights): (Vec<u32>, Vec<f32>) = picks.iter().copied().unzip();
        let picked = self.tensor(&self.select(x, &indexes)?)?.reshape((picks.len() / per_row, per_row, ()))?;
        let weights = Tensor::new(weights, self.device())?.reshape(((), per_row, 1))?;
        self.rows(&picked.broadcast_mul(&weights)?.sum(1)?)
    }

    /// Normalises and rotates the heads in `projected`, which is [token, queries ‖ keys ‖ values], writes the keys and
    /// values to the KV cache, and computes attention. The result is [token, query heads × head width].
    fn attend(
        &mut self,
        layer: usize,
        projected: Self::Rows,
        head_norms: Option<&HeadNorms<Self::Vector>>,
        sinks: Option<&Self::Vector>,
        pass: &Self::Pass,
    ) -> Result<Self::Rows>;

    /// Caches each token's final hidden state, so that logits can be computed later at any cached position.
    fn store_states(&mut self, states: &Self::Rows, pass: &Self::Pass) -> Result<()>;

    /// The logits at these slots, as [slot, vocabulary], soft-capped if the model caps them. They stay on the device.
    fn logits(&self, slots: &[Slot], head: &Self::Matrix) -> Result<Self::Rows>;
    /// Computes the largest logit and a sum of exponentials for each block of 128 tokens of the vocabulary.
    /// `temperatures` has one value for each row of `logits`.
    fn summarise(&self, logits: &Self::Rows, temperatures: &[f32]) -> Result<BlockSummary>;
    /// Copies to the host the 128 logits of each (row of `logits`, block of the vocabulary) pair, end to end. Logits
    /// past the end of the vocabulary are -∞.
    fn fetch(&self, logits: &Self::Rows, blocks: &[(usize, usize)]) -> Result<Vec<f32>>;
    /// Answers each query. `temperatures` has one value for each row of `logits`, and every row must have a query.
    /// Returns `None` if any logit is NaN or infinite.
    fn read_logits(
        &self,
        logits: &Self::Rows,
        temperatures: &[f32],
        queries: &[LogitsQuery],
    ) -> Result<Option<Vec<Reading>>> {
        read_on_host(&self.summarise(logits, temperatures)?, temperatures, queries, |blocks| self.fetch(logits, blocks))
    }
}

/// A weight matrix and an optional bias, on a backend.
pub struct Affine<B: WeightStore> {
    pub weight: B::Matrix,
    pub bias: Option<B::Vector>,
}

impl<B: Backend> Affine<B> {
    pub fn apply(&self, backend: &B, x: &B::Rows) -> Result<B::Rows> {
        self.apply_with(backend, x, &self.weight)
    }

    /// Applies the layer with `weight` in place of its own weight.
    pub fn apply_with(&self, backend: &B, x: &B::Rows, weight: &B::Matrix) -> Result<B::Rows> {
        let product = backend.matmul(x, weight)?;
        match &self.bias {
            Some(bias) => backend.add_bias(product, bias),
            None => Ok(product),
        }
    }
}

/// What a matrix computes, which tells a backend how much precision its products need.
#[derive(Clone, Copy, PartialEq)]
pub enum MatrixRole {
    Hidden,
    /// The output matrix, or a router. Its results must not be rounded: in bf16, logits near 20 are an eighth apart, so
    /// answer options would often tie.
    Logits,
}

/// The weights of the RMSNorm that some model families apply to queries and to keys (QK-norm).
pub struct HeadNorms<V> {
    pub query: V,
    pub key: V,
}
