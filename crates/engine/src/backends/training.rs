//! The operations that training needs from a device, in addition to those for inference.

use super::{
    adam::Adam,
    inference::{Backend, HeadNorms, Routing},
};
use candle_core::{Result, Tensor};
use std::ops::Range;

/// What one layer's attention needs to know about a training pass.
pub struct AttentionContext<'a, B: TrainingBackend> {
    /// The layer's index.
    pub index: usize,
    pub norms: Option<&'a HeadNorms<B::Vector>>,
    pub sinks: Option<&'a B::Vector>,
    pub spans: &'a [ExampleSpan<B::View>],
}

/// A backend that can train. Each `_backward` method takes the gradient of an operation's output, and returns the
/// gradient of its input.
pub trait TrainingBackend: Backend<Routing: RoutingBackward<Self>> {
    /// What attention prepares once for an example and uses in every layer.
    type View;

    /// Prepares attention for one example. Its tokens before `queries` serve only as keys and values.
    fn view(&self, queries: Range<usize>) -> Result<Self::View>;
    /// Attention within each example, without the KV cache. `projected` is [row, queries ‖ keys ‖ values], before norms
    /// and rotations. The result is [row, query heads × width].
    fn attend_examples(&self, layer: AttentionContext<Self>, projected: &Self::Rows) -> Result<Self::Rows>;
    /// `attended` is the result of `attend_examples`.
    fn attend_examples_backward(
        &self,
        layer: AttentionContext<Self>,
        projected: &Self::Rows,
        attended: &Self::Rows,
        gradient: &Self::Rows,
    ) -> Result<Self::Rows>;
    /// Converts a bias or the weight of a norm to a candle tensor.
    fn vector_tensor(&self, vector: &Self::Vector) -> Result<Tensor>;
    /// Copies a weight matrix to f32, so that it can be trained.
    fn matrix_to_f32(&self, matrix: &Self::Matrix) -> Result<Self::Rows>;
    /// Converts trained f32 weights back to a matrix. If they have not changed, its products must equal those of
    /// `original` bit for bit.
    fn matrix_from_f32(&self, weights: &Self::Rows, original: &Self::Matrix) -> Result<Self::Matrix>;
    fn adam_step(
        &self,
        adam: Adam,
        weight: &mut Self::Rows,
        moments: &mut [Self::Rows; 2],
        gradient: &Self::Rows,
    ) -> Result<()>;
    /// Sums the outer products of the rows of [token, a] and [token, b], which gives [a, b].
    fn outer_product(&self, left: &Self::Rows, right: &Self::Rows) -> Result<Self::Rows>;
    fn matmul_backward(&self, gradient: &Self::Rows, matrix: &Self::Matrix) -> Result<Self::Rows>;
    fn norm_backward(&self, gradient: &Self::Rows, x: &Self::Rows, weight: &Self::Vector) -> Result<Self::Rows>;
    fn gate_backward(&self, gradient: &Self::Rows, x: &Self::Rows) -> Result<Self::Rows>;
    /// Returns the cross-entropy of each of `targets`, and the gradient of their sum. `logits` must not have been
    /// soft-capped yet.
    fn cross_entropy(&self, logits: Self::Rows, targets: &[u32]) -> Result<(Vec<f64>, Self::Rows)>;
    /// Returns KL(original ‖ current) for each row, and the gradient of their sum times `weight`. Neither set of logits
    /// may have been soft-capped yet.
    fn kl_divergence(&self, logits: Self::Rows, original: &Self::Rows, weight: f64) -> Result<(Vec<f64>, Self::Rows)>;
}

/// The backward pass of a [`Routing`].
pub trait RoutingBackward<B: Backend>: Routing<B> {
    /// Takes the gradient of the result of `apply`, and returns the gradient of its input.
    fn apply_backward(&self, backend: &B, experts: &B::Experts, gradient: &B::Rows) -> Result<B::Rows>;
    /// Takes the gradient of the result of `mix`, spread to the picks, and the `outputs` that were mixed. Returns the
    /// gradient of the router's logits, [token, expert].
    fn logits_backward(&self, backend: &B, gradient: &B::Rows, outputs: &B::Rows) -> Result<B::Rows>;
}

/// The rows of a training pass that belong to one example.
pub struct ExampleSpan<V> {
    /// The number of leading tokens that the example shares with the pass's first example. They are the pass's first
    /// rows.
    pub shared: usize,
    /// The rows of the example's other tokens.
    pub rows: Range<usize>,
    pub view: V,
}

impl<V> ExampleSpan<V> {
    pub fn new(backend: &impl TrainingBackend<View = V>, shared: usize, rows: Range<usize>) -> Result<Self> {
        Ok(Self { view: backend.view(shared..shared + rows.len())?, shared, rows })
    }

    /// The example's length, including its shared tokens.
    pub fn tokens(&self) -> usize {
        self.shared + self.rows.len()
    }

    /// The row of an unshared token.
    pub fn row(&self, token: usize) -> u32 {
        (self.rows.start + token - self.shared) as u32
    }
}

/// The number of queries that attention in training processes at a time. A block of queries is scored only against keys
/// up to its last query, so a small block computes fewer masked scores. A large block needs fewer kernel launches.
pub fn query_block(is_gpu: bool) -> usize {
    if is_gpu { 512 } else { 64 }
}
