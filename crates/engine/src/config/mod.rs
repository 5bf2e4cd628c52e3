//! Reads a model's `config.json` into a [`Config`], which describes the decoder of any family. `families`
//! lists the supported families, `stack` works out their layers, and `layer` has the types that describe a layer.

mod families;
mod layer;
mod quantisation;
mod rope;
mod settings;
mod stack;

pub use cpu_kernels::{CacheType, Heads, Scores};
pub use layer::{
    Activation, AttentionConfig, AttentionKind, DenseMlpConfig, ExpertsConfig, LayerConfig, MlpConfig, NormPlacement,
    QkNorm,
};
pub use quantisation::Quantisation;
pub use rope::{Angles, Rope};

use candle_core::DType;
use domain::{Error, Result};
use families::Family;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The family's name. It is for messages, and decides nothing about a pass.
    pub model_type: &'static str,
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
    /// Multiplies the output of attention, and of the MLP, before it is added to the residual stream.
    pub residual_scale: f32,
    /// Multiplies the logits.
    pub logit_scale: f32,
    /// If set, a logit becomes cap × tanh(logit / cap).
    pub logit_cap: Option<f32>,
    /// Whether the output matrix is the embedding matrix.
    pub tied_embeddings: bool,
    /// The type of the weights according to `config.json`. The weights themselves may differ.
    pub dtype: Option<DType>,
    /// How `config.json` says that the weights are quantised.
    pub quantisation: Option<Quantisation>,
    /// How the CPU backend stores keys and values.
    pub cache_type: CacheType,
}

/// The models whose keys and values are kept in 16 bits by default, because that has been measured to be safe for them.
/// Each is a `model_type`, a hidden size and a number of layers. docs/reference/performance.md has the measurements.
const SAFE_IN_16_BITS: [(&str, usize, usize); 1] = [("smollm3", 2048, 36)];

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
        let (layers, attention_kinds) = stack::describe(family, &settings, heads.width, context)?;
        let factor = |key| settings.optional_number(key).map(|factor| factor.unwrap_or(1.0) as f32);
        let score_scale = match settings.optional_number("attention_multiplier")? {
            Some(scale) => scale,
            None => settings.optional_number("query_pre_attn_scalar")?.unwrap_or(heads.width as f64).powf(-0.5),
        };
        let is_safe_in_16_bits = SAFE_IN_16_BITS.contains(&(family.model_type, hidden, layers.len()));
        Ok(Self {
            model_type: family.model_type,
            vocabulary: settings.size("vocab_size")?,
            hidden,
            intermediate: settings.size("intermediate_size")?,
            heads,
            context: context.max(attention_kinds[0].rope.context),
            layers,
            attention_kinds,
            scores: Scores {
                scale: score_scale as f32,
                cap: settings.optional_number("attn_logit_softcapping")?.map(|cap| cap as f32),
            },
            activation: (family.activation)(&settings)?,
            norm_eps: settings.number("rms_norm_eps")? as f32,
            norm_offset: family.norm_offset,
            embedding_scale: (family.embedding_scale)(hidden) * factor("embedding_multiplier")?,
            residual_scale: factor("residual_multiplier")?,
            logit_scale: 1.0 / factor("logits_scaling")?,
            logit_cap: settings.optional_number("final_logit_softcapping")?.map(|cap| cap as f32),
            tied_embeddings: settings.flag("tie_word_embeddings")?,
            dtype: match json["dtype"].as_str().or(json["torch_dtype"].as_str()) {
                Some("bfloat16") => Some(DType::BF16),
                Some("float16") => Some(DType::F16),
                Some("float32") => Some(DType::F32),
                _ => None,
            },
            quantisation: Quantisation::parse(&settings)?,
            cache_type: if is_safe_in_16_bits { CacheType::Int16 } else { CacheType::F32 },
        })
    }

    pub fn has_experts(&self) -> bool {
        self.layers.iter().any(|layer| layer.mlp.experts().is_some())
    }

    /// LongRoPE's threshold: a sequence with more tokens is rotated differently at every position. It is
    /// `usize::MAX` for models without LongRoPE.
    pub fn long_after(&self) -> usize {
        self.attention_kinds.iter().filter_map(|kind| kind.rope.long_after()).min().unwrap_or(usize::MAX)
    }
}
