//! Reads `quantization_config`, so that an unsupported format is refused before any weights are downloaded.

use super::settings::Settings;
use domain::{Error, Result};
use serde_json::{Value, json};

/// The formats of safetensors checkpoints. GGUF files name the format of each tensor instead.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantisation {
    /// The layers' matrices are in E4M3, with a scale for each matrix, each row, or each block of 128 × 128.
    Fp8,
    /// The experts' matrices are in MXFP4, as in gpt-oss.
    Mxfp4,
}

impl Quantisation {
    pub fn parse(settings: &Settings) -> Result<Option<Self>> {
        let Some(config) = settings.get("quantization_config") else { return Ok(None) };
        let is_unset_or = |value: &Value, expected: Value| value.is_null() || *value == expected;
        let has_known_blocks = |block: &Value| is_unset_or(block, json!([128, 128]));
        let is_fp8_group = |group: &Value| {
            let weights = &group["weights"];
            weights["type"] == "float"
                && weights["num_bits"] == 8
                && ["tensor", "channel", "block"].iter().any(|strategy| weights["strategy"] == *strategy)
                && has_known_blocks(&weights["block_structure"])
        };
        let is_fp8 = match config["quant_method"].as_str() {
            Some("mxfp4") if settings.has_default("swiglu_limit") => return Ok(Some(Self::Mxfp4)),
            Some("fp8") => has_known_blocks(&config["weight_block_size"]) && is_unset_or(&config["fmt"], json!("e4m3")),
            Some("compressed-tensors") => {
                let groups = config["config_groups"].as_object().filter(|groups| !groups.is_empty());
                groups.is_some_and(|groups| groups.values().all(is_fp8_group))
                    && config["transform_config"].as_object().is_none_or(|transforms| transforms.is_empty())
            }
            _ => false,
        };
        is_fp8.then_some(Some(Self::Fp8)).ok_or_else(|| {
            Error::Input(format!(
                "its `quantization_config` ({}) is not supported; choose the model's bf16 or f16 checkpoint, one in FP8 \
                 with scales by matrix, row or block of 128 × 128, gpt-oss in MXFP4, or a GGUF file such as Q8_0, Q6_K \
                 or Q4_K_M",
                config["quant_method"].as_str().map_or("with no `quant_method`".into(), |method| format!("{method:.40}")),
            ))
        })
    }
}
