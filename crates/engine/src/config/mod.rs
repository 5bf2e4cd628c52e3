//! `config.json`, as the settings of the one decoder. A family is a set of values here.

mod families;
mod rope;
mod settings;

pub use families::Activation;
pub use rope::{Angles, Rope};

use candle_core::DType;
use domain::{Error, Result};
use families::{Biases, Family, Windows};
use serde_json::Value;
use settings::Settings;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub vocabulary: usize,
    pub hidden: usize,
    pub intermediate: usize,
    pub heads: Heads,
    pub context: usize,
    /// For each layer, its place in `reaches`.
    pub layers: Vec<usize>,
    pub reaches: Vec<Reach>,
    pub scores: Scores,
    pub activation: Activation,
    pub norm_eps: f32,
    /// Added to every norm's stored weight.
    pub norm_offset: f32,
    pub embedding_scale: f32,
    pub logit_cap: Option<f32>,
    pub parts: Parts,
    /// The type that the file says its weights have.
    pub dtype: Option<DType>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Heads {
    pub query: usize,
    pub key_value: usize,
    /// Not always hidden size / heads.
    pub width: usize,
}

/// How a kind of layer sees earlier tokens.
#[derive(Clone, Debug, PartialEq)]
pub struct Reach {
    /// A token sees this many positions, its own among them.
    pub window: usize,
    pub rope: Rope,
}

/// From a query's product with a key to an attention score.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scores {
    pub scale: f32,
    /// A score becomes cap × tanh(score / cap).
    pub cap: Option<f32>,
}

/// Which tensors a checkpoint has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parts {
    pub tied_embeddings: bool,
    /// `qkv_proj` and `gate_up_proj` are stored as one matrix each.
    pub fused: bool,
    pub head_norms: bool,
    /// A norm after attention and after the MLP, as well as before.
    pub output_norms: bool,
    pub qkv_bias: bool,
    pub o_bias: bool,
    pub mlp_bias: bool,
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
        refuse_unimplemented(family, &settings)?;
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
        let (layers, reaches) = reaches(family, &settings, heads.width, context)?;
        let attention_bias = settings.flag("attention_bias")?;
        Ok(Self {
            vocabulary: settings.size("vocab_size")?,
            hidden,
            intermediate: settings.size("intermediate_size")?,
            heads,
            context: context.max(reaches[0].rope.context),
            layers,
            reaches,
            scores: Scores {
                scale: settings.optional_number("query_pre_attn_scalar")?.unwrap_or(heads.width as f64).powf(-0.5)
                    as f32,
                cap: settings.optional_number("attn_logit_softcapping")?.map(|cap| cap as f32),
            },
            activation: family.activation,
            norm_eps: settings.number("rms_norm_eps")? as f32,
            norm_offset: if family.is_gemma { 1.0 } else { 0.0 },
            embedding_scale: if family.is_gemma { (hidden as f32).sqrt() } else { 1.0 },
            logit_cap: settings.optional_number("final_logit_softcapping")?.map(|cap| cap as f32),
            parts: Parts {
                tied_embeddings: settings.flag("tie_word_embeddings")?,
                fused: family.fused,
                head_norms: family.head_norms,
                output_norms: family.output_norms,
                qkv_bias: attention_bias || family.biases == Biases::QueryKeyValue,
                o_bias: attention_bias && family.biases == Biases::AsConfigured,
                mlp_bias: settings.flag("mlp_bias")?,
            },
            dtype: match json["dtype"].as_str().or(json["torch_dtype"].as_str()) {
                Some("bfloat16") => Some(DType::BF16),
                Some("float16") => Some(DType::F16),
                Some("float32") => Some(DType::F32),
                _ => None,
            },
        })
    }

    /// The number of weights in each of a layer's four matrices.
    pub fn layer_matrices(&self) -> [f64; 4] {
        let others =
            [self.heads.projected(), self.heads.query * self.heads.width, 2 * self.intermediate, self.intermediate];
        others.map(|other| self.hidden as f64 * other as f64)
    }

    /// A row of more tokens than this is rotated differently from its first token on.
    pub fn long_after(&self) -> usize {
        self.reaches.iter().filter_map(|reach| reach.rope.long_after()).min().unwrap_or(usize::MAX)
    }
}

/// Each layer's kind, and the kinds: the whole text, then the sliding window if any layer has one.
fn reaches(family: &Family, settings: &Settings, width: usize, context: usize) -> Result<(Vec<usize>, Vec<Reach>)> {
    const KINDS: [&str; 2] = ["full_attention", "sliding_attention"];
    /// Memory is taken for each before the weights can contradict their number.
    const MOST_LAYERS: usize = 1024;
    let count = settings.size("num_hidden_layers")?;
    if count > MOST_LAYERS {
        return Err(settings.unsupported("num_hidden_layers"));
    }
    let is_off = family.windows == Windows::Upper && !settings.flag("use_sliding_window")?;
    let window = if is_off { None } else { settings.optional_size("sliding_window")? };
    let layers: Vec<usize> = match (settings.get("layer_types"), family.windows) {
        (Some(types), _) => {
            let kind = |name: &Value| KINDS.iter().position(|kind| name == kind);
            let kinds = types.as_array().and_then(|types| types.iter().map(kind).collect::<Option<Vec<_>>>());
            kinds.filter(|kinds| kinds.len() == count).ok_or_else(|| settings.unsupported("layer_types"))?
        }
        (None, Windows::All) => vec![usize::from(window.is_some()); count],
        (None, Windows::Upper) => {
            let first = settings.count("max_window_layers")?;
            (0..count).map(|layer| usize::from(window.is_some() && layer >= first)).collect()
        }
        (None, Windows::Alternating) => {
            let period = settings.size("sliding_window_pattern")?;
            (1..=count).map(|layer| usize::from(!layer.is_multiple_of(period))).collect()
        }
    };
    let rope = |kind| Rope::parse(family, settings, kind, width, context);
    let mut reaches = vec![Reach { window: usize::MAX, rope: rope(KINDS[0])? }];
    if layers.contains(&1) {
        let window = window.ok_or_else(|| settings.missing("sliding_window"))?;
        reaches.push(Reach { window, rope: rope(KINDS[1])? });
    }
    Ok((layers, reaches))
}

/// Ignoring any of these would give wrong numbers without a sign.
fn refuse_unimplemented(family: &Family, settings: &Settings) -> Result<()> {
    let is_off = |value: &Value| *value == false || *value == 0;
    let never = [
        "quantization_config",
        "rope_interleaved",
        "use_bidirectional_attention",
        "dual_chunk_attention_config",
        "attention_chunk_size",
        "num_local_experts",
        "num_experts",
    ];
    // Each is read only in the families that have a default for it. In others, libraries disagree on what it means.
    let by_family = [
        "sliding_window",
        "layer_types",
        "attention_bias",
        "mlp_bias",
        "query_pre_attn_scalar",
        "attn_logit_softcapping",
        "final_logit_softcapping",
    ];
    let mut foreign = never.into_iter().chain(by_family.into_iter().filter(|key| !settings.has_default(key)));
    if let Some(key) = foreign.find(|key| settings.get(key).is_some_and(|value| !is_off(value))) {
        return Err(settings.unsupported(key));
    }
    if settings.get("is_causal").is_some_and(is_off) {
        return Err(settings.unsupported("is_causal"));
    }
    for key in ["hidden_act", "hidden_activation"] {
        if settings.get(key).is_some_and(|name| !family.activation.names().iter().any(|known| name == known)) {
            return Err(settings.unsupported(key));
        }
    }
    Ok(())
}
