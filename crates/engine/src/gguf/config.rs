//! Translates a GGUF file's settings into those of a `config.json`.

use super::header::Header;
use crate::config::Config;
use domain::{Error, Result};
use serde_json::{Value, json};

/// Each architecture's name in GGUF, its `model_type`, and whether llama.cpp's converter reorders the rows of its
/// queries and keys.
const ARCHITECTURES: [(&str, &str, bool); 7] = [
    ("llama", "llama", true),
    ("smollm3", "smollm3", true),
    ("granitemoe", "granitemoe", true),
    ("qwen2", "qwen2", false),
    ("qwen3", "qwen3", false),
    ("qwen3moe", "qwen3_moe", false),
    ("gpt-oss", "gpt_oss", false),
];

/// Each setting's name after the architecture's, and its key in `config.json`.
const KEYS: [(&str, &str); 17] = [
    ("block_count", "num_hidden_layers"),
    ("context_length", "max_position_embeddings"),
    ("embedding_length", "hidden_size"),
    ("feed_forward_length", "intermediate_size"),
    ("attention.head_count", "num_attention_heads"),
    ("attention.head_count_kv", "num_key_value_heads"),
    ("attention.key_length", "head_dim"),
    ("attention.layer_norm_rms_epsilon", "rms_norm_eps"),
    ("attention.sliding_window", "sliding_window"),
    ("attention.scale", "attention_multiplier"),
    ("embedding_scale", "embedding_multiplier"),
    ("residual_scale", "residual_multiplier"),
    ("logit_scale", "logits_scaling"),
    ("rope.freq_base", "rope_theta"),
    ("expert_count", "num_local_experts"),
    ("expert_used_count", "num_experts_per_tok"),
    ("expert_feed_forward_length", "moe_intermediate_size"),
];

/// The same for the settings under `rope.scaling`, which go in `rope_scaling`.
const SCALING_KEYS: [(&str, &str); 6] = [
    ("type", "rope_type"),
    ("factor", "factor"),
    ("original_context_length", "original_max_position_embeddings"),
    ("yarn_attn_factor", "attn_factor"),
    ("yarn_beta_fast", "beta_fast"),
    ("yarn_beta_slow", "beta_slow"),
];

/// Settings that must equal the width of a head.
const HEAD_WIDTHS: [&str; 2] = ["attention.value_length", "rope.dimension_count"];

/// Settings that change no result.
const IGNORED: [&str; 2] = ["vocab_size", "rope.scaling.finetuned"];

/// Whether GGUF files of the family with this `model_type` can be read.
pub fn supports(model_type: &str) -> bool {
    ARCHITECTURES.iter().any(|known| known.1 == model_type)
}

impl Header {
    /// Refuses any setting of the architecture that is not understood, since ignoring it could give wrong numbers.
    pub fn config(&self) -> Result<Config> {
        let (architecture, model_type, _) = self.architecture()?;
        let mut json = json!({
            "model_type": model_type,
            "vocab_size": self.tensor("token_embd.weight").map(|embedding| embedding.shape[0]),
            "tie_word_embeddings": self.tensor("output.weight").is_none(),
            "attention_bias": self.tensor("blk.0.attn_output.bias").is_some(),
            // GGUF leaves this out, because llama.cpp always does it.
            "norm_topk_prob": true,
        });
        let prefix = format!("{architecture}.");
        let own = || self.settings.iter().filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?, value)));
        let refuse = |key: &str| {
            Error::Input(format!(
                "the GGUF file sets `{prefix}{key}` to a value that is not supported; choose the model's safetensors checkpoint"
            ))
        };
        for (key, value) in own().filter(|(key, _)| !IGNORED.contains(key) && !HEAD_WIDTHS.contains(key)) {
            let find = |keys: &[(&str, &'static str)], key| keys.iter().find(|pair| pair.0 == key).map(|pair| pair.1);
            match (find(&KEYS, key), key.strip_prefix("rope.scaling.").and_then(|key| find(&SCALING_KEYS, key))) {
                (Some(ours), _) => json[ours] = value.clone(),
                (_, Some(ours)) => json["rope_scaling"][ours] = value.clone(),
                _ if key == "attention.causal" && *value == true => {}
                _ if value.as_f64() == Some(0.0) => {}
                _ => return Err(refuse(key)),
            }
        }
        match json["rope_scaling"]["rope_type"].as_str() {
            None if json["rope_scaling"].is_object() => json["rope_scaling"]["rope_type"] = "linear".into(),
            Some("none") => json["rope_scaling"] = Value::Null,
            // GGUF has no key for this setting of gpt-oss.
            Some("yarn") if model_type == "gpt_oss" => json["rope_scaling"]["truncate"] = false.into(),
            _ => {}
        }
        // One GGUF key stands for both `attention_factor`, which replaces YaRN's gain, and `attn_factor`, which is not
        // applied. It is accepted if it is that gain anyway, or its inverse, as in DeepSeek-R1-0528-Qwen3.
        if let Some(given) = json["rope_scaling"]["attn_factor"].as_f64() {
            let gain = 1.0 + 0.1 * json["rope_scaling"]["factor"].as_f64().unwrap_or(1.0).ln();
            if [gain, 1.0 / gain].iter().all(|known| (given - known).abs() > 1e-5) {
                return Err(refuse("rope.scaling.yarn_attn_factor"));
            }
        }
        let config =
            Config::parse(&json).map_err(|error| error.prefixed("its GGUF settings, read as a config.json"))?;
        match own().find(|(key, value)| HEAD_WIDTHS.contains(key) && **value != config.heads.width) {
            Some((key, _)) => Err(refuse(key)),
            None => Ok(config),
        }
    }

    pub(super) fn architecture(&self) -> Result<(&'static str, &'static str, bool)> {
        if self.get("split.count").as_u64() > Some(1) {
            return Err(Error::Input(
                "this GGUF file is one of several parts; join them with `llama-gguf-split --merge`, and name that file"
                    .into(),
            ));
        }
        let name = self.get("general.architecture").as_str().unwrap_or("(none)");
        ARCHITECTURES.into_iter().find(|known| known.0 == name).ok_or_else(|| {
            Error::Input(format!(
                "the architecture `{name:.40}` is not supported in GGUF; choose the model's safetensors checkpoint, or one of {}",
                ARCHITECTURES.map(|known| known.0).join(", ")
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn harmless_settings_are_accepted_and_an_ambiguous_gain_is_refused() {
        let with = |key: &str, value: Value| {
            let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/quantised/gguf-gpt-oss/model.gguf");
            let mut header = Header::read(path.as_ref()).unwrap();
            header.settings.insert(format!("gpt-oss.{key}"), value);
            header.config()
        };
        let plain = with("vocab_size", 301.into()).unwrap();
        assert_eq!(with("attention.causal", true.into()), Ok(plain.clone()));
        assert!(with("attention.causal", false.into()).is_err());
        // The fixture's factor is 32, so YaRN's gain is 1 + 0.1 ln 32.
        assert_eq!(with("rope.scaling.yarn_attn_factor", 1.346_574.into()), Ok(plain));
        assert!(with("rope.scaling.yarn_attn_factor", 1.into()).unwrap_err().to_string().contains("yarn_attn_factor"));
    }
}
