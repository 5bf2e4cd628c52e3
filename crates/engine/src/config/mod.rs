//! Reads a model's `config.json` into a [`Config`], which describes the decoder without naming a family. `families`
//! lists the supported families, and `layer` has the types in which a family describes its layers.

mod families;
mod layer;
mod rope;
mod settings;

pub use layer::{Activation, AttentionConfig, AttentionKind, DenseMlpConfig, LayerConfig, MlpConfig, NormPlacement};
pub use rope::{Angles, Rope};

use candle_core::DType;
use domain::{Error, Result};
use families::Family;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub vocabulary: usize,
    pub hidden: usize,
    pub intermediate: usize,
    pub heads: Heads,
    /// The most tokens that a sequence may have.
    pub context: usize,
    pub layers: Vec<LayerConfig>,
    pub attention_kinds: Vec<AttentionKind>,
    pub scores: Scores,
    pub activation: Activation,
    pub norm_eps: f32,
    /// Added to every norm's stored weight.
    pub norm_offset: f32,
    pub embedding_scale: f32,
    /// If set, a logit becomes cap × tanh(logit / cap).
    pub logit_cap: Option<f32>,
    /// Whether the output matrix is the embedding matrix.
    pub tied_embeddings: bool,
    /// The type of the weights according to `config.json`. The weights themselves may differ.
    pub dtype: Option<DType>,
}

/// The numbers of query heads and of key-value heads in each layer, and their width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Heads {
    pub query: usize,
    pub key_value: usize,
    /// The width of one head. It is not always the hidden size divided by the number of heads.
    pub width: usize,
}

/// How a query's dot product with a key becomes an attention score.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scores {
    pub scale: f32,
    /// If set, a score becomes cap × tanh(score / cap).
    pub cap: Option<f32>,
}

impl Heads {
    /// The width of a token's queries, keys and values together.
    pub fn projected(self) -> usize {
        (self.query + 2 * self.key_value) * self.width
    }
}

impl Config {
    pub fn parse(json: &Value) -> Result<Self> {
        let (family, settings) = Family::of(json)?;
        family.refuse_unimplemented(&settings)?;
        let (hidden, query) = (settings.size("hidden_size")?, settings.size("num_attention_heads")?);
        let heads = Heads {
            query,
            key_value: settings.optional_size("num_key_value_heads")?.unwrap_or(query),
            width: settings.optional_size("head_dim")?.unwrap_or(hidden / query),
        };
        if !query.is_multiple_of(heads.key_value) || heads.width == 0 || !heads.width.is_multiple_of(2) {
            return Err(Error::Input(
                "config.json gives sizes that no decoder has (an odd `head_dim`, or heads that do not divide into \
                 `num_key_value_heads`); restore the file from the model's source"
                    .into(),
            ));
        }
        let context = settings.size("max_position_embeddings")?;
        let (layers, attention_kinds) = family.layers(&settings, heads.width, context)?;
        Ok(Self {
            vocabulary: settings.size("vocab_size")?,
            hidden,
            intermediate: settings.size("intermediate_size")?,
            heads,
            context: context.max(attention_kinds[0].rope.context),
            layers,
            attention_kinds,
            scores: Scores {
                scale: settings.optional_number("query_pre_attn_scalar")?.unwrap_or(heads.width as f64).powf(-0.5)
                    as f32,
                cap: settings.optional_number("attn_logit_softcapping")?.map(|cap| cap as f32),
            },
            activation: family.activation,
            norm_eps: settings.number("rms_norm_eps")? as f32,
            norm_offset: family.norm_offset,
            embedding_scale: (family.embedding_scale)(hidden),
            logit_cap: settings.optional_number("final_logit_softcapping")?.map(|cap| cap as f32),
            tied_embeddings: settings.flag("tie_word_embeddings")?,
            dtype: match json["dtype"].as_str().or(json["torch_dtype"].as_str()) {
                Some("bfloat16") => Some(DType::BF16),
                Some("float16") => Some(DType::F16),
                Some("float32") => Some(DType::F32),
                _ => None,
            },
        })
    }

    /// LongRoPE's threshold: a sequence with more tokens is rotated differently at every position. It is
    /// `usize::MAX` for models without LongRoPE.
    pub fn long_after(&self) -> usize {
        self.attention_kinds.iter().filter_map(|kind| kind.rope.long_after()).min().unwrap_or(usize::MAX)
    }
}
