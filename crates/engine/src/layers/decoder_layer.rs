//! One decoder layer: attention and then an MLP, each between its norms, and each added to the residual stream.

use super::{
    attention::{Attention, AttentionTape},
    hooks::{BackwardHooks, InferenceHooks, TrainingHooks},
    loader::Loader,
    mlp::{Mlp, MlpTape},
};
use crate::{
    backends::{Backend, Product, TrainingBackend, WeightStore},
    config::NormPlacement,
    weights::WeightSource,
};
use candle_core::Result;

pub struct DecoderLayer<B: WeightStore> {
    attention_norms: Norms<B>,
    pub attention: Attention<B>,
    mlp_norms: Norms<B>,
    pub mlp: Mlp<B>,
}

/// The weights of the norms before and after attention, or before and after the MLP.
struct Norms<B: WeightStore> {
    before: Option<B::Vector>,
    after: Option<B::Vector>,
}

/// The activations that a layer's backward pass needs, other than the layer's input.
pub struct LayerTape<B: Backend> {
    pub attention: AttentionTape<B>,
    /// Attention's output, if a norm follows it.
    attention_output: Option<B::Rows>,
    /// The residual stream between attention and the MLP.
    middle: B::Rows,
    mlp: MlpTape<B>,
    /// The MLP's output, if a norm follows it.
    mlp_output: Option<B::Rows>,
}

impl<B: WeightStore> DecoderLayer<B> {
    pub fn load(loader: &mut Loader<B, impl WeightSource>, index: usize) -> domain::Result<Self> {
        let (placement, hidden) = (loader.config().layers[index].norms, loader.config().hidden);
        let mut norms = |before: Option<&str>, after: Option<&str>| -> domain::Result<_> {
            let mut load = |name| loader.norm_in_layer(index, name, hidden);
            Ok(Norms { before: before.map(&mut load).transpose()?, after: after.map(load).transpose()? })
        };
        let [input, post_attention, pre_mlp, post_mlp] =
            ["input_layernorm", "post_attention_layernorm", "pre_feedforward_layernorm", "post_feedforward_layernorm"]
                .map(Some);
        // With `Before`, `post_attention_layernorm` normalises the MLP's input. Otherwise it normalises attention's
        // output.
        let (attention_norms, mlp_norms) = match placement {
            NormPlacement::Before => (norms(input, None)?, norms(post_attention, None)?),
            NormPlacement::After => (norms(None, post_attention)?, norms(None, post_mlp)?),
            NormPlacement::BeforeAndAfter => (norms(input, post_attention)?, norms(pre_mlp, post_mlp)?),
        };
        Ok(Self {
            attention_norms,
            attention: Attention::load(loader, index)?,
            mlp_norms,
            mlp: Mlp::load(loader, index)?,
        })
    }

    /// The weight of the norm on this layer's input, if it has one.
    pub fn input_norm(&self) -> Option<&B::Vector> {
        self.attention_norms.before.as_ref()
    }
}

impl<B: Backend> DecoderLayer<B> {
    /// The forward pass for inference. It takes and returns the residual stream together with its normalised form.
    ///
    /// Backends fuse each addition to the residual stream with the norm that follows it. So the caller has already
    /// applied this layer's input norm, and this layer applies `next_norm`.
    pub fn forward(
        &self,
        backend: &mut B,
        hooks: &mut impl InferenceHooks<B>,
        pass: &B::Pass,
        (mut residual, mut normed): (B::Rows, B::Rows),
        next_norm: Option<&B::Vector>,
    ) -> Result<(B::Rows, B::Rows)> {
        let update = self.attention.forward(backend, hooks, pass, &normed)?;
        (residual, normed) =
            backend.add_norm(residual, update, self.attention_norms.after.as_ref(), self.mlp_norms.before.as_ref())?;
        let update = Product::without_bias(self.mlp.forward(backend, hooks, &normed)?);
        backend.add_norm(residual, update, self.mlp_norms.after.as_ref(), next_norm)
    }
}

