//! The one decoder, for every family and device. Names follow the checkpoint's keys.

use crate::{
    backend::{Backend, HeadNorms, Holder, Purpose},
    config::{Config, Heads},
    overlays::Laid,
    scheduler::Batch,
    tree::Slot,
    weights::{EMBEDDING, Source, Tensors, Weights},
};
use domain::{Result, error::Context};

const LM_HEAD: &str = "lm_head.weight";

pub struct Decoder<B: Holder> {
    pub backend: B,
    pub embed_tokens: B::Matrix,
    pub layers: Vec<Layer<B>>,
    pub norm: B::Vector,
    /// `None` when it is tied to the embedding.
    lm_head: Option<B::Matrix>,
}

pub struct Layer<B: Holder> {
    pub attention_norms: Norms<B>,
    pub head_norms: Option<HeadNorms<B::Vector>>,
    pub mlp_norms: Norms<B>,
    /// By [`Proj`].
    pub linears: [Linear<B>; 4],
}

/// One of a layer's products.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Proj {
    Qkv,
    O,
    GateUp,
    Down,
}

/// Those around attention, or around the MLP.
pub struct Norms<B: Holder> {
    pub before: B::Vector,
    pub after: Option<B::Vector>,
}

pub struct Linear<B: Holder> {
    pub weight: B::Matrix,
    bias: Option<B::Vector>,
}

/// A matrix as the checkpoint has it, which is some of the outputs of one product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Module {
    pub proj: Proj,
    /// The first of the product's outputs that is its own.
    pub first: usize,
    pub outputs: usize,
    pub inputs: usize,
    pub name: &'static str,
}

/// Those of one layer, in order.
pub fn modules(config: &Config) -> Vec<Module> {
    let Config { hidden, intermediate, heads, .. } = *config;
    let (queries, keys) = (heads.query * heads.width, heads.key_value * heads.width);
    let mut all =
        vec![(Proj::O, 0, hidden, queries, "self_attn.o_proj"), (Proj::Down, 0, hidden, intermediate, "mlp.down_proj")];
    if config.parts.fused {
        all.push((Proj::Qkv, 0, heads.projected(), hidden, "self_attn.qkv_proj"));
        all.push((Proj::GateUp, 0, 2 * intermediate, hidden, "mlp.gate_up_proj"));
    } else {
        all.extend([
            (Proj::Qkv, 0, queries, hidden, "self_attn.q_proj"),
            (Proj::Qkv, queries, keys, hidden, "self_attn.k_proj"),
            (Proj::Qkv, queries + keys, keys, hidden, "self_attn.v_proj"),
            (Proj::GateUp, 0, intermediate, hidden, "mlp.gate_proj"),
            (Proj::GateUp, intermediate, intermediate, hidden, "mlp.up_proj"),
        ]);
    }
    all.sort();
    all.into_iter().map(|(proj, first, outputs, inputs, name)| Module { proj, first, outputs, inputs, name }).collect()
}

impl<B: Holder> Decoder<B> {
    pub fn load(backend: B, weights: impl Tensors) -> Result<Self> {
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
    /// Computes the batch's new tokens into their slots, each under what is laid over it.
    pub fn forward(&mut self, batch: Batch, laid: &mut Laid<B>) -> candle_core::Result<()> {
        let on = &mut self.backend;
        let mut stream = on.embed(&batch.tokens, &self.embed_tokens)?; // [token, hidden]
        let pass = on.plan(batch)?;
        let mut normed = on.norm(&stream, &self.layers[0].attention_norms.before)?;
        for (index, layer) in self.layers.iter().enumerate() {
            let project = |on: &B, laid: &Laid<B>, proj: Proj, x: &B::Rows| {
                laid.project(on, (index, proj), &layer.linears[proj as usize], x)
            };
            let projected = project(on, laid, Proj::Qkv, &normed)?;
            let heads = on.attend(index, projected, layer.head_norms.as_ref(), &pass)?; // [token, heads × width]
            let heads = laid.steer(on, index, heads)?;
            let (attended, after) = (project(on, laid, Proj::O, &heads)?, layer.attention_norms.after.as_ref());
            (stream, normed) = on.add_norm(stream, &attended, after, &layer.mlp_norms.before)?;

            let gated = on.gate(&project(on, laid, Proj::GateUp, &normed)?)?;
            let (fed, after) = (project(on, laid, Proj::Down, &gated)?, layer.mlp_norms.after.as_ref());
            let next_norm = self.layers.get(index + 1).map_or(&self.norm, |next| &next.attention_norms.before);
            (stream, normed) = on.add_norm(stream, &fed, after, next_norm)?;
        }
        on.keep_states(&normed, &pass)
    }

    pub fn head(&self) -> &B::Matrix {
        self.lm_head.as_ref().unwrap_or(&self.embed_tokens)
    }

    pub fn logits(&self, slots: &[Slot]) -> candle_core::Result<B::Rows> {
        self.backend.logits(slots, self.head())
    }
}

impl<B: Backend> Linear<B> {
    pub fn apply(&self, on: &B, x: &B::Rows) -> candle_core::Result<B::Rows> {
        self.apply_with(on, x, &self.weight)
    }

    /// With another weight in place of its own.
    pub fn apply_with(&self, on: &B, x: &B::Rows, weight: &B::Matrix) -> candle_core::Result<B::Rows> {
        let product = on.product(x, weight)?;
        match &self.bias {
            Some(bias) => on.add_bias(product, bias),
            None => Ok(product),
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

struct Loader<B, W> {
    backend: B,
    weights: W,
    config: Config,
}

impl<B: Holder, W: Tensors> Loader<B, W> {
    fn layer(&mut self, index: usize) -> Result<Layer<B>> {
        let Config { hidden, heads: Heads { width, .. }, parts, .. } = self.config;
        let name = |part: &str| format!("model.layers.{index}.{part}");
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
        let modules = modules(&self.config);
        let mut linear = |proj: Proj, has_bias: bool| {
            let stack: Vec<&Module> = modules.iter().filter(|module| module.proj == proj).collect();
            let named = |kind: &str| -> Vec<_> {
                stack.iter().map(|module| (format!("{}.{kind}", name(module.name)), module.outputs)).collect()
            };
            let source = self.weights.stacked(&named("weight"), stack[0].inputs)?;
            let bias = has_bias.then(|| self.bias(&named("bias"))).transpose()?;
            Ok(Linear { weight: self.matrix(&source, Purpose::Hidden)?, bias })
        };
        let linears = [
            linear(Proj::Qkv, parts.qkv_bias)?,
            linear(Proj::O, parts.o_bias)?,
            linear(Proj::GateUp, parts.mlp_bias)?,
            linear(Proj::Down, parts.mlp_bias)?,
        ];
        Ok(Layer { attention_norms, head_norms, mlp_norms, linears })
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
