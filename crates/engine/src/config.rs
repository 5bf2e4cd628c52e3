//! `config.json`, as the settings of the one decoder. A family is a set of values here.

use domain::{Error, Result, error::Context};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub vocabulary: usize,
    pub hidden: usize,
    pub intermediate: usize,
    pub layers: usize,
    pub heads: Heads,
    pub context: usize,
    pub norm_eps: f32,
    pub rope_theta: f32,
    pub tied_embeddings: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Heads {
    pub query: usize,
    pub key_value: usize,
    /// Not always hidden size / heads.
    pub width: usize,
}

#[derive(Deserialize)]
struct Llama {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: Option<usize>,
    rms_norm_eps: Option<f32>,
    tie_word_embeddings: Option<bool>,
}

impl Config {
    pub fn parse(json: &Value) -> Result<Self> {
        refuse_unimplemented(json)?;
        let llama = Llama::deserialize(json).or_input("config.json is incomplete")?;
        let query = llama.num_attention_heads;
        let heads = Heads {
            query,
            key_value: llama.num_key_value_heads.unwrap_or(query),
            width: llama.head_dim.or(llama.hidden_size.checked_div(query)).unwrap_or(0),
        };
        let sizes =
            [llama.vocab_size, llama.hidden_size, llama.intermediate_size, llama.num_hidden_layers, query, heads.width];
        if sizes.contains(&0) || !query.is_multiple_of(heads.key_value) || !heads.width.is_multiple_of(2) {
            return Err(Error::Input(
                "config.json gives sizes that no decoder has (a zero, an odd `head_dim`, or heads that do not \
                 divide into `num_key_value_heads`); restore the file from the model's source"
                    .into(),
            ));
        }
        let theta = ["/rope_parameters/rope_theta", "/rope_theta"].iter().find_map(|path| json.pointer(path)?.as_f64());
        Ok(Self {
            vocabulary: llama.vocab_size,
            hidden: llama.hidden_size,
            intermediate: llama.intermediate_size,
            layers: llama.num_hidden_layers,
            heads,
            context: llama.max_position_embeddings.unwrap_or(2048),
            norm_eps: llama.rms_norm_eps.unwrap_or(1e-6),
            rope_theta: theta.unwrap_or(10_000.0) as f32,
            tied_embeddings: llama.tie_word_embeddings.unwrap_or(false),
        })
    }
}

/// Ignoring any of these would give wrong numbers without a sign.
fn refuse_unimplemented(json: &Value) -> Result<()> {
    const ADVICE: &str = "choose a plain Llama model, such as HuggingFaceTB/SmolLM2-135M-Instruct";
    if json["model_type"] != "llama" {
        let found = json["model_type"].as_str().unwrap_or("(no model_type)");
        return Err(Error::Input(format!("the architecture `{found}` is not supported; {ADVICE}")));
    }
    let implemented = [
        ("architectures", json!(["LlamaForCausalLM"])),
        ("hidden_act", json!("silu")),
        ("attention_bias", json!(false)),
        ("mlp_bias", json!(false)),
        ("rope_interleaved", json!(false)),
        ("rope_scaling", Value::Null),
        ("rope_parameters/rope_type", json!("default")),
        ("partial_rotary_factor", json!(1.0)),
        ("sliding_window", Value::Null),
        ("quantization_config", Value::Null),
    ];
    for (key, value) in implemented {
        if let Some(found) = json.pointer(&format!("/{key}")).filter(|found| !found.is_null() && **found != value) {
            return Err(Error::Input(format!("config.json sets `{key}` to {found}, which is not supported; {ADVICE}")));
        }
    }
    Ok(())
}
