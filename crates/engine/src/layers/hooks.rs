//! The points at which code outside a layer takes part in its passes. `overlays` implements the hooks for inference,
//! and `training` implements the others.

use super::linear::Linear;
use crate::backends::{Backend, ExampleSpan, Product, TrainingBackend};
use candle_core::Result;

/// Attention and the MLP apply every linear layer through this trait, so that adapters and unlearned weights apply.
pub trait Projector<B: Backend> {
    fn project(&self, backend: &B, linear: &Linear<B>, x: &B::Rows) -> Result<B::Rows>;
}

/// The hooks of a forward pass for inference.
pub trait InferenceHooks<B: Backend>: Projector<B> {
    /// Like `project`, but may leave the bias for the next operation to add.
    fn product<'a>(&self, backend: &B, linear: &'a Linear<B>, x: &B::Rows) -> Result<Product<'a, B>>;

    /// May read or change attention's output, [token, query heads × width], before the output projection.
    fn edit_heads(&mut self, backend: &B, layer: usize, heads: B::Rows) -> Result<B::Rows>;

    /// May read or change the residual stream, [token, hidden], after a layer. Also returns whether it was changed.
    fn edit_residual(&mut self, backend: &B, layer: usize, residual: B::Rows) -> Result<(B::Rows, bool)>;
}

/// The hooks of a forward pass for training.
pub trait TrainingHooks<B: TrainingBackend>: Projector<B> {
    /// The rows of each example in the pass.
    fn spans(&self) -> &[ExampleSpan<B::View>];

    /// A copy of attention's output with steering added, or `None` if this layer is not steered.
    fn steered(&self, backend: &B, layer: usize, heads: &B::Rows) -> Result<Option<B::Rows>>;
}

/// Recomputes an activation that the forward pass did not save for the backward pass.
pub type Recompute<'a, B> = &'a dyn Fn() -> Result<<B as Backend>::Rows>;

/// The hooks of a backward pass.
pub trait BackwardHooks<B: TrainingBackend> {
    /// The rows of each example in the pass.
    fn spans(&self) -> &[ExampleSpan<B::View>];

    /// Takes the gradient of a linear layer's output, and returns the gradient of its input. If the layer has trained
    /// weights, their gradients are accumulated too. `input` recomputes the layer's input, and is called only in that
    /// case.
    fn project_backward(
        &mut self,
        backend: &B,
        linear: &Linear<B>,
        gradient: &B::Rows,
        input: Recompute<B>,
    ) -> Result<B::Rows>;

    /// Whether the backward pass may stop after `linear`, because nothing before it in the model is trained.
    fn stops_at(&self, linear: &Linear<B>) -> bool;
}
