//! The one decoder, for every family and device. Names follow the checkpoint's keys.

use crate::{
    backend::{Backend, HeadNorms, Holder, Purpose},
    config::{Config, Heads},
    scheduler::Batch,
    tree::Slot,
    weights::{EMBEDDING, Source, Weights},
};
use domain::{Result, error::Context};

const LM_HEAD: &str = "lm_head.weight";

pub struct Decoder<B: Holder> {
    pub backend: B,
    embed_tokens: B::Matrix,
    layers: Vec<Layer<B>>,
    norm: B::Vector,
    /// `None` when it is tied to the embedding.
    lm_head: Option<B::Matrix>,
}

struct Layer<B: Holder> {
    attention_norms: Norms<B>,
    qkv_proj: Linear<B>,
    head_norms: Option<HeadNorms<B::Vector>>,
    o_proj: Linear<B>,
    mlp_norms: Norms<B>,
    gate_up_proj: Linear<B>,
    down_proj: Linear<B>,
}

/// Those around attention, or around the MLP.
struct Norms<B: Holder> {
    before: B::Vector,
    after: Option<B::Vector>,
}

struct Linear<B: Holder> {
    weight: B::Matrix,
    bias: Option<B::Vector>,
}

impl<B: Holder> Decoder<B> {
    pub fn load(backend: B, weights: Weights) -> Result<Self> {
        let mut loader = Loader { config: backend.config().clone(), backend, weights };
        let Config { vocabulary, hidden, parts, .. } = loader.config;
        let layers = (0..loader.config.layers.len()).map(|index| loader.layer(index)).collect::<Result<_>>()?;
        let norm = loader.norm("model.norm", hidden)?;
        let embedding = loader.weights.stacked(&[(EMBEDDING.into(), vocabulary)], hidden)?;
        let (embed_tokens, lm_head) = if parts.tied_embeddings {
            (loader.matrix(&embedding, Purpose::Logits)?, None)
        } else {
            let head = loader.weights.stacked(&[(LM_HEAD.into(), vocabulary)], hidden)?;
            (loader.matrix(&embedding, Purpose::Hidden)?, Some(loader.matrix(&head, Purpose::Logits)?))
        };
        loader.weights.finish()?;
        Ok(Self { backend: loader.backend, embed_tokens, layers, norm, lm_head })
    }
}

impl<B: Backend> Decoder<B> {
    /// Computes the batch's new tokens into their slots.
    pub fn forward(&mut self, batch: Batch) -> candle_core::Result<()> {
        let on = &mut self.backend;
        let mut stream = on.embed(&batch.tokens, &self.embed_tokens)?; // [token, hidden]
        let pass = on.plan(batch)?;
        for (index, layer) in self.layers.iter().enumerate() {
            let projected = layer.qkv_proj.apply(on, &on.norm(&stream, &layer.attention_norms.before)?)?;
            let heads = on.attend(index, projected, layer.head_norms.as_ref(), &pass)?; // [token, heads × width]
            stream = layer.attention_norms.add(on, stream, layer.o_proj.apply(on, &heads)?)?;

            let gate_up = layer.gate_up_proj.apply(on, &on.norm(&stream, &layer.mlp_norms.before)?)?;
            stream = layer.mlp_norms.add(on, stream, layer.down_proj.apply(on, &on.gate(&gate_up)?)?)?;
        }
        on.keep_states(&on.norm(&stream, &self.norm)?, &pass)
    }

    pub fn logits(&self, slots: &[Slot]) -> candle_core::Result<B::Rows> {
        self.backend.logits(slots, self.lm_head.as_ref().unwrap_or(&self.embed_tokens))
    }
}

impl<B: Backend> Linear<B> {
    fn apply(&self, on: &B, x: &B::Rows) -> candle_core::Result<B::Rows> {
        let product = on.product(x, &self.weight)?;
        match &self.bias {
            Some(bias) => on.add_bias(product, bias),
            None => Ok(product),
        }
    }
}

impl<B: Backend> Norms<B> {
    /// Adds their block's result to the stream.
    fn add(&self, on: &B, stream: B::Rows, update: B::Rows) -> candle_core::Result<B::Rows> {
        match &self.after {
            Some(weight) => on.add(stream, &on.norm(&update, weight)?),
            None => on.add(stream, &update),
        }
    }
}

