//! The model families, and the layers that each one has. Outside `config`, the engine sees only the resulting `Config`.
//!
//! To add a family, add an entry to [`FAMILIES`], and a tiny test checkpoint to `scripts/families.py`.

use super::{
    layer::{Activation, AttentionConfig, AttentionKind, DenseMlpConfig, LayerConfig, MlpConfig, NormPlacement},
    rope::Rope,
    settings::Settings,
};
use domain::{Error, Result};
use serde_json::{Value, json};

pub struct Family {
    model_type: &'static str,
    architecture: &'static str,
    /// The values that transformers assumes for keys that `config.json` leaves out.
    defaults: fn() -> Value,
    pub activation: Activation,
    /// Added to every norm's stored weight.
    pub norm_offset: f32,
    /// The factor for token embeddings, given the hidden size.
    pub embedding_scale: fn(usize) -> f32,
    norms: NormPlacement,
    windows: Windows,
    biases: Biases,
    /// Whether the query, key and value projections are stored as one matrix.
    fused_qkv: bool,
    /// Whether each query head and key head is normalised.
    head_norms: bool,
    /// Other values of `rope_type` that mean LongRoPE in this family.
    longrope_aliases: &'static [&'static str],
    /// Reads the description of the layers' MLP.
    mlp: fn(&Settings) -> Result<MlpConfig>,
}

/// Which layers have the sliding window, if `config.json` has no `layer_types`.
#[derive(Clone, Copy, PartialEq)]
enum Windows {
    All,
    /// The layers from `max_window_layers` on, if `use_sliding_window` is set.
    Upper,
    /// All but the last layer in each group of `sliding_window_pattern`.
    Alternating,
}

/// Which of attention's projections have a bias.
#[derive(Clone, Copy, PartialEq)]
enum Biases {
    /// All of them if `attention_bias` is set, and otherwise none.
    AsConfigured,
    /// Always the query, key and value projections, and never the output projection.
    QueryKeyValue,
}

const LLAMA: Family = Family {
    model_type: "llama",
    architecture: "LlamaForCausalLM",
    defaults: || json!({"max_position_embeddings": 2048, "attention_bias": false, "mlp_bias": false}),
    activation: Activation::Silu,
    norm_offset: 0.0,
    embedding_scale: |_| 1.0,
    norms: NormPlacement::Before,
    windows: Windows::All,
    biases: Biases::AsConfigured,
    fused_qkv: false,
    head_norms: false,
    longrope_aliases: &[],
    mlp: dense_mlp,
};

const GEMMA: Family = Family {
    model_type: "gemma",
    architecture: "GemmaForCausalLM",
    defaults: || {
        json!({
            "max_position_embeddings": 8192, "num_key_value_heads": 16, "head_dim": 256, "tie_word_embeddings": true,
            "attention_bias": false,
        })
    },
    activation: Activation::GeluTanh,
    norm_offset: 1.0,
    embedding_scale: |hidden| (hidden as f32).sqrt(),
    ..LLAMA
};

const FAMILIES: [Family; 8] = [
    LLAMA,
    Family {
        model_type: "mistral",
        architecture: "MistralForCausalLM",
        defaults: || json!({"max_position_embeddings": 131_072, "num_key_value_heads": 8, "sliding_window": 4096}),
        ..LLAMA
    },
    GEMMA,
    Family {
        model_type: "gemma2",
        architecture: "Gemma2ForCausalLM",
        defaults: || {
            json!({
                "max_position_embeddings": 8192, "num_key_value_heads": 4, "head_dim": 256, "tie_word_embeddings": true,
                "attention_bias": false, "query_pre_attn_scalar": 256, "sliding_window": 4096, "layer_types": null,
                "sliding_window_pattern": 2, "attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0,
            })
        },
        windows: Windows::Alternating,
        norms: NormPlacement::BeforeAndAfter,
        ..GEMMA
    },
    Family {
        model_type: "gemma3_text",
        architecture: "Gemma3ForCausalLM",
        // Gemma 3 4B's `config.json` leaves out even the vocabulary size and the number of heads.
        defaults: || {
            json!({
                "vocab_size": 262_208, "num_attention_heads": 8, "max_position_embeddings": 131_072,
                "num_key_value_heads": 4, "head_dim": 256, "tie_word_embeddings": true, "attention_bias": false,
                "query_pre_attn_scalar": 256, "sliding_window": 4096, "layer_types": null, "sliding_window_pattern": 6,
                "final_logit_softcapping": null, "rope_theta": 1e6, "rope_local_base_freq": 1e4,
            })
        },
        windows: Windows::Alternating,
        head_norms: true,
        norms: NormPlacement::BeforeAndAfter,
        ..GEMMA
    },
    Family {
        model_type: "qwen2",
        architecture: "Qwen2ForCausalLM",
        defaults: || {
            json!({
                "max_position_embeddings": 32_768, "num_key_value_heads": 32, "sliding_window": 4096,
                "layer_types": null, "max_window_layers": 28,
            })
        },
        windows: Windows::Upper,
        biases: Biases::QueryKeyValue,
        ..LLAMA
    },
    Family {
        model_type: "qwen3",
        architecture: "Qwen3ForCausalLM",
        defaults: || {
            json!({
                "max_position_embeddings": 32_768, "num_key_value_heads": 32, "head_dim": 128, "sliding_window": 4096,
                "layer_types": null, "max_window_layers": 28, "attention_bias": false,
            })
        },
        windows: Windows::Upper,
        head_norms: true,
        ..LLAMA
    },
    Family {
        model_type: "phi3",
        architecture: "Phi3ForCausalLM",
        defaults: || {
            json!({
                "max_position_embeddings": 4096, "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5,
                "sliding_window": null, "partial_rotary_factor": 1.0,
            })
        },
        fused_qkv: true,
        // Early Phi-3 files use these names.
        longrope_aliases: &["su", "yarn"],
        mlp: fused_dense_mlp,
        ..LLAMA
    },
];

