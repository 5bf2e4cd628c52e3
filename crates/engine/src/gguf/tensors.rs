//! Translates a GGUF file's tensors into those of a Hugging Face checkpoint.

use super::header::{Header, TensorInfo};
use crate::{
    config::Config,
    weights::{Encoding, Location, RowOrder, StoredTensor},
};
use cpu_kernels::{Format, Storage};
use domain::{Error, Result};
use std::{collections::BTreeMap, path::Path, sync::Arc};

/// Each module's name in GGUF and in transformers, either for the whole model or within a layer.
const MODULES: [(&str, &str); 20] = [
    ("token_embd", "model.embed_tokens"),
    ("output_norm", "model.norm"),
    ("output", "lm_head"),
    ("attn_norm", "input_layernorm"),
    ("attn_q", "self_attn.q_proj"),
    ("attn_k", "self_attn.k_proj"),
    ("attn_v", "self_attn.v_proj"),
    ("attn_output", "self_attn.o_proj"),
    ("attn_q_norm", "self_attn.q_norm"),
    ("attn_k_norm", "self_attn.k_norm"),
    ("attn_sinks", "self_attn.sinks"),
    ("ffn_norm", "post_attention_layernorm"),
    ("post_attention_norm", "post_attention_layernorm"),
    ("ffn_gate", "mlp.gate_proj"),
    ("ffn_up", "mlp.up_proj"),
    ("ffn_down", "mlp.down_proj"),
    ("ffn_gate_inp", "mlp.gate"),
    ("ffn_gate_exps", "mlp.all_gates"),
    ("ffn_up_exps", "mlp.all_ups"),
    ("ffn_down_exps", "mlp.all_downs"),
];

impl Header {
    /// The tensors by their names in transformers, and the size that the file at `path` must have to hold them. The
    /// file itself is not read.
    pub fn tensors(&self, path: &Path, config: &Config) -> Result<(BTreeMap<String, StoredTensor>, u64)> {
        let (file, reorders, mut tensors, mut size) =
            (Arc::<Path>::from(path), self.architecture()?.2, BTreeMap::new(), 0);
        for info in &self.tensors {
            let (name, storage) = (rename(&info.name), storage(info)?);
            let is_reordered = reorders && (name.contains(".q_proj.") || name.contains(".k_proj."));
            let order = if is_reordered { RowOrder::PairsTogether(config.heads.width) } else { RowOrder::AS_STORED };
            let data = Location { file: Arc::clone(&file), offset: self.data_start.saturating_add(info.offset) };
            let tensor = StoredTensor { data, shape: info.shape.clone(), encoding: Encoding::Rows(storage), order };
            size = size.max(tensor.data.offset.saturating_add(tensor.size() as u64));
            tensors.insert(name, tensor);
        }
        Ok((tensors, size))
    }
}

/// A name that is not known is kept, so that loading reports it.
fn rename(name: &str) -> String {
    let (layer, rest) = match name.strip_prefix("blk.").and_then(|rest| rest.split_once('.')) {
        Some((layer, rest)) => (format!("model.layers.{layer}."), rest),
        None => (String::new(), name),
    };
    let (module, kind) = rest.split_once('.').unwrap_or((rest, ""));
    match MODULES.iter().find(|known| known.0 == module) {
        Some(("attn_sinks", ours)) => format!("{layer}{ours}"),
        Some((_, ours)) => format!("{layer}{ours}.{kind}"),
        None => name.into(),
    }
}

fn storage(TensorInfo { name, shape, type_id, .. }: &TensorInfo) -> Result<Storage> {
    let unsupported = |format: &str| {
        Err(Error::Input(format!(
            "`{name:.80}` is quantised as {format}, which is not supported; choose a GGUF file in Q8_0, Q6_K, Q5_K_M, Q4_K_M, Q4_0 or MXFP4"
        )))
    };
    let format = match type_id {
        0 => return Ok(Storage::F32),
        1 => return Ok(Storage::F16),
        30 => return Ok(Storage::Bf16),
        2 => Format::Q4_0,
        3 => Format::Q4_1,
        6 => Format::Q5_0,
        7 => Format::Q5_1,
        8 => Format::Q8_0,
        12 => Format::Q4K,
        13 => Format::Q5K,
        14 => Format::Q6K,
        39 => Format::Mxfp4,
        10 => return unsupported("Q2_K"),
        11 => return unsupported("Q3_K"),
        16..=23 | 29 => return unsupported("one of the IQ formats"),
        other => return unsupported(&format!("ggml's type {other}")),
    };
    match shape[..] {
        [_, .., inputs] if inputs.is_multiple_of(format.block_weights()) => Ok(Storage::Blocks(format)),
        _ => unsupported(&format!("{} with the shape {shape:?}", format.name())),
    }
}
