//! A BERT encoder (Devlin et al., 2019) for one unpadded text at a time. Tensors have the names that transformers uses.
//!
//! Cached embeddings are keyed by the model's files alone, so a change here must not alter a bit of any result.

use candle_core::{D, Error, Module, Result, Tensor};
use candle_nn::{Embedding, LayerNorm, Linear, VarBuilder, embedding, layer_norm, linear, ops::softmax};
use serde::Deserialize;

/// A BERT model's `config.json`.
#[derive(Deserialize)]
#[expect(dead_code, reason = "some keys are only validated")]
pub struct BertConfig {
    vocab_size: usize,
    hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    intermediate_size: usize,
    hidden_act: Activation,
    hidden_dropout_prob: f64,
    pub max_position_embeddings: usize,
    type_vocab_size: usize,
    initializer_range: f64,
    layer_norm_eps: f64,
    pad_token_id: usize,
    #[serde(default)]
    position_embedding_type: PositionEmbedding,
    #[serde(default)]
    use_cache: bool,
    classifier_dropout: Option<f64>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Activation {
    Gelu,
    GeluApproximate,
    Relu,
}

/// Only absolute positions are implemented, so parsing refuses every other kind.
#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum PositionEmbedding {
    #[default]
    Absolute,
}

pub struct BertEncoder {
    words: Embedding,
    positions: Embedding,
    token_types: Embedding,
    norm: LayerNorm,
    layers: Vec<Layer>,
}

struct Layer {
    heads: usize,
    head_width: usize,
    query: Linear,
    key: Linear,
    value: Linear,
    attention_output: Output,
    intermediate: Linear,
    activation: Activation,
    mlp_output: Output,
}

/// The end of a layer's attention or MLP: a linear layer, the residual connection and a norm.
struct Output {
    dense: Linear,
    norm: LayerNorm,
}

impl BertEncoder {
    /// Accepts tensors with or without the prefix `bert.`, which a checkpoint has if it was saved with a task's head.
    pub fn load(weights: VarBuilder, config: &BertConfig) -> Result<Self> {
        Self::load_from(&weights, config)
            .or_else(|error| Self::load_from(&weights.pp("bert"), config).map_err(|_| error))
    }

    fn load_from(weights: &VarBuilder, config: &BertConfig) -> Result<Self> {
        let (hidden, embeddings) = (config.hidden_size, weights.pp("embeddings"));
        let layer = |index| Layer::load(&weights.pp(format!("encoder.layer.{index}")), config);
        Ok(Self {
            words: embedding(config.vocab_size, hidden, embeddings.pp("word_embeddings"))?,
            positions: embedding(config.max_position_embeddings, hidden, embeddings.pp("position_embeddings"))?,
            token_types: embedding(config.type_vocab_size, hidden, embeddings.pp("token_type_embeddings"))?,
            norm: layer_norm(hidden, config.layer_norm_eps, embeddings.pp("LayerNorm"))?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
        })
    }

    /// Encodes `ids`, which is [1, token], as [1, token, hidden]. Every token has the token type 0.
    pub fn forward(&self, ids: &Tensor) -> Result<Tensor> {
        let positions = Tensor::arange(0, ids.dim(1)? as u32, ids.device())?;
        let x = (self.words.forward(ids)? + self.token_types.forward(&ids.zeros_like()?)?)?;
        let x = self.norm.forward(&x.broadcast_add(&self.positions.forward(&positions)?)?)?;
        self.layers.iter().try_fold(x, |x, layer| layer.forward(&x))
    }
}

impl Layer {
    fn load(weights: &VarBuilder, config: &BertConfig) -> Result<Self> {
        let (hidden, heads) = (config.hidden_size, config.num_attention_heads);
        let head_width = hidden.checked_div(heads).ok_or_else(|| Error::Msg("`num_attention_heads` is 0".into()))?;
        let projection = |name: &str| linear(hidden, heads * head_width, weights.pp("attention.self").pp(name));
        Ok(Self {
            heads,
            head_width,
            query: projection("query")?,
            value: projection("value")?,
            key: projection("key")?,
            attention_output: Output::load(&weights.pp("attention.output"), hidden, config)?,
            intermediate: linear(hidden, config.intermediate_size, weights.pp("intermediate.dense"))?,
            activation: config.hidden_act,
            mlp_output: Output::load(&weights.pp("output"), config.intermediate_size, config)?,
        })
    }

    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let (batch, tokens, _) = x.dims3()?;
        // [batch, head, token, width]
        let by_head = |projection: &Linear| {
            projection.forward(x)?.reshape((batch, tokens, self.heads, self.head_width))?.transpose(1, 2)?.contiguous()
        };
        let (queries, keys, values) = (by_head(&self.query)?, by_head(&self.key)?, by_head(&self.value)?);
        let scores = (queries.matmul(&keys.t()?)? / (self.head_width as f64).sqrt())?;
        let attended = softmax(&scores, D::Minus1)?.matmul(&values)?;
        let x = self.attention_output.forward(&attended.transpose(1, 2)?.contiguous()?.flatten_from(D::Minus2)?, x)?;

        let inner = self.intermediate.forward(&x)?;
        let activated = match self.activation {
            Activation::Gelu => inner.gelu_erf()?,
            Activation::GeluApproximate => inner.gelu()?,
            Activation::Relu => inner.relu()?,
        };
        self.mlp_output.forward(&activated, &x)
    }
}

impl Output {
    fn load(weights: &VarBuilder, inputs: usize, config: &BertConfig) -> Result<Self> {
        Ok(Self {
            dense: linear(inputs, config.hidden_size, weights.pp("dense"))?,
            norm: layer_norm(config.hidden_size, config.layer_norm_eps, weights.pp("LayerNorm"))?,
        })
    }

    fn forward(&self, x: &Tensor, residual: &Tensor) -> Result<Tensor> {
        self.norm.forward(&(self.dense.forward(x)? + residual)?)
    }
}
