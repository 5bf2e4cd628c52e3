//! The operations that inference needs from a device.

mod routing;

pub use routing::Routing;

use crate::{
    config::Config,
    sampling::{BlockSummary, LogitsQuery, Reading, read_on_host},
    scheduler::{Batch, Slot},
    weights::MatrixSource,
};
use candle_core::{DType, Device, Result, Tensor};
use std::ops::Range;

/// Copies a checkpoint's weights to a device. It is separate from [`Backend`] so that a checkpoint can be validated by
/// loading it into a store that discards everything.
pub trait WeightStore {
    /// A weight matrix, [output, input].
    type Matrix;
    /// A bias, or the weight of a norm.
    type Vector;
    /// One projection of all of a layer's experts.
    type Experts;

    fn config(&self) -> &Config;
    fn matrix(&self, source: &dyn MatrixSource, role: MatrixRole) -> Result<Self::Matrix>;
    fn vector(&self, values: Vec<f32>) -> Result<Self::Vector>;
    fn experts(&self, sources: Vec<AffineSource<impl MatrixSource>>) -> Result<Self::Experts>;
}

/// The tensor operations of a forward pass. A backend also owns the KV cache, in which each slot holds one token's keys
/// and values for every layer, and its final hidden state.
pub trait Backend: WeightStore + Sized {
    /// Activations, [token, width], in f32. A backend may round the results of `norm`, `gate` and `attend` to the type
    /// of its weights, since those results go straight into a matrix product, and also its [`MatrixRole::Hidden`]
    /// products.
    type Rows;
    /// What the backend prepares once from a batch and uses in every layer, such as rotary angles and attention tiles.
    type Pass;
    type Routing: Routing<Self>;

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
    /// Adds `update`, the output of attention or the MLP, to the residual stream. The update first gets its bias, then
    /// `update_norm` if there is one, and then the model's `residual_scale`. Returns the new residual stream, and that
    /// stream after `norm` if there is one.
    fn add_norm(
        &self,
        residual: Self::Rows,
        update: Product<Self>,
        update_norm: Option<&Self::Vector>,
        norm: Option<&Self::Vector>,
    ) -> Result<(Self::Rows, Self::Rows)> {
        let (mut update, scale) = (update.biased(self)?, self.config().residual_scale);
        if let Some(weight) = update_norm {
            update = self.norm(&update, weight)?;
        }
        if scale != 1.0 {
            update = self.scaled(&update, scale.into())?;
        }
        let residual = self.add(residual, &update)?;
        let normed = norm.map_or_else(|| self.scaled(&residual, 1.0), |weight| self.norm(&residual, weight))?;
        Ok((residual, normed))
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

    /// Copies some columns of `x`.
    fn columns(&self, x: &Self::Rows, columns: Range<usize>) -> Result<Self::Rows> {
        self.rows(&self.tensor(x)?.narrow(1, columns.start, columns.len())?)
    }
    /// Puts the parts side by side.
    fn join_columns(&self, parts: &[Self::Rows]) -> Result<Self::Rows> {
        self.rows(&Tensor::cat(&parts.iter().map(|part| self.tensor(part)).collect::<Result<Vec<_>>>()?, 1)?)
    }

    /// Adds each adapter's output for `x` to `y`, in the rows that are listed with that adapter. Both have `count`
    /// rows. Each list is in ascending order, and no row is in two.
    fn add_low_ranks(
        &self,
        y: Product<Self>,
        x: &Self::Rows,
        count: usize,
        adapters: &[(&LowRank<Self>, &[u32])],
    ) -> Result<Self::Rows> {
        adapters.iter().try_fold(y.biased(self)?, |y, (low_rank, rows)| match rows.len() == count {
            true => self.add(y, &low_rank.apply(self, x)?),
            false => self.add_at(y, rows, &low_rank.apply(self, &self.select(x, rows)?)?),
        })
    }
    /// Adds each shift, which is one row, to the rows of `heads` that are listed with it. No row is in two lists.
    fn add_shifts(&self, heads: Self::Rows, shifts: &[(&Self::Rows, &[u32])]) -> Result<Self::Rows> {
        let add =
            |heads, &(shift, rows): &(_, &[u32])| self.add_at(heads, rows, &self.select(shift, &vec![0; rows.len()])?);
        shifts.iter().try_fold(heads, add)
    }

    /// Adds the bias to `projected`, which is [token, queries ‖ keys ‖ values], normalises and rotates its heads,
    /// writes the keys and values to the KV cache, and computes attention. The result is [token, query heads × head
    /// width]. The layer's `qk_norm` says how `norms` apply.
    fn attend(
        &mut self,
        layer: usize,
        projected: Product<Self>,
        norms: Option<&HeadNorms<Self::Vector>>,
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

/// A weight matrix and an optional bias, before they are loaded.
pub struct AffineSource<M> {
    pub weight: M,
    pub bias: Option<Vec<f32>>,
}

/// A weight matrix and an optional bias, on a backend.
pub struct Affine<B: WeightStore> {
    pub weight: B::Matrix,
    pub bias: Option<B::Vector>,
}

impl<B: WeightStore> Affine<B> {
    pub fn load(backend: &B, source: AffineSource<impl MatrixSource>, role: MatrixRole) -> Result<Self> {
        let bias = source.bias.map(|values| backend.vector(values)).transpose()?;
        Ok(Self { weight: backend.matrix(&source.weight, role)?, bias })
    }
}

impl<B: Backend> Affine<B> {
    pub fn apply(&self, backend: &B, x: &B::Rows) -> Result<B::Rows> {
        self.apply_with(backend, x, &self.weight)
    }

    /// Applies the layer with `weight` in place of its own weight.
    pub fn apply_with(&self, backend: &B, x: &B::Rows, weight: &B::Matrix) -> Result<B::Rows> {
        Product { rows: backend.matmul(x, weight)?, bias: self.bias.as_ref() }.biased(backend)
    }
}

/// A matrix product, and a bias that has yet to be added to it. A GPU adds the bias in the next operation's kernel.
pub struct Product<'a, B: Backend> {
    pub rows: B::Rows,
    pub bias: Option<&'a B::Vector>,
}

impl<B: Backend> Product<'_, B> {
    pub fn without_bias(rows: B::Rows) -> Self {
        Self { rows, bias: None }
    }

    pub fn biased(self, backend: &B) -> Result<B::Rows> {
        match self.bias {
            Some(bias) => backend.add_bias(self.rows, bias),
            None => Ok(self.rows),
        }
    }
}

/// The LoRA factors of one linear layer, on the device. The layer may stack several modules, such as the query, key and
/// value projections, so their factors are stacked too. Both factors are in f32.
pub struct LowRank<B: Backend> {
    /// The modules' A factors, one below another.
    pub down: B::Matrix,
    /// The modules' B factors times the adapter's scale, as a block-diagonal matrix.
    pub up: B::Matrix,
}

impl<B: Backend> LowRank<B> {
    pub fn apply(&self, backend: &B, x: &B::Rows) -> Result<B::Rows> {
        backend.matmul(&backend.matmul(x, &self.down)?, &self.up)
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
