//! Lists the tensors in safetensors files, and joins each quantised one to its scales.

use super::stored::{Encoding, Location, RowOrder, StoredTensor};
use cpu_kernels::Storage;
use domain::{Error, Result};
use safetensors::{Dtype, tensor::Metadata};
use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

/// The endings of the scales that other engines use to round activations, keys and values to FP8. Here those are not
/// rounded, so the scales are not needed.
const ACTIVATION_SCALES: [&str; 4] = [".input_scale", ".activation_scale", ".k_scale", ".v_scale"];

/// The tensors of the text model, by name.
pub fn list(files: &[PathBuf]) -> Result<BTreeMap<String, StoredTensor>> {
    let (mut tensors, mut quantised) = (BTreeMap::new(), Vec::new());
    for file in files.iter().map(|file| Arc::<Path>::from(&**file)) {
        let (start, header) = read_header(&file).map_err(|error| {
            Error::Input(format!("{} is damaged ({error}); delete it and fetch it again", file.display()))
        })?;
        for (name, info) in header.tensors() {
            let Some(name) = in_text_model(&name) else { continue };
            let encoding = match info.dtype {
                Dtype::BF16 => Encoding::Rows(Storage::Bf16),
                Dtype::F16 => Encoding::Rows(Storage::F16),
                Dtype::F32 => Encoding::Rows(Storage::F32),
                other => {
                    quantised.push((name.clone(), other));
                    Encoding::Unsupported(format!("{other:?}"))
                }
            };
            let data = Location { file: Arc::clone(&file), offset: start + info.data_offsets.0 as u64 };
            tensors
                .insert(name, StoredTensor { data, shape: info.shape.clone(), encoding, order: RowOrder::AS_STORED });
        }
    }
    for (name, dtype) in quantised {
        match (dtype, name.strip_suffix("_blocks")) {
            (Dtype::F8_E4M3, _) => join_fp8(&mut tensors, &name)?,
            (Dtype::U8, Some(name)) => join_mxfp4(&mut tensors, name)?,
            _ => {}
        }
    }
    if tensors.values().any(|tensor| tensor.format().is_some()) {
        tensors.retain(|name, _| !ACTIVATION_SCALES.iter().any(|ending| name.ends_with(ending)));
    }
    Ok(tensors)
}

/// Despite its name, `weight_scale_inv` multiplies the weights, just as `weight_scale` does.
fn join_fp8(tensors: &mut BTreeMap<String, StoredTensor>, name: &str) -> Result<()> {
    let scales = ["_scale_inv", "_scale"].into_iter().find_map(|ending| tensors.remove(&format!("{name}{ending}")));
    let (scales, weights) =
        scales.filter(|scales| scales.storage().is_ok()).zip(tensors.get_mut(name)).ok_or_else(|| unscaled(name))?;
    let block = match (&weights.shape[..], &scales.shape[..]) {
        (&[rows, columns], [] | [1] | [1, 1]) => (rows, columns),
        (&[rows, columns], &[count] | &[count, 1]) if count == rows => (1, columns),
        (&[rows, columns], grid) if grid == [rows.div_ceil(128), columns.div_ceil(128)] => (128, 128),
        _ => return Err(unscaled(name)),
    };
    weights.encoding = Encoding::Fp8 { scales: Box::new(scales), block };
    Ok(())
}

/// `NAME_blocks` is [expert, output, block, 16 bytes], and `NAME_scales` is [expert, output, block].
fn join_mxfp4(tensors: &mut BTreeMap<String, StoredTensor>, name: &str) -> Result<()> {
    let [blocks, scales] = ["_blocks", "_scales"].map(|ending| tensors.remove(&format!("{name}{ending}")));
    let (blocks, scales) = blocks.zip(scales).ok_or_else(|| unscaled(name))?;
    let is_a_byte_each = matches!(scales.storage(), Err("U8" | "F8_E8M0"));
    let shape = match blocks.shape[..] {
        [experts, outputs, count, 16] if is_a_byte_each && scales.shape == [experts, outputs, count] => {
            vec![experts, outputs, 32 * count]
        }
        _ => return Err(unscaled(name)),
    };
    tensors.insert(name.into(), StoredTensor { shape, encoding: Encoding::Mxfp4 { scales: scales.data }, ..blocks });
    Ok(())
}

fn unscaled(name: &str) -> Error {
    Error::Input(format!(
        "`{name}` is quantised, but has no scales in a supported layout; choose the model's bf16 checkpoint, or a GGUF file"
    ))
}

/// A tensor's name as a text-only checkpoint spells it, or `None` if it belongs to a vision tower.
pub fn in_text_model(name: &str) -> Option<String> {
    let inner = name.strip_prefix("model.").unwrap_or(name);
    if inner.starts_with("vision_tower.") || inner.starts_with("multi_modal_projector.") {
        return None;
    }
    let name = name.strip_prefix("language_model.").unwrap_or(name);
    Some(name.replacen("model.language_model.", "model.", 1))
}

/// Returns the offset at which a safetensors file's data begins, and the file's header.
fn read_header(path: &Path) -> Result<(u64, Metadata), Box<dyn std::error::Error>> {
    let mut file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut length = [0; 8];
    file.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    if length > size.min(100 << 20) {
        return Err("it is not a safetensors file".into());
    }
    let mut json = vec![0; length as usize];
    file.read_exact(&mut json)?;
    let header: Metadata = serde_json::from_slice(&json)?;
    let expected = 8 + length + header.data_len() as u64;
    if size != expected {
        return Err(format!("it has {size} bytes of {expected}").into());
    }
    Ok((8 + length, header))
}
