//! Takes tensors from a checkpoint by name, and puts them on a backend.

use super::linear::{Linear, LinearId, Module};
use crate::{
    backends::{Affine, MatrixRole, WeightStore},
    config::Config,
    weights::{MatrixSource, WeightSource},
};
use domain::{Result, error::Context};

const LOADING: &str = "cannot load the weights";

pub struct Loader<B, W> {
    pub backend: B,
    pub weights: W,
}

impl<B: WeightStore, W: WeightSource> Loader<B, W> {
    pub fn config(&self) -> &Config {
        self.backend.config()
    }

    pub fn matrix(&self, source: &dyn MatrixSource, role: MatrixRole) -> Result<B::Matrix> {
        self.backend.matrix(source, role).or_failure(LOADING)
    }

    /// Loads the weight of the norm called `name`, adds the configuration's `norm_offset` to it, and multiplies it by
    /// `factor`.
    pub fn norm(&mut self, name: &str, length: usize, factor: f32) -> Result<B::Vector> {
        let stored = self.weights.vector(&format!("{name}.weight"), length)?;
        let weight = stored.into_iter().map(|weight| (self.config().norm_offset + weight) * factor).collect();
        self.backend.vector(weight).or_failure(LOADING)
    }

    /// Loads a norm whose `name` is relative to a decoder layer.
    pub(super) fn norm_in_layer(&mut self, layer: usize, name: &str, length: usize) -> Result<B::Vector> {
        self.norm(&format!("model.layers.{layer}.{name}"), length, 1.0)
    }

    /// Loads the linear layer `id` by stacking those of `modules` that belong to it.
    pub(super) fn linear(&mut self, id: LinearId, modules: &[Module], has_bias: bool) -> Result<Linear<B>> {
        let (layer, proj) = id;
        let stack: Vec<&Module> = modules.iter().filter(|module| module.proj == proj).collect();
        let parts = Vec::from_iter(stack.iter().map(|module| (module.name.into(), module.outputs)));
        Ok(Linear { id, base: self.affine(layer, &parts, stack[0].inputs, has_bias, MatrixRole::Hidden)? })
    }

    /// Loads some of a decoder layer's modules, stacked. Each of `parts` is a module's name and its number of outputs.
    pub(super) fn affine(
        &mut self,
        layer: usize,
        parts: &[(String, usize)],
        inputs: usize,
        has_bias: bool,
        role: MatrixRole,
    ) -> Result<Affine<B>> {
        let named = |kind: &str| -> Vec<_> {
            parts.iter().map(|(name, outputs)| (format!("model.layers.{layer}.{name}.{kind}"), *outputs)).collect()
        };
        let source = self.weights.stacked(&named("weight"), inputs)?;
        let bias = has_bias.then(|| self.vector(&named("bias"))).transpose()?;
        Ok(Affine { weight: self.matrix(&source, role)?, bias })
    }

    /// Loads some vectors, end to end. Each of `parts` is a tensor's name and its length.
    pub(super) fn vector(&mut self, parts: &[(String, usize)]) -> Result<B::Vector> {
        let parts = parts.iter().map(|(name, length)| self.weights.vector(name, *length));
        self.backend.vector(parts.collect::<Result<Vec<_>>>()?.concat()).or_failure(LOADING)
    }
}
