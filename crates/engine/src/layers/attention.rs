//! The attention block: the stacked query, key and value projection, attention itself, and the output projection.
//!
//! RoPE, the sliding window and the KV cache are fused into the backend's `attend`.

use super::{
    hooks::{BackwardHooks, InferenceHooks, Recompute, TrainingHooks},
    linear::{Linear, Module, Proj},
    loader::Loader,
};
use crate::{
    backends::{
        AttentionContext, AttentionRow, Backend, ExampleSpan, HeadNorms, Product, TrainingBackend, WeightStore,
        each_attention_row, qk_norm,
    },
    config::{AttentionConfig, Config, QkNorm},
    weights::WeightSource,
};
use candle_core::Result;

pub struct Attention<B: WeightStore> {
    /// The index of the decoder layer.
    layer: usize,
    pub qkv_proj: Linear<B>,
    /// A model has at most one of these two kinds of QK-norm.
    head_norms: Option<HeadNorms<B::Vector>>,
    whole_norms: Option<HeadNorms<B::Vector>>,
    /// One score for each query head.
    sinks: Option<B::Vector>,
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
        let (attention, heads) = (loader.config().layers[layer].attention, loader.config().heads);
        let mut norms = |queries: usize, keys: usize| -> domain::Result<_> {
            let mut norm = |name, count| loader.norm_in_layer(layer, name, count * heads.width);
            Ok(Some(HeadNorms { query: norm("self_attn.q_norm", queries)?, key: norm("self_attn.k_norm", keys)? }))
        };
        let (head_norms, whole_norms) = match attention.qk_norm {
            QkNorm::None => (None, None),
            QkNorm::EachHead => (norms(1, 1)?, None),
            QkNorm::AllHeads => (None, norms(heads.query, heads.key_value)?),
        };
        let sinks = format!("model.layers.{layer}.self_attn.sinks");
        let sinks = attention.has_sinks.then(|| loader.vector(&sinks, heads.query)).transpose()?;
        let modules = attention.modules(loader.config());
        let qkv_proj = loader.linear((layer, Proj::Qkv), &modules, attention.has_qkv_bias)?;
        let o_proj = loader.linear((layer, Proj::O), &modules, attention.has_output_bias)?;
        Ok(Self { layer, qkv_proj, head_norms, whole_norms, sinks, o_proj })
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
    ) -> Result<Product<'_, B>> {
        let (projected, norms) =
            (hooks.product(backend, &self.qkv_proj, x)?, self.head_norms.as_ref().or(self.whole_norms.as_ref()));
        let heads = backend.attend(self.layer, projected, norms, self.sinks.as_ref(), pass)?;
        let heads = hooks.edit_heads(backend, self.layer, heads)?;
        hooks.product(backend, &self.o_proj, &heads)
    }
}

impl<B: TrainingBackend> Attention<B> {
    /// The projections after the norms over all heads. `None` if the model has no such norms.
    fn normed(&self, backend: &B, projected: &B::Rows) -> Result<Option<B::Rows>> {
        self.whole_norms.as_ref().map(|norms| qk_norm::forward(backend, norms, projected)).transpose()
    }

    /// The forward pass for training, over whole examples and without the KV cache.
    pub(super) fn forward_with_tape(
        &self,
        backend: &B,
        hooks: &impl TrainingHooks<B>,
        x: &B::Rows,
    ) -> Result<(B::Rows, AttentionTape<B>)> {
        let projected = hooks.project(backend, &self.qkv_proj, x)?;
        let normed = self.normed(backend, &projected)?;
        let heads = backend.attend_examples(self.context(hooks.spans()), normed.as_ref().unwrap_or(&projected))?;
        let steered = hooks.steered(backend, self.layer, &heads)?;
        let output = hooks.project(backend, &self.o_proj, steered.as_ref().unwrap_or(&heads))?;
        Ok((output, AttentionTape { projected, heads }))
    }

    /// Passes every row of the attention weights behind `tape` to `read`. The pass must have one example.
    pub fn each_row(&self, backend: &B, tape: &AttentionTape<B>, read: impl FnMut(AttentionRow)) -> Result<()> {
        let normed = self.normed(backend, &tape.projected)?;
        each_attention_row(backend, self.context(&[]), normed.as_ref().unwrap_or(&tape.projected), read)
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
        let (context, normed) = (self.context(hooks.spans()), self.normed(backend, projected)?);
        let mut grad_projected =
            backend.attend_examples_backward(context, normed.as_ref().unwrap_or(projected), heads, &grad_heads)?;
        if let Some(norms) = &self.whole_norms {
            grad_projected = qk_norm::backward(backend, norms, projected, &grad_projected)?;
        }
        hooks.project_backward(backend, &self.qkv_proj, &grad_projected, input)
    }

    fn context<'a>(&'a self, spans: &'a [ExampleSpan<B::View>]) -> AttentionContext<'a, B> {
        AttentionContext { index: self.layer, norms: self.head_norms.as_ref(), sinks: self.sinks.as_ref(), spans }
    }
}