impl<B: TrainingBackend> DecoderLayer<B> {
    /// The forward pass for training. `input` and the result are the residual stream.
    pub fn forward_with_tape(
        &self,
        backend: &B,
        hooks: &impl TrainingHooks<B>,
        input: &B::Rows,
    ) -> Result<(B::Rows, LayerTape<B>)> {
        let (update, attention) = self.attention.forward_with_tape(
            backend,
            hooks,
            &normed(backend, input, self.attention_norms.before.as_ref())?,
        )?;
        let (middle, attention_output) = self.attention_norms.add_to_residual(backend, input, update)?;
        let (update, mlp) =
            self.mlp.forward_with_tape(backend, hooks, &normed(backend, &middle, self.mlp_norms.before.as_ref())?)?;
        let (output, mlp_output) = self.mlp_norms.add_to_residual(backend, &middle, update)?;
        Ok((output, LayerTape { attention, attention_output, middle, mlp, mlp_output }))
    }

    /// Takes the gradient of the layer's output, and returns the gradient of its `input`. Returns `None` if the
    /// backward pass stops in this layer's MLP, because no earlier weight is trained.
    pub fn backward(
        &self,
        backend: &B,
        hooks: &mut impl BackwardHooks<B>,
        input: &B::Rows,
        tape: &LayerTape<B>,
        gradient: B::Rows,
    ) -> Result<Option<B::Rows>> {
        let norms = &self.mlp_norms;
        let grad_update = norms.output_backward(backend, tape.mlp_output.as_ref(), &gradient)?;
        let recompute = || normed(backend, &tape.middle, norms.before.as_ref());
        let grad_update = grad_update.as_ref().unwrap_or(&gradient);
        let Some(grad_normed) = self.mlp.backward(backend, hooks, &tape.mlp, grad_update, &recompute)? else {
            return Ok(None);
        };
        let gradient = backend.add(gradient, &norms.input_backward(backend, &tape.middle, grad_normed)?)?;

        let norms = &self.attention_norms;
        let grad_update = norms.output_backward(backend, tape.attention_output.as_ref(), &gradient)?;
        let recompute = || normed(backend, input, norms.before.as_ref());
        let grad_update = grad_update.as_ref().unwrap_or(&gradient);
        let grad_normed = self.attention.backward(backend, hooks, &tape.attention, grad_update, &recompute)?;
        backend.add(gradient, &norms.input_backward(backend, input, grad_normed)?).map(Some)
    }
}

/// Normalises `x`, or copies it if there is no norm.
pub fn normed<B: Backend>(backend: &B, x: &B::Rows, weight: Option<&B::Vector>) -> Result<B::Rows> {
    weight.map_or_else(|| backend.scaled(x, 1.0), |weight| backend.norm(x, weight))
}

/// Multiplies `x` by the model's `residual_scale`. `None` if that is 1. No family has both a scale and output norms.
fn rescaled<B: Backend>(backend: &B, x: &B::Rows) -> Result<Option<B::Rows>> {
    let scale = backend.config().residual_scale;
    (scale != 1.0).then(|| backend.scaled(x, scale.into())).transpose()
}

impl<B: TrainingBackend> Norms<B> {
    /// Adds a block's output to the residual stream, through the output norm if there is one. Returns the sum, and
    /// also `update` if that norm's backward pass will need it.
    fn add_to_residual(&self, backend: &B, residual: &B::Rows, update: B::Rows) -> Result<(B::Rows, Option<B::Rows>)> {
        match &self.after {
            Some(weight) => Ok((backend.add(backend.norm(&update, weight)?, residual)?, Some(update))),
            None => Ok((backend.add(rescaled(backend, &update)?.unwrap_or(update), residual)?, None)),
        }
    }

    /// Takes `gradient` back through the output norm, whose input was `update`, or through the residual scale. `None`
    /// if there is neither.
    fn output_backward(&self, backend: &B, update: Option<&B::Rows>, gradient: &B::Rows) -> Result<Option<B::Rows>> {
        match self.after.as_ref().zip(update) {
            Some((weight, x)) => backend.norm_backward(gradient, x, weight).map(Some),
            None => rescaled(backend, gradient),
        }
    }

    /// Takes `gradient` back through the input norm, if there is one. Its input was `x`.
    fn input_backward(&self, backend: &B, x: &B::Rows, gradient: B::Rows) -> Result<B::Rows> {
        match &self.before {
            Some(weight) => backend.norm_backward(&gradient, x, weight),
            None => Ok(gradient),
        }
    }
}
