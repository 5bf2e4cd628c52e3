//! Indexes the tensors in safetensors files, and reads them a few rows at a time, so that loading never holds a matrix
//! twice.

use super::source::{MatrixSource, WeightSource};
use crate::files::FileStamp;
use candle_core::{DType, Device, Tensor};
use domain::{Error, Result, error::Context};
use safetensors::{Dtype, tensor::Metadata};
use std::{
    collections::BTreeMap,
    fs::File,
    io::{Read, Seek, SeekFrom},
    ops::Range,
    path::{Path, PathBuf},
};

pub const EMBEDDING: &str = "model.embed_tokens.weight";

/// The index of a checkpoint's tensors: where each one is in the files, and its shape and type.
#[derive(Clone)]
pub struct Weights {
    entries: BTreeMap<String, Entry>,
    stamps: Vec<FileStamp>,
}

#[derive(Clone)]
struct Entry {
    file: PathBuf,
    offset: u64,
    dtype: Dtype,
    shape: Vec<usize>,
}

/// Matrices with the same input, stacked one below another, so that a single product computes them all.
pub struct Stacked {
    parts: Vec<(Entry, DType)>,
    inputs: usize,
}

impl Weights {
    pub fn index(files: &[PathBuf]) -> Result<Self> {
        let (mut entries, stamps) = (BTreeMap::new(), files.iter().map(|file| FileStamp::of(file)).collect());
        for file in files {
            let (start, header) = read_header(file).map_err(|error| {
                Error::Input(format!("{} is damaged ({error}); delete it and fetch it again", file.display()))
            })?;
            for (name, info) in header.tensors() {
                let (offset, shape) = (start + info.data_offsets.0 as u64, info.shape.clone());
                entries.extend(
                    in_text_model(&name)
                        .map(|name| (name, Entry { file: file.clone(), offset, dtype: info.dtype, shape })),
                );
            }
        }
        Ok(Self { entries, stamps })
    }

    /// Refuses files that have been written to since they were indexed.
    pub fn check_unchanged(&self) -> Result<()> {
        self.stamps.iter().try_for_each(FileStamp::check)
    }

    pub fn dtype(&self, name: &str) -> Result<DType> {
        match self.entries.get(name).map(|entry| entry.dtype) {
            Some(Dtype::BF16) => Ok(DType::BF16),
            Some(Dtype::F16) => Ok(DType::F16),
            Some(Dtype::F32) => Ok(DType::F32),
            Some(other) => Err(Error::Input(format!("`{name}` is {other:?}; use a bf16, f16 or f32 checkpoint"))),
            None => Err(Error::Input(format!("the weights have no `{name}`; check that they belong to config.json"))),
        }
    }

    /// Removes the tensor `name`, if there is one, after checking that it equals `original`. Some tools save the output
    /// matrix of a model with tied embeddings. If that copy differs, libraries disagree on which to use, so the model
    /// is refused.
    pub fn drop_copy(&mut self, name: &str, original: &Stacked) -> Result<()> {
        const ROWS: usize = 1024;
        if !self.entries.contains_key(name) {
            return Ok(());
        }
        let (outputs, inputs) = original.dims();
        let copy = self.stacked(&[(name.into(), outputs)], inputs)?;
        for start in (0..outputs).step_by(ROWS) {
            let bits = |matrix: &Stacked| -> candle_core::Result<Vec<u32>> {
                let rows = matrix.rows(start..outputs.min(start + ROWS))?.to_dtype(DType::F32)?;
                Ok(rows.flatten_all()?.to_vec1()?.into_iter().map(f32::to_bits).collect())
            };
            if bits(&copy).and_then(|copy| Ok(copy != bits(original)?)).or_failure("cannot read the embedding")? {
                return Err(Error::Input(format!(
                    "config.json ties the embeddings, but `{name}` differs from `{EMBEDDING}`; set \
                     `tie_word_embeddings` to false to use it"
                )));
            }
        }
        Ok(())
    }

    fn take(&mut self, name: &str, shape: &[usize]) -> Result<(Entry, DType)> {
        let dtype = self.dtype(name)?;
        let entry = self.entries.remove(name).expect("its dtype was found");
        if entry.shape != shape {
            let actual = entry.shape;
            return Err(Error::Input(format!(
                "`{name}` has the shape {actual:?}, but config.json implies {shape:?}; check that the two belong \
                 together"
            )));
        }
        Ok((entry, dtype))
    }
}

impl WeightSource for Weights {
    type Matrix = Stacked;

    fn stacked(&mut self, parts: &[(String, usize)], inputs: usize) -> Result<Stacked> {
        let parts = parts.iter().map(|(name, outputs)| self.take(name, &[*outputs, inputs]));
        Ok(Stacked { parts: parts.collect::<Result<_>>()?, inputs })
    }

    fn vector(&mut self, name: &str, length: usize) -> Result<Vec<f32>> {
        let (entry, dtype) = self.take(name, &[length])?;
        let values = entry.read(dtype, 0..length).and_then(|values| values.to_dtype(DType::F32)?.to_vec1());
        values.or_failure(format_args!("cannot load `{name}`"))
    }

    /// Refuses any tensor that the decoder did not take, since it shows that the checkpoint has a different
    /// architecture.
    fn finish(self) -> Result<()> {
        match self.entries.keys().find(|name| !name.ends_with("rotary_emb.inv_freq")) {
            Some(name) => Err(Error::Input(format!(
                "the weights hold `{name}`, which this architecture does not use; check that they belong to config.json"
            ))),
            None => Ok(()),
        }
    }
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

impl Entry {
    fn read(&self, dtype: DType, rows: Range<usize>) -> candle_core::Result<Tensor> {
        let row_bytes = self.shape[1..].iter().product::<usize>() * dtype.size_in_bytes();
        let mut bytes = vec![0; rows.len() * row_bytes];
        let read = File::open(&self.file).and_then(|mut file| {
            file.seek(SeekFrom::Start(self.offset + (rows.start * row_bytes) as u64))?;
            file.read_exact(&mut bytes)
        });
        read.map_err(|error| candle_core::Error::from(error).with_path(&self.file))?;
        Tensor::from_raw_buffer(&bytes, dtype, &[&[rows.len()], &self.shape[1..]].concat(), &Device::Cpu)
    }
}

impl MatrixSource for Stacked {
    fn dtype(&self) -> DType {
        let first = self.parts[0].1;
        if self.parts.iter().all(|(_, dtype)| *dtype == first) { first } else { DType::F32 }
    }

    fn dims(&self) -> (usize, usize) {
        (self.parts.iter().map(|(entry, _)| entry.shape[0]).sum(), self.inputs)
    }

    fn rows(&self, rows: Range<usize>) -> candle_core::Result<Tensor> {
        let (mut pieces, mut first) = (Vec::new(), 0);
        for (entry, dtype) in &self.parts {
            let within = |row: usize| row.clamp(first, first + entry.shape[0]) - first;
            if within(rows.start) < within(rows.end) {
                pieces.push(entry.read(*dtype, within(rows.start)..within(rows.end))?.to_dtype(self.dtype())?);
            }
            first += entry.shape[0];
        }
        Tensor::cat(&pieces, 0)
    }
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