/// Whether the weights are exactly those that the configuration implies, by their names, shapes and types.
/// A tied model's spare copy of its embedding is dropped here, so that loading need not compare the two again.
pub fn check_weights(config: &Config, weights: &mut Weights) -> Result<()> {
    if config.parts.tied_embeddings {
        let embedding = weights.clone().stacked(&[(EMBEDDING.into(), config.vocabulary)], config.hidden)?;
        weights.drop_copy(LM_HEAD, &embedding)?;
    }
    Decoder::load(Nowhere(config), weights.clone()).map(drop)
}

struct Nowhere<'a>(&'a Config);

impl Holder for Nowhere<'_> {
    type Matrix = ();
    type Vector = ();

    fn config(&self) -> &Config {
        self.0
    }

    fn matrix(&self, _: &dyn Source, _: Purpose) -> candle_core::Result<()> {
        Ok(())
    }

    fn vector(&self, _: Vec<f32>) -> candle_core::Result<()> {
        Ok(())
    }
}

struct Loader<B> {
    backend: B,
    weights: Weights,
    config: Config,
}

impl<B: Holder> Loader<B> {
    fn layer(&mut self, index: usize) -> Result<Layer<B>> {
        let Config { hidden, intermediate, heads, parts, .. } = self.config;
        let Heads { query, key_value, width } = heads;
        let name = |part: &str| format!("model.layers.{index}.{part}");
        let (qkv, gate_up) = if parts.fused {
            (vec![("self_attn.qkv_proj", heads.projected())], vec![("mlp.gate_up_proj", 2 * intermediate)])
        } else {
            let (queries, keys) = (query * width, key_value * width);
            (
                vec![("self_attn.q_proj", queries), ("self_attn.k_proj", keys), ("self_attn.v_proj", keys)],
                vec![("mlp.gate_proj", intermediate), ("mlp.up_proj", intermediate)],
            )
        };
        let mut norm = |part: &str, length: usize| self.norm(&name(part), length);
        let (input, post_attention) = (norm("input_layernorm", hidden)?, norm("post_attention_layernorm", hidden)?);
        // The same name means the MLP's input norm in one layout, and attention's output norm in the other.
        let (attention_norms, mlp_norms) = if parts.output_norms {
            let before = norm("pre_feedforward_layernorm", hidden)?;
            let after = Some(norm("post_feedforward_layernorm", hidden)?);
            (Norms { before: input, after: Some(post_attention) }, Norms { before, after })
        } else {
            (Norms { before: input, after: None }, Norms { before: post_attention, after: None })
        };
        let head_norms = match parts.head_norms {
            true => Some(HeadNorms { query: norm("self_attn.q_norm", width)?, key: norm("self_attn.k_norm", width)? }),
            false => None,
        };
        let mut linear = |stack: &[(&str, usize)], inputs: usize, has_bias: bool| {
            let named = |kind: &str| -> Vec<_> {
                stack.iter().map(|(part, outputs)| (format!("{}.{kind}", name(part)), *outputs)).collect()
            };
            let source = self.weights.stacked(&named("weight"), inputs)?;
            let bias = has_bias.then(|| self.bias(&named("bias"))).transpose()?;
            Ok(Linear { weight: self.matrix(&source, Purpose::Hidden)?, bias })
        };
        Ok(Layer {
            attention_norms,
            qkv_proj: linear(&qkv, hidden, parts.qkv_bias)?,
            head_norms,
            o_proj: linear(&[("self_attn.o_proj", hidden)], query * width, parts.o_bias)?,
            mlp_norms,
            gate_up_proj: linear(&gate_up, hidden, parts.mlp_bias)?,
            down_proj: linear(&[("mlp.down_proj", hidden)], intermediate, parts.mlp_bias)?,
        })
    }

    fn matrix(&self, source: &dyn Source, purpose: Purpose) -> Result<B::Matrix> {
        self.backend.matrix(source, purpose).or_failure("cannot load the weights")
    }

    fn bias(&mut self, parts: &[(String, usize)]) -> Result<B::Vector> {
        let parts = parts.iter().map(|(name, length)| self.weights.vector(name, *length));
        self.backend.vector(parts.collect::<Result<Vec<_>>>()?.concat()).or_failure("cannot load the weights")
    }

    fn norm(&mut self, name: &str, length: usize) -> Result<B::Vector> {
        let stored = self.weights.vector(&format!("{name}.weight"), length)?;
        let weight = stored.into_iter().map(|weight| self.config.norm_offset + weight).collect();
        self.backend.vector(weight).or_failure("cannot load the weights")
    }
}
