//! The shapes of the published models that the benchmark uses. They have heads of three widths, windows, caps,
//! sinks, both kinds of QK-norm, and experts.

use crate::config::Config;
use domain::Result;
use serde_json::{Value, json};

pub struct Shape {
    pub name: &'static str,
    /// The keys of the model's `config.json` that differ from its family's defaults.
    config: fn() -> Value,
}

pub const LLAMA_8B: Shape = Shape {
    name: "Llama-3-8B",
    config: || {
        json!({
            "model_type": "llama", "vocab_size": 128_256, "hidden_size": 4096, "intermediate_size": 14_336,
            "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 8192,
            "rope_theta": 500_000.0,
        })
    },
};

pub const QWEN3_30B: Shape = Shape {
    name: "Qwen3-30B-A3B",
    config: || {
        json!({
            "model_type": "qwen3_moe", "vocab_size": 151_936, "hidden_size": 2048, "intermediate_size": 6144,
            "num_attention_heads": 32, "head_dim": 128, "norm_topk_prob": true, "rope_theta": 1e6,
        })
    },
};

pub const GPT_OSS_20B: Shape = Shape {
    name: "gpt-oss-20b",
    config: || {
        json!({
            "model_type": "gpt_oss", "vocab_size": 201_088, "hidden_size": 2880, "intermediate_size": 2880,
            "num_attention_heads": 64, "num_local_experts": 32, "quantization_config": {"quant_method": "mxfp4"},
        })
    },
};

pub const OLMO_3_7B: Shape = Shape {
    name: "OLMo 3 7B",
    config: || {
        json!({
            "model_type": "olmo3", "vocab_size": 100_278, "hidden_size": 4096, "intermediate_size": 11_008,
            "num_attention_heads": 32,
        })
    },
};

pub const GEMMA_2_9B: Shape = Shape {
    name: "Gemma 2 9B",
    config: || {
        json!({
            "model_type": "gemma2", "vocab_size": 256_000, "hidden_size": 3584, "intermediate_size": 14_336,
            "num_attention_heads": 16, "num_key_value_heads": 8,
        })
    },
};

pub const ALL: [Shape; 5] = [LLAMA_8B, QWEN3_30B, GPT_OSS_20B, OLMO_3_7B, GEMMA_2_9B];

impl Shape {
    pub fn with_layers(&self, layers: usize) -> Result<Config> {
        Config::parse(&self.json(layers))
    }

    pub fn json(&self, layers: usize) -> Value {
        let mut json = (self.config)();
        json["num_hidden_layers"] = layers.into();
        json
    }
}
