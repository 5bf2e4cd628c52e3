//! The attention block: the stacked query, key and value projection, attention itself, and the output projection.
//!
//! RoPE, the sliding window and the KV cache are fused into the backend's `attend`.

use super::{
    hooks::{BackwardHooks, InferenceHooks, Recompute, TrainingHooks},
    linear::{Linear, Module, Proj},
    loader::Loader,
};
use crate::{
    backends::{AttentionContext, Backend, ExampleSpan, HeadNorms, TrainingBackend, WeightStore},
    config::{AttentionConfig, Config},
    weights::WeightSource,
};
use candle_core::Result;

pub struct Attention<B: WeightStore> {
    /// The index of the decoder layer.
    layer: usize,
    pub qkv_proj: Linear<B>,
    head_norms: Option<HeadNorms<B::Vector>>,
    o_proj: Linear<B>,
}

/// The activations that attention's backward pass needs.
pub struct AttentionTape<B: Backend> {
    /// [token, queries ‖ keys ‖ values], before norms and rotations.
    projected: B::Rows,
    /// [token, query heads × width], before any steering.
    heads: B::Rows,
}

/// The attention block's matrix and activation sizes. The `shapes` module explains each, and totals them for the model.
impl AttentionConfig {
    pub(super) fn modules(self, config: &Config) -> Vec<Module> {
        let Config { hidden, heads, .. } = *config;
        let (queries, keys) = (heads.query * heads.width, heads.key_value * heads.width);
        let qkv: &[_] = match self.is_fused {
            true => &[("self_attn.qkv_proj", heads.projected())],
            false => &[("self_attn.q_proj", queries), ("self_attn.k_proj", keys), ("self_attn.v_proj", keys)],
        };
        [Module::stack(Proj::Qkv, hidden, qkv), Module::stack(Proj::O, queries, &[("self_attn.o_proj", hidden)])]
            .concat()
    }

    pub(super) fn matrix_sizes(self, Config { hidden, heads, .. }: &Config) -> [f64; 2] {
        [heads.projected(), heads.query * heads.width].map(|other| *hidden as f64 * other as f64)
    }

    pub(super) fn active_weights(self, config: &Config) -> f64 {
        self.matrix_sizes(config).iter().sum()
    }

    pub(super) fn activation_width(self, config: &Config) -> usize {
        2 * config.heads.projected()
    }

    pub(super) fn tape_width(self, Config { heads, .. }: &Config) -> usize {
        heads.projected() + heads.query * heads.width
    }
}

impl<B: WeightStore> Attention<B> {
    pub(super) fn load(loader: &mut Loader<B, impl WeightSource>, layer: usize) -> domain::Result<Self> {
        let (attention, width) = (loader.config().layers[layer].attention, loader.config().heads.width);
        let mut norm = |name| loader.norm_in_layer(layer, name, width);
        let head_norms = match attention.has_head_norms {
            true => Some(HeadNorms { query: norm("self_attn.q_norm")?, key: norm("self_attn.k_norm")? }),
            false => None,
        };
        let modules = attention.modules(loader.config());
        let qkv_proj = loader.linear((layer, Proj::Qkv), &modules, attention.has_qkv_bias)?;
        let o_proj = loader.linear((layer, Proj::O), &modules, attention.has_output_bias)?;
        Ok(Self { layer, qkv_proj, head_norms, o_proj })
    }
}

impl<B: Backend> Attention<B> {
    /// The forward pass for inference, which reads and extends the KV cache. `x` and the result are [token, hidden].
    pub(super) fn forward(
        &self,
        backend: &mut B,
        hooks: &mut impl InferenceHooks<B>,
        pass: &B::Pass,
        x: &B::Rows,
    ) -> Result<B::Rows> {
        let projected = hooks.project(backend, &self.qkv_proj, x)?;
        let heads = backend.attend(self.layer, projected, self.head_norms.as_ref(), pass)?;
        let heads = hooks.edit_heads(backend, self.layer, heads)?;
        hooks.project(backend, &self.o_proj, &heads)
    }
}

impl<B: TrainingBackend> Attention<B> {
    /// The forward pass for training, over whole examples and without the KV cache.
    pub(super) fn forward_with_tape(
        &self,
        backend: &B,
        hooks: &impl TrainingHooks<B>,
        x: &B::Rows,
    ) -> Result<(B::Rows, AttentionTape<B>)> {
        let projected = hooks.project(backend, &self.qkv_proj, x)?;
        let heads = backend.attend_examples(self.context(hooks.spans()), &projected)?;
        let steered = hooks.steered(backend, self.layer, &heads)?;
        let output = hooks.project(backend, &self.o_proj, steered.as_ref().unwrap_or(&heads))?;
        Ok((output, AttentionTape { projected, heads }))
    }

    /// Takes the gradient of the block's output, and returns the gradient of its `input`.
    pub(super) fn backward(
        &self,
        backend: &B,
        hooks: &mut impl BackwardHooks<B>,
        tape: &AttentionTape<B>,
        gradient: &B::Rows,
        input: Recompute<B>,
    ) -> Result<B::Rows> {
        let AttentionTape { projected, heads } = tape;
        let grad_heads = hooks.project_backward(backend, &self.o_proj, gradient, &|| backend.scaled(heads, 1.0))?;
        let grad_projected =
            backend.attend_examples_backward(self.context(hooks.spans()), projected, heads, &grad_heads)?;
        hooks.project_backward(backend, &self.qkv_proj, &grad_projected, input)
    }

    fn context<'a>(&'a self, spans: &'a [ExampleSpan<B::View>]) -> AttentionContext<'a, B> {
        AttentionContext { index: self.layer, norms: self.head_norms.as_ref(), spans }
    }
}
