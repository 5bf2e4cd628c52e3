//! The index of a checkpoint's tensors. Matrices are read from it a few rows at a time, so that loading never holds one
//! twice.

use super::{
    experts, safetensors,
    source::{MatrixSource, Undecoded, WeightSource},
    stored::StoredTensor,
};
use crate::{config::Config, files::FileStamp};
use candle_core::{DType, Tensor};
use cpu_kernels::Format;
use domain::{Error, Result, error::Context};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::PathBuf,
};

pub const EMBEDDING: &str = "model.embed_tokens.weight";

/// The index of a checkpoint's tensors: where each one is in the files, and its shape and type.
#[derive(Clone)]
pub struct Weights {
    entries: BTreeMap<String, StoredTensor>,
    stamps: Vec<FileStamp>,
    /// The embedding's type, or bf16 if that is quantised. A GPU widens quantised matrices to this type.
    pub dtype: DType,
}

/// A summary of a checkpoint that has quantised weights.
pub struct Quantised {
    /// The names of the formats, such as "Q4_K + Q6_K".
    pub formats: String,
    /// The size of all the weights as they are stored.
    pub bytes: f64,
    /// The number of the experts' weights that are in MXFP4.
    pub mxfp4_expert_weights: f64,
}

/// Matrices with the same input, stacked one below another, so that a single product computes them all.
pub struct Stacked {
    parts: Vec<StoredTensor>,
    dtype: DType,
}

impl Weights {
    /// Indexes safetensors files.
    pub fn index(files: &[PathBuf], config: &Config) -> Result<Self> {
        Ok(Self::new(safetensors::list(files)?, files, config))
    }

    /// Indexes tensors that are in `files`.
    pub fn new(mut entries: BTreeMap<String, StoredTensor>, files: &[PathBuf], config: &Config) -> Self {
        experts::split(&mut entries, config);
        let embedding = entries.get(EMBEDDING).filter(|embedding| embedding.format().is_none());
        let (dtype, stamps) =
            (embedding.map_or(DType::BF16, StoredTensor::dtype), files.iter().map(|file| FileStamp::of(file)));
        Self { entries, stamps: stamps.collect(), dtype }
    }

    /// `None` if no tensor is quantised.
    pub fn quantised(&self) -> Option<Quantised> {
        let formats = BTreeSet::from_iter(self.entries.values().filter_map(StoredTensor::format));
        let in_mxfp4 = self
            .entries
            .iter()
            .filter(|(name, tensor)| name.contains(".experts.") && tensor.format() == Some(Format::Mxfp4));
        (!formats.is_empty()).then(|| Quantised {
            formats: Vec::from_iter(formats.iter().map(|format| format.name())).join(" + "),
            bytes: self.entries.values().map(|tensor| tensor.size() as f64).sum(),
            mxfp4_expert_weights: in_mxfp4.map(|(_, tensor)| (tensor.dims().0 * tensor.dims().1) as f64).sum(),
        })
    }

    pub fn contains(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    /// Refuses files that have been written to since they were indexed.
    pub fn check_unchanged(&self) -> Result<()> {
        self.stamps.iter().try_for_each(FileStamp::check)
    }

    /// Removes the tensor `name`, if there is one, after checking that it equals `original`. Some tools save the output
    /// matrix of a model with tied embeddings. If that copy differs, libraries disagree on which to use, so the model
    /// is refused.
    pub fn drop_copy(&mut self, name: &str, original: &Stacked) -> Result<()> {
        const ROWS: usize = 1024;
        if !self.contains(name) {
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

    fn take(&mut self, name: &str, shape: &[usize]) -> Result<StoredTensor> {
        let missing = || Error::Input(format!("the weights have no `{name}`; check that they belong to config.json"));
        let entry = self.entries.remove(name).ok_or_else(missing)?;
        if let Err(dtype) = entry.storage() {
            return Err(Error::Input(format!(
                "`{name}` is {dtype}; use a checkpoint in bf16, f16, f32, FP8 or MXFP4, or a GGUF file"
            )));
        }
        if entry.shape != shape {
            let actual = entry.shape;
            return Err(Error::Input(format!(
                "`{name}` has the shape {actual:?}, but config.json implies {shape:?}; check that the two belong \
                 together"
            )));
        }
        Ok(entry)
    }
}

impl WeightSource for Weights {
    type Matrix = Stacked;

    fn stacked(&mut self, parts: &[(String, usize)], inputs: usize) -> Result<Stacked> {
        let parts = parts.iter().map(|(name, outputs)| self.take(name, &[*outputs, inputs]));
        let parts: Vec<StoredTensor> = parts.collect::<Result<_>>()?;
        let dtype = |part: &StoredTensor| if part.format().is_some() { self.dtype } else { part.dtype() };
        let is_uniform = parts.iter().all(|part| dtype(part) == dtype(&parts[0]));
        Ok(Stacked { dtype: if is_uniform { dtype(&parts[0]) } else { DType::F32 }, parts })
    }

    fn vector(&mut self, name: &str, length: usize) -> Result<Vec<f32>> {
        self.take(name, &[length])?.values().or_failure(format_args!("cannot load `{name}`"))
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

impl MatrixSource for Stacked {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn dims(&self) -> (usize, usize) {
        (self.parts.iter().map(|part| part.shape[0]).sum(), self.parts[0].shape[1])
    }

    fn rows(&self, rows: Range<usize>) -> candle_core::Result<Tensor> {
        let (mut pieces, mut first) = (Vec::new(), 0);
        for part in &self.parts {
            let within = |row: usize| row.clamp(first, first + part.shape[0]) - first;
            if within(rows.start) < within(rows.end) {
                pieces.push(part.rows(within(rows.start)..within(rows.end))?.to_dtype(self.dtype)?);
            }
            first += part.shape[0];
        }
        Tensor::cat(&pieces, 0)
    }

    fn undecoded(&self) -> Vec<Undecoded<'_>> {
        let is_quantised = self.parts.iter().any(|part| part.format().is_some());
        let parts = self.parts.iter().filter(|_| is_quantised).filter_map(|part| {
            Some(Undecoded {
                storage: part.storage().ok()?,
                dims: part.dims(),
                read: Box::new(|rows| part.bytes(rows)),
            })
        });
        parts.collect()
    }
}
