//! The one decoder. Names follow the checkpoint's keys; activations are f32 and [token, ...], with no batch axis.

use crate::{
    cache::{Cache, Rotation},
    config::Config,
    kernels::{Add, Packed, RmsNorm, SwiGlu},
    scheduler::Batch,
    weights::{EMBEDDING, Weights},
};
use candle_core::{DType, Tensor};
use domain::{Result, error::Context};

pub struct Decoder {
    config: Config,
    embed_tokens: Packed,
    layers: Vec<Layer>,
    norm: RmsNorm,
    /// `None` when it is tied to the embedding.
    lm_head: Option<Packed>,
}

struct Layer {
    input_layernorm: RmsNorm,
    qkv_proj: Packed,
    o_proj: Packed,
    post_attention_layernorm: RmsNorm,
    gate_up_proj: Packed,
    down_proj: Packed,
}

impl Decoder {
    pub fn load(config: Config, weights: Weights) -> Result<Self> {
        let Config { vocabulary, hidden, intermediate, heads, .. } = config;
        let (queries, keys) = (heads.query * heads.width, heads.key_value * heads.width);
        let mut loader = Loader { weights, config: &config };
        let mut layers = Vec::new();
        for index in 0..config.layers {
            let name = |part: &str| format!("model.layers.{index}.{part}.weight");
            let qkv = [
                (name("self_attn.q_proj"), queries),
                (name("self_attn.k_proj"), keys),
                (name("self_attn.v_proj"), keys),
            ];
            let gate_up = [(name("mlp.gate_proj"), intermediate), (name("mlp.up_proj"), intermediate)];
            layers.push(Layer {
                input_layernorm: loader.norm(&name("input_layernorm"))?,
                qkv_proj: loader.stacked(&qkv, hidden)?,
                o_proj: loader.stacked(&[(name("self_attn.o_proj"), hidden)], queries)?,
                post_attention_layernorm: loader.norm(&name("post_attention_layernorm"))?,
                gate_up_proj: loader.stacked(&gate_up, hidden)?,
                down_proj: loader.stacked(&[(name("mlp.down_proj"), hidden)], intermediate)?,
            });
        }
        let embed_tokens = loader.stacked(&[(EMBEDDING.into(), vocabulary)], hidden)?;
        let norm = loader.norm("model.norm.weight")?;
        let lm_head = (!config.tied_embeddings)
            .then(|| loader.stacked(&[("lm_head.weight".into(), vocabulary)], hidden))
            .transpose()?;
        loader.weights.finish()?;
        Ok(Self { config, embed_tokens, layers, norm, lm_head })
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Computes the batch's new tokens into their slots.
    pub fn forward(&self, batch: &Batch, cache: &mut Cache) -> candle_core::Result<()> {
        let rotation = Rotation::new(&self.config, batch);
        let mut stream = self.embed_tokens.rows(&batch.tokens)?; // [token, hidden]
        for (index, layer) in self.layers.iter().enumerate() {
            let projected = stream.apply_op1_no_bwd(&layer.input_layernorm)?.apply_op1_no_bwd(&layer.qkv_proj)?;
            let heads = cache.attend(index, &projected, batch, &rotation)?; // [token, query heads × head width]
            stream = stream.apply_op2_no_bwd(&heads.apply_op1_no_bwd(&layer.o_proj)?, &Add)?;

            let gate_up =
                stream.apply_op1_no_bwd(&layer.post_attention_layernorm)?.apply_op1_no_bwd(&layer.gate_up_proj)?;
            let update = gate_up.apply_op1_no_bwd(&SwiGlu)?.apply_op1_no_bwd(&layer.down_proj)?;
            stream = stream.apply_op2_no_bwd(&update, &Add)?;
        }
        cache.store_states(&stream.apply_op1_no_bwd(&self.norm)?, batch)
    }

    /// [position, hidden] to [position, vocabulary].
    pub fn logits(&self, states: &Tensor) -> candle_core::Result<Tensor> {
        states.apply_op1_no_bwd(self.lm_head.as_ref().unwrap_or(&self.embed_tokens))
    }
}

struct Loader<'a> {
    weights: Weights,
    config: &'a Config,
}

impl Loader<'_> {
    /// Matrices that read the same input, as one: a single product computes them all.
    fn stacked(&mut self, parts: &[(String, usize)], inputs: usize) -> Result<Packed> {
        let parts = parts
            .iter()
            .map(|(name, outputs)| self.weights.take(name, &[*outputs, inputs]))
            .collect::<Result<Vec<_>>>()?;
        Tensor::cat(&parts, 0).and_then(|weight| Packed::new(&weight)).or_failure("cannot pack the weights")
    }

    fn norm(&mut self, name: &str) -> Result<RmsNorm> {
        let weight = self.weights.take(name, &[self.config.hidden])?;
        let weight = weight
            .to_dtype(DType::F32)
            .and_then(|weight| weight.to_vec1())
            .or_failure(format_args!("cannot load `{name}`"))?;
        Ok(RmsNorm { weight, eps: self.config.norm_eps })
    }
}
