//! Reads safetensors files one tensor at a time, so that loading never holds the checkpoint twice.

use candle_core::{DType, Device, Tensor};
use domain::{Error, Result, error::Context};
use safetensors::{Dtype, tensor::Metadata};
use std::{
    collections::BTreeMap,
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

pub const EMBEDDING: &str = "model.embed_tokens.weight";

#[derive(Clone)]
pub struct Weights(BTreeMap<String, Entry>);

#[derive(Clone)]
struct Entry {
    file: PathBuf,
    offset: u64,
    bytes: usize,
    dtype: Dtype,
    shape: Vec<usize>,
}

impl Weights {
    pub fn index(files: &[PathBuf]) -> Result<Self> {
        let mut entries = BTreeMap::new();
        for file in files {
            let (start, header) = read_header(file).map_err(|error| {
                Error::Input(format!("{} is damaged ({error}); delete it and fetch it again", file.display()))
            })?;
            for (name, info) in header.tensors() {
                let (from, to) = info.data_offsets;
                let (dtype, shape) = (info.dtype, info.shape.clone());
                entries.insert(
                    name,
                    Entry { file: file.clone(), offset: start + from as u64, bytes: to - from, dtype, shape },
                );
            }
        }
        Ok(Self(entries))
    }

    pub fn dtype(&self, name: &str) -> Result<DType> {
        match self.0.get(name).map(|entry| entry.dtype) {
            Some(Dtype::BF16) => Ok(DType::BF16),
            Some(Dtype::F16) => Ok(DType::F16),
            Some(Dtype::F32) => Ok(DType::F32),
            Some(other) => Err(Error::Input(format!("`{name}` is {other:?}; use a bf16, f16 or f32 checkpoint"))),
            None => Err(Error::Input(format!("the weights have no `{name}`; check that they belong to config.json"))),
        }
    }

    pub fn take(&mut self, name: &str, shape: &[usize]) -> Result<Tensor> {
        let dtype = self.dtype(name)?;
        let entry = self.0.remove(name).expect("its dtype was found");
        if entry.shape != shape {
            let found = entry.shape;
            return Err(Error::Input(format!(
                "`{name}` has the shape {found:?}, but config.json implies {shape:?}; check that the two belong together"
            )));
        }
        let mut bytes = vec![0; entry.bytes];
        let read = File::open(&entry.file).and_then(|mut file| {
            file.seek(SeekFrom::Start(entry.offset))?;
            file.read_exact(&mut bytes)
        });
        read.or_failure(format_args!("cannot read {}", entry.file.display()))?;
        Tensor::from_raw_buffer(&bytes, dtype, shape, &Device::Cpu).or_failure(format_args!("cannot load `{name}`"))
    }

    /// A tensor that the decoder did not take means that this is not the model that it computes.
    pub fn finish(self) -> Result<()> {
        match self.0.keys().find(|name| !name.ends_with("rotary_emb.inv_freq") && *name != "lm_head.weight") {
            Some(name) => Err(Error::Input(format!(
                "the weights hold `{name}`, which a plain Llama does not use; check that they belong to config.json"
            ))),
            None => Ok(()),
        }
    }
}

/// The header, and the offset at which the data begins.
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
