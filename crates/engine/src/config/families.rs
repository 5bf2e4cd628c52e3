//! What sets each family apart. A new one is an entry in [`FAMILIES`], and a tiny checkpoint in `scripts/families.py`.

use super::settings::Settings;
use domain::{Error, Result};
use serde_json::{Value, json};

pub struct Family {
    model_type: &'static str,
    architecture: &'static str,
    /// What transformers assumes where `config.json` is silent.
    defaults: fn() -> Value,
    pub activation: Activation,
    pub windows: Windows,
    pub biases: Biases,
    /// Norms scale by 1 + weight, and embeddings by the root of their width.
    pub is_gemma: bool,
    pub fused: bool,
    pub head_norms: bool,
    pub output_norms: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    Silu,
    GeluTanh,
}

/// Which layers have the sliding window, where `layer_types` does not say.
#[derive(Clone, Copy, PartialEq)]
pub enum Windows {
    All,
    /// Those from `max_window_layers` on, if `use_sliding_window` is set.
    Upper,
    /// All but the last of every `sliding_window_pattern`.
    Alternating,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Biases {
    AsConfigured,
    QueryKeyValue,
}

const LLAMA: Family = Family {
    model_type: "llama",
    architecture: "LlamaForCausalLM",
    defaults: || json!({"max_position_embeddings": 2048, "attention_bias": false, "mlp_bias": false}),
    activation: Activation::Silu,
    windows: Windows::All,
    biases: Biases::AsConfigured,
    is_gemma: false,
    fused: false,
    head_norms: false,
    output_norms: false,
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
    is_gemma: true,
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
        output_norms: true,
        ..GEMMA
    },
    Family {
        model_type: "gemma3_text",
        architecture: "Gemma3ForCausalLM",
        // The 4B model's file leaves out even its vocabulary and its heads.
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
        output_norms: true,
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
        fused: true,
        ..LLAMA
    },
];

impl Family {
    /// The family of a `config.json`, and the settings of its text model.
    pub fn of(json: &Value) -> Result<(&'static Self, Settings)> {
        let found = json["model_type"].as_str().unwrap_or("(no model_type)");
        // Gemma 3 from 4B up has a vision tower beside its text model.
        let (model_type, architecture, mut given) = match found {
            "gemma3" => ("gemma3_text", Some("Gemma3ForConditionalGeneration"), json["text_config"].clone()),
            _ => (found, None, json.clone()),
        };
        let family = FAMILIES.iter().find(|family| family.model_type == model_type).ok_or_else(|| {
            let known = FAMILIES.map(|family| family.model_type).join(", ");
            Error::Input(format!("the architecture `{found}` is not supported; choose one of {known}"))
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

    /// Early Phi-3 files give LongRoPE other names.
    pub fn rope_type<'a>(&self, name: &'a str) -> &'a str {
        if self.model_type == "phi3" && matches!(name, "su" | "yarn") { "longrope" } else { name }
    }
}

impl Activation {
    /// Either is x × sigmoid(a x + b x³). These are a and b.
    pub fn terms(self) -> (f32, f32) {
        const ROOT_8_OVER_PI: f32 = std::f32::consts::FRAC_2_SQRT_PI * std::f32::consts::SQRT_2;
        match self {
            Self::Silu => (1.0, 0.0),
            Self::GeluTanh => (ROOT_8_OVER_PI, ROOT_8_OVER_PI * 0.044_715),
        }
    }

    /// Its spellings. Gemma's first files say `gelu`, and mean the tanh form.
    pub fn names(self) -> &'static [&'static str] {
        match self {
            Self::Silu => &["silu", "swish"],
            Self::GeluTanh => &["gelu_pytorch_tanh", "gelu"],
        }
    }
}
