//! One decoder layer: attention and then an MLP, each between its norms, and each added to the residual stream.

use super::{
    attention::{Attention, AttentionTape},
    hooks::{BackwardHooks, InferenceHooks, TrainingHooks},
    loader::Loader,
    mlp::{Mlp, MlpTape},
};
use crate::{
    backends::{Backend, TrainingBackend, WeightStore},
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
    before: B::Vector,
    after: Option<B::Vector>,
}

/// The activations that a layer's backward pass needs, other than the layer's input.
pub struct LayerTape<B: Backend> {
    attention: AttentionTape<B>,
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
        let mut norm = |name| loader.norm_in_layer(index, name, hidden);
        let (input, post_attention) = (norm("input_layernorm")?, norm("post_attention_layernorm")?);
        // With `Before`, `post_attention_layernorm` normalises the MLP's input. With `BeforeAndAfter`, it normalises
        // attention's output.
        let (attention_norms, mlp_norms) = match placement {
            NormPlacement::Before => {
                (Norms { before: input, after: None }, Norms { before: post_attention, after: None })
            }
            NormPlacement::BeforeAndAfter => (
                Norms { before: input, after: Some(post_attention) },
                Norms { before: norm("pre_feedforward_layernorm")?, after: Some(norm("post_feedforward_layernorm")?) },
            ),
        };
        Ok(Self {
            attention_norms,
            attention: Attention::load(loader, index)?,
            mlp_norms,
            mlp: Mlp::load(loader, index)?,
        })
    }

    /// The weight of the norm on this layer's input.
    pub fn input_norm(&self) -> &B::Vector {
        &self.attention_norms.before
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
        next_norm: &B::Vector,
    ) -> Result<(B::Rows, B::Rows)> {
        let update = self.attention.forward(backend, hooks, pass, &normed)?;
        (residual, normed) =
            backend.add_norm(residual, &update, self.attention_norms.after.as_ref(), &self.mlp_norms.before)?;
        let update = self.mlp.forward(backend, hooks, &normed)?;
        backend.add_norm(residual, &update, self.mlp_norms.after.as_ref(), next_norm)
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
        let (update, attention) =
            self.attention.forward_with_tape(backend, hooks, &backend.norm(input, &self.attention_norms.before)?)?;
        let (middle, attention_output) = self.attention_norms.add_to_residual(backend, input, update)?;
        let (update, mlp) =
            self.mlp.forward_with_tape(backend, hooks, &backend.norm(&middle, &self.mlp_norms.before)?)?;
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
        let through_norm = norms.output_norm_backward(backend, tape.mlp_output.as_ref(), &gradient)?;
        let grad_update = through_norm.as_ref().unwrap_or(&gradient);
        let normed = || backend.norm(&tape.middle, &norms.before);
        let Some(grad_normed) = self.mlp.backward(backend, hooks, &tape.mlp, grad_update, &normed)? else {
            return Ok(None);
        };
        let gradient = backend.add(gradient, &backend.norm_backward(&grad_normed, &tape.middle, &norms.before)?)?;

        let norms = &self.attention_norms;
        let through_norm = norms.output_norm_backward(backend, tape.attention_output.as_ref(), &gradient)?;
        let grad_update = through_norm.as_ref().unwrap_or(&gradient);
        let normed = || backend.norm(input, &norms.before);
        let grad_normed = self.attention.backward(backend, hooks, &tape.attention, grad_update, &normed)?;
        backend.add(gradient, &backend.norm_backward(&grad_normed, input, &norms.before)?).map(Some)
    }
}

impl<B: TrainingBackend> Norms<B> {
    /// Adds a block's output to the residual stream, through the output norm if there is one. Returns the sum, and
    /// also `update` if that norm's backward pass will need it.
    fn add_to_residual(&self, backend: &B, residual: &B::Rows, update: B::Rows) -> Result<(B::Rows, Option<B::Rows>)> {
        match &self.after {
            Some(weight) => Ok((backend.add(backend.norm(&update, weight)?, residual)?, Some(update))),
            None => Ok((backend.add(update, residual)?, None)),
        }
    }

    /// Takes `gradient` back through the output norm, whose input was `update`. `None` if there is no such norm.
    fn output_norm_backward(
        &self,
        backend: &B,
        update: Option<&B::Rows>,
        gradient: &B::Rows,
    ) -> Result<Option<B::Rows>> {
        self.after.as_ref().zip(update).map(|(weight, x)| backend.norm_backward(gradient, x, weight)).transpose()
    }
}
