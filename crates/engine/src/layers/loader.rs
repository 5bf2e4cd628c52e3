//! Takes tensors from a checkpoint by name, and puts them on a backend.

use super::linear::{Linear, LinearId, Module};
use crate::{
    backends::{Affine, AffineSource, MatrixRole, WeightStore},
    config::{Config, ExpertsConfig},
    errors::failed_in,
    weights::{MatrixSource, WeightSource},
};
use domain::Result;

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
        self.backend.matrix(source, role).map_err(failed_in(LOADING))
    }

    /// Loads the weight of the norm called `name`, adds the configuration's `norm_offset` to it, and multiplies it by
    /// `factor`.
    pub fn norm(&mut self, name: &str, length: usize, factor: f32) -> Result<B::Vector> {
        let stored = self.weights.vector(&format!("{name}.weight"), length)?;
        let weight = stored.into_iter().map(|weight| (self.config().norm_offset + weight) * factor).collect();
        self.backend.vector(weight).map_err(failed_in(LOADING))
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
        let source = self.stacked(layer, parts, inputs, has_bias)?;
        Affine::load(&self.backend, source, role).map_err(failed_in(LOADING))
    }

    /// Loads one projection of all of a layer's experts. It stacks the modules in `names`, which have `outputs` each.
    pub(super) fn experts(
        &mut self,
        layer: usize,
        config: ExpertsConfig,
        names: &[&str],
        (outputs, inputs): (usize, usize),
    ) -> Result<B::Experts> {
        let source = |expert| {
            let parts = names.iter().map(|name| (format!("mlp.experts.{expert}.{name}"), outputs));
            self.stacked(layer, &Vec::from_iter(parts), inputs, config.has_bias)
        };
        let sources = (0..config.count).map(source).collect::<Result<_>>()?;
        self.backend.experts(sources).map_err(failed_in(LOADING))
    }

    fn stacked(
        &mut self,
        layer: usize,
        parts: &[(String, usize)],
        inputs: usize,
        has_bias: bool,
    ) -> Result<AffineSource<W::Matrix>> {
        let named = |kind: &str| -> Vec<_> {
            parts.iter().map(|(name, outputs)| (format!("model.layers.{layer}.{name}.{kind}"), *outputs)).collect()
        };
        let weight = self.weights.stacked(&named("weight"), inputs)?;
        let biases = named("bias").into_iter().map(|(name, length)| self.weights.vector(&name, length));
        let biases = has_bias.then(|| biases.collect::<Result<Vec<_>>>()).transpose()?;
        Ok(AffineSource { weight, bias: biases.map(|biases| biases.concat()) })
    }

    pub(super) fn vector(&mut self, name: &str, length: usize) -> Result<B::Vector> {
        self.backend.vector(self.weights.vector(name, length)?).map_err(failed_in(LOADING))
    }
}
