//! The model families, and what sets each one apart. Outside `config`, the engine sees only the resulting `Config`.
//!
//! To add a family, add an entry to [`FAMILIES`], and a tiny test checkpoint to `scripts/families.py`.

use super::{
    layer::{Activation, DenseMlpConfig, ExpertsConfig, MlpConfig, NormPlacement, QkNorm},
    settings::Settings,
};
use domain::{Error, Result};
use serde_json::{Value, json};

pub struct Family {
    pub model_type: &'static str,
    architecture: &'static str,
    /// The values that transformers assumes for keys that `config.json` leaves out.
    defaults: fn() -> Value,
    pub activation: fn(&Settings) -> Result<Activation>,
    /// Added to every norm's stored weight.
    pub norm_offset: f32,
    /// The factor for token embeddings, given the hidden size.
    pub embedding_scale: fn(usize) -> f32,
    pub norms: NormPlacement,
    pub windows: Windows,
    pub biases: Biases,
    /// Whether the query, key and value projections are stored as one matrix.
    pub fused_qkv: bool,
    pub qk_norm: QkNorm,
    /// Whether each query head has an attention sink.
    pub sinks: bool,
    /// Other values of `rope_type` that mean LongRoPE in this family.
    pub longrope_aliases: &'static [&'static str],
    /// Reads the description of the MLP in the layer with this index.
    pub mlp: fn(&Settings, usize) -> Result<MlpConfig>,
}

/// Which layers have the sliding window, if `config.json` has no `layer_types`.
#[derive(Clone, Copy, PartialEq)]
pub enum Windows {
    All,
    /// The layers from `max_window_layers` on, if `use_sliding_window` is set.
    Upper,
    /// All but the last layer in each group of `sliding_window_pattern`.
    Alternating,
    /// The layers that do not rotate, if `use_sliding_window` is set.
    Unrotated,
}

/// Which of attention's projections have a bias.
#[derive(Clone, Copy, PartialEq)]
pub enum Biases {
    /// All of them if `attention_bias` is set, and otherwise none.
    AsConfigured,
    /// Always the query, key and value projections, and never the output projection.
    QueryKeyValue,
}

const LLAMA: Family = Family {
    model_type: "llama",
    architecture: "LlamaForCausalLM",
    defaults: || json!({"max_position_embeddings": 2048, "attention_bias": false, "mlp_bias": false}),
    activation: |_| Ok(Activation::Silu),
    norm_offset: 0.0,
    embedding_scale: |_| 1.0,
    norms: NormPlacement::Before,
    windows: Windows::All,
    biases: Biases::AsConfigured,
    fused_qkv: false,
    qk_norm: QkNorm::None,
    sinks: false,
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
    activation: |_| Ok(Activation::GeluTanh),
    norm_offset: 1.0,
    embedding_scale: |hidden| (hidden as f32).sqrt(),
    ..LLAMA
};