impl Family {
    /// Finds the family of a `config.json`, and returns it with the settings of its text model.
    pub fn of(json: &Value) -> Result<(&'static Self, Settings)> {
        let declared = json["model_type"].as_str().unwrap_or("(no model_type)");
        // Gemma 3 from 4B up has a vision tower beside its text model.
        let (model_type, architecture, mut given) = match declared {
            "gemma3" => ("gemma3_text", Some("Gemma3ForConditionalGeneration"), json["text_config"].clone()),
            _ => (declared, None, json.clone()),
        };
        let family = FAMILIES.iter().find(|family| family.model_type == model_type).ok_or_else(|| {
            let known = FAMILIES.map(|family| family.model_type).join(", ");
            Error::Input(format!("the architecture `{declared}` is not supported; choose one of {known}"))
        })?;
        if let Some(table) = given.as_object_mut() {
            for key in ["architectures", "quantization_config", "tie_word_embeddings"] {
                table.extend(json.get(key).map(|value| (key.into(), value.clone())));
            }
        }
        let mut defaults = json!({"rms_norm_eps": 1e-6, "rope_theta": 1e4});
        for (key, value) in (family.defaults)().as_object().into_iter().flatten() {
            defaults[key] = value.clone();
        }
        let settings = Settings { given, defaults };
        match settings.get("architectures") {
            Some(names) if *names != json!([architecture.unwrap_or(family.architecture)]) => {
                Err(settings.unsupported("architectures"))
            }
            _ => Ok((family, settings)),
        }
    }

    /// Refuses settings that the engine does not implement. Ignoring them would silently give wrong numbers.
    pub fn refuse_unimplemented(&self, settings: &Settings) -> Result<()> {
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
        // Each of these keys is supported only in the families that have a default for it. In other families,
        // libraries disagree on what it means.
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
            if settings.get(key).is_some_and(|name| !self.activation.names().iter().any(|known| name == known)) {
                return Err(settings.unsupported(key));
            }
        }
        Ok(())
    }

    /// Describes each layer, and lists the kinds of attention that the layers refer to.
    pub fn layers(
        &self,
        settings: &Settings,
        head_width: usize,
        context: usize,
    ) -> Result<(Vec<LayerConfig>, Vec<AttentionKind>)> {
        let (kind_of_layer, attention_kinds) = self.attention_kinds(settings, head_width, context)?;
        let (attention_bias, mlp) = (settings.flag("attention_bias")?, (self.mlp)(settings)?);
        let attention = |kind| AttentionConfig {
            kind,
            is_fused: self.fused_qkv,
            has_head_norms: self.head_norms,
            has_qkv_bias: attention_bias || self.biases == Biases::QueryKeyValue,
            has_output_bias: attention_bias && self.biases == Biases::AsConfigured,
        };
        let layer = |kind| LayerConfig { attention: attention(kind), mlp, norms: self.norms };
        Ok((kind_of_layer.into_iter().map(layer).collect(), attention_kinds))
    }

    /// Returns the index of each layer's kind of attention, and the kinds. Full attention comes first, and then
    /// sliding-window attention if any layer has it.
    fn attention_kinds(
        &self,
        settings: &Settings,
        width: usize,
        context: usize,
    ) -> Result<(Vec<usize>, Vec<AttentionKind>)> {
        const KINDS: [&str; 2] = ["full_attention", "sliding_attention"];
        /// The layer count is limited because memory is allocated for each layer before the count is checked against
        /// the weights, so an absurd count could exhaust memory.
        const MAX_LAYERS: usize = 1024;
        let count = settings.size("num_hidden_layers")?;
        if count > MAX_LAYERS {
            return Err(settings.unsupported("num_hidden_layers"));
        }
        let is_off = self.windows == Windows::Upper && !settings.flag("use_sliding_window")?;
        let window = if is_off { None } else { settings.optional_size("sliding_window")? };
        let layers: Vec<usize> = match (settings.get("layer_types"), self.windows) {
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
        let rope = |kind| Rope::parse(settings, self.longrope_aliases, kind, width, context);
        let mut attention_kinds = vec![AttentionKind { window: usize::MAX, rope: rope(KINDS[0])? }];
        if layers.contains(&1) {
            let window = window.ok_or_else(|| settings.missing("sliding_window"))?;
            attention_kinds.push(AttentionKind { window, rope: rope(KINDS[1])? });
        }
        Ok((layers, attention_kinds))
    }
}

fn dense_mlp(settings: &Settings) -> Result<MlpConfig> {
    Ok(MlpConfig::Dense(DenseMlpConfig { is_fused: false, has_bias: settings.flag("mlp_bias")? }))
}

fn fused_dense_mlp(settings: &Settings) -> Result<MlpConfig> {
    Ok(MlpConfig::Dense(DenseMlpConfig { is_fused: true, has_bias: settings.flag("mlp_bias")? }))
}
