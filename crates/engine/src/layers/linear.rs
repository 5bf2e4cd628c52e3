//! A linear layer, and the checkpoint's matrices that are stacked to make it.

use crate::backends::{Backend, WeightStore};
use candle_core::Result;

/// Names one of a decoder layer's linear layers. Projections that read the same input are stacked into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Proj {
    Qkv,
    O,
    GateUp,
    Down,
}

/// Names a linear layer in the whole model, by the index of its decoder layer and its projection.
pub type LinearId = (usize, Proj);

pub struct Linear<B: WeightStore> {
    pub id: LinearId,
    pub weight: B::Matrix,
    pub(super) bias: Option<B::Vector>,
}

impl<B: Backend> Linear<B> {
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

/// A matrix as the checkpoint stores it, such as `q_proj`. It gives a range of the outputs of one [`Linear`].
#[derive(Clone, Copy, Debug)]
pub struct Module {
    pub proj: Proj,
    /// The module's name within its decoder layer, such as `self_attn.q_proj`.
    pub name: &'static str,
    pub inputs: usize,
    pub outputs: usize,
    /// The index of this module's first output among those of the linear layer.
    pub first: usize,
    /// The number of outputs of the whole linear layer.
    pub stacked_outputs: usize,
}

impl Module {
    /// The modules of one linear layer. Each of `parts` is a module's name and its number of outputs.
    pub(super) fn stack(proj: Proj, inputs: usize, parts: &[(&'static str, usize)]) -> Vec<Self> {
        let (stacked_outputs, mut end) = (parts.iter().map(|(_, outputs)| outputs).sum(), 0);
        let module = |&(name, outputs): &(&'static str, usize)| {
            end += outputs;
            Self { proj, name, inputs, outputs, first: end - outputs, stacked_outputs }
        };
        parts.iter().map(module).collect()
    }
}