const FAMILIES: [Family; 13] = [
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
        qk_norm: QkNorm::EachHead,
        norms: NormPlacement::BeforeAndAfter,
        ..GEMMA
    },
    Family {
        model_type: "qwen2",
        architecture: "Qwen2ForCausalLM",
        defaults: || {
            json!({
                "max_position_embeddings": 32_768, "num_key_value_heads": 32, "sliding_window": 4096,
                "layer_types": null, "max_window_layers": 28, "use_sliding_window": false,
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
                "layer_types": null, "max_window_layers": 28, "use_sliding_window": false,
                "attention_bias": false,
            })
        },
        windows: Windows::Upper,
        qk_norm: QkNorm::EachHead,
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
    Family {
        model_type: "smollm3",
        architecture: "SmolLM3ForCausalLM",
        defaults: || {
            json!({
                "max_position_embeddings": 32_768, "num_key_value_heads": 4, "rope_theta": 2e6, "mlp_bias": false,
                "attention_bias": false, "tie_word_embeddings": true, "use_sliding_window": false,
                "sliding_window": null, "layer_types": null, "no_rope_layers": null, "no_rope_layer_interval": 4,
            })
        },
        windows: Windows::Unrotated,
        ..LLAMA
    },
    Family {
        model_type: "olmo3",
        architecture: "Olmo3ForCausalLM",
        defaults: || {
            json!({
                "max_position_embeddings": 2048, "rms_norm_eps": 1e-5, "attention_bias": false, "sliding_window": 4096,
                "layer_types": null, "sliding_window_pattern": 4, "rope_theta": 5e5, "rope_local_base_freq": 5e5,
            })
        },
        windows: Windows::Alternating,
        qk_norm: QkNorm::AllHeads,
        norms: NormPlacement::After,
        ..LLAMA
    },
    Family {
        model_type: "granitemoe",
        architecture: "GraniteMoeForCausalLM",
        defaults: || {
            json!({
                "max_position_embeddings": 2048, "attention_bias": false, "num_local_experts": 8,
                "num_experts_per_tok": 2, "embedding_multiplier": 1.0, "attention_multiplier": 1.0,
                "residual_multiplier": 1.0, "logits_scaling": 1.0,
            })
        },
        mlp: |settings, _| experts(settings, "intermediate_size").map(MlpConfig::Experts),
        ..LLAMA
    },
    Family {
        model_type: "qwen3_moe",
        architecture: "Qwen3MoeForCausalLM",
        defaults: || {
            json!({
                "max_position_embeddings": 32_768, "num_key_value_heads": 4, "attention_bias": false,
                "sliding_window": 4096, "use_sliding_window": false, "num_experts": 128, "num_local_experts": null,
                "num_experts_per_tok": 8, "moe_intermediate_size": 768, "decoder_sparse_step": 1,
            })
        },
        qk_norm: QkNorm::EachHead,
        mlp: qwen3_experts,
        ..LLAMA
    },
    Family {
        model_type: "gpt_oss",
        architecture: "GptOssForCausalLM",
        defaults: || {
            json!({
                "max_position_embeddings": 131_072, "num_key_value_heads": 8, "head_dim": 64, "rms_norm_eps": 1e-5,
                "attention_bias": true, "sliding_window": 128, "layer_types": null, "sliding_window_pattern": 2,
                "num_local_experts": 128, "num_experts_per_tok": 4, "swiglu_alpha": 1.702, "swiglu_limit": 7.0,
                "rope_theta": 150_000.0,
                "rope_parameters": {
                    "rope_type": "yarn", "factor": 32.0, "truncate": false, "original_max_position_embeddings": 4096,
                },
            })
        },
        activation: clamped_swiglu,
        windows: Windows::Alternating,
        sinks: true,
        mlp: |settings, _| {
            Ok(MlpConfig::Experts(ExpertsConfig { has_bias: true, ..experts(settings, "intermediate_size")? }))
        },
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
        let never =
            ["rope_interleaved", "use_bidirectional_attention", "dual_chunk_attention_config", "attention_chunk_size"];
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
            "no_rope_layers",
            "no_rope_layer_interval",
            "num_local_experts",
            "num_experts",
            "embedding_multiplier",
            "attention_multiplier",
            "residual_multiplier",
            "logits_scaling",
        ];
        let mut foreign = never.into_iter().chain(by_family.into_iter().filter(|key| !settings.has_default(key)));
        if let Some(key) = foreign.find(|key| settings.get(key).is_some_and(|value| !is_off(value))) {
            return Err(settings.unsupported(key));
        }
        if settings.get("is_causal").is_some_and(is_off) {
            return Err(settings.unsupported("is_causal"));
        }
        let activations = (self.activation)(settings)?.names();
        for key in ["hidden_act", "hidden_activation"] {
            if settings.get(key).is_some_and(|name| !activations.iter().any(|known| name == known)) {
                return Err(settings.unsupported(key));
            }
        }
        Ok(())
    }
}

fn dense_mlp(settings: &Settings, _layer: usize) -> Result<MlpConfig> {
    Ok(MlpConfig::Dense(DenseMlpConfig { is_fused: false, has_bias: settings.flag("mlp_bias")? }))
}

fn fused_dense_mlp(settings: &Settings, _layer: usize) -> Result<MlpConfig> {
    Ok(MlpConfig::Dense(DenseMlpConfig { is_fused: true, has_bias: settings.flag("mlp_bias")? }))
}

/// Experts without biases, whose routing weights sum to 1. `size_key` is the key that gives an expert's width.
fn experts(settings: &Settings, size_key: &str) -> Result<ExpertsConfig> {
    /// Memory is allocated for each expert before their number is checked against the weights.
    const MAX_EXPERTS: usize = 4096;
    let count_key = if settings.get("num_local_experts").is_some() { "num_local_experts" } else { "num_experts" };
    let (count, active) = (settings.size(count_key)?, settings.size("num_experts_per_tok")?);
    if count > MAX_EXPERTS || active > count {
        return Err(settings.unsupported(if active > count { "num_experts_per_tok" } else { count_key }));
    }
    Ok(ExpertsConfig { count, active, intermediate: settings.size(size_key)?, has_bias: false, renormalises: true })
}

/// Qwen 3's mixtures of experts may keep a dense MLP in some layers.
fn qwen3_experts(settings: &Settings, layer: usize) -> Result<MlpConfig> {
    let listed =
        settings.get("mlp_only_layers").map(|list| list.as_array().ok_or(settings.unsupported("mlp_only_layers")));
    let is_listed = listed.transpose()?.is_some_and(|list| list.contains(&layer.into()));
    if is_listed || !(layer + 1).is_multiple_of(settings.size("decoder_sparse_step")?) {
        return dense_mlp(settings, layer);
    }
    let renormalises = settings.flag("norm_topk_prob")?;
    Ok(MlpConfig::Experts(ExpertsConfig { renormalises, ..experts(settings, "moe_intermediate_size")? }))
}

fn clamped_swiglu(settings: &Settings) -> Result<Activation> {
    let (alpha, limit) = (settings.number("swiglu_alpha")? as f32, settings.number("swiglu_limit")? as f32);
    Ok(Activation::ClampedSwiglu { alpha, limit })
}
