//! A linear layer, and the checkpoint's matrices that are stacked to make it.

use crate::backends::{Affine, WeightStore};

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

/// A linear layer that an adapter can change.
pub struct Linear<B: WeightStore> {
    pub id: LinearId,
    pub base: Affine<B>,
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
