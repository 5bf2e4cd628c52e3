//! One tensor in a checkpoint's file, and how to read some of its rows.

use super::source::MatrixSource;
use candle_core::{DType, Device, Result, Tensor};
use cpu_kernels::{Format, Storage};
use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    ops::Range,
    path::Path,
    sync::Arc,
};

/// A matrix, [output, input], or a vector, whose rows are single values. It may be a view of a larger tensor, such as
/// one expert among a layer's.
#[derive(Clone)]
pub struct StoredTensor {
    pub data: Location,
    pub shape: Vec<usize>,
    pub encoding: Encoding,
    pub order: RowOrder,
}

#[derive(Clone)]
pub struct Location {
    pub file: Arc<Path>,
    pub offset: u64,
}

#[derive(Clone)]
pub enum Encoding {
    /// Row after row.
    Rows(Storage),
    /// As [input, output], with this many outputs. gpt-oss stores unquantised experts in this way.
    Columns(Storage, usize),
    /// Two consecutive E2M1 values in each byte, with a one-byte scale for each 32 in another tensor.
    Mxfp4 { scales: Location },
    /// One E4M3 value in each byte. Another tensor has one scale for each rectangle of `block` rows and columns.
    Fp8 { scales: Box<StoredTensor>, block: (usize, usize) },
    /// A type that cannot be read, by its name.
    Unsupported(String),
}

/// Which stored row each row of the tensor is.
#[derive(Clone, Copy)]
pub enum RowOrder {
    /// Row n is the stored row `first` + n × `step`.
    Strided { first: usize, step: usize },
    /// llama.cpp's order for queries and keys, in heads of this width: the two rows that RoPE rotates together are
    /// neighbours, instead of half a head apart.
    PairsTogether(usize),
}

impl RowOrder {
    pub const AS_STORED: Self = Self::Strided { first: 0, step: 1 };

    fn stored_row(self, row: usize) -> usize {
        match self {
            Self::Strided { first, step } => first + row * step,
            Self::PairsTogether(width) => row / width * width + row % (width / 2) * 2 + row % width / (width / 2),
        }
    }
}

impl Location {
    /// Reads some ranges of bytes, end to end.
    fn read(&self, ranges: impl IntoIterator<Item = Range<usize>>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = File::open(&self.file).and_then(|mut file| {
            ranges.into_iter().try_for_each(|range| {
                let start = bytes.len();
                bytes.resize(start + range.len(), 0);
                file.seek(SeekFrom::Start(self.offset + range.start as u64))?;
                file.read_exact(&mut bytes[start..])
            })
        });
        read.map(|()| bytes).map_err(|error| candle_core::Error::from(error).with_path(&self.file))
    }

    fn read_rows(&self, rows: &Range<usize>, row_bytes: usize) -> Result<Vec<u8>> {
        self.read(Some(rows.start * row_bytes..rows.end * row_bytes))
    }
}

impl StoredTensor {
    /// How [`Self::bytes`] lays a row out. The error is the name of an unsupported type.
    pub fn storage(&self) -> std::result::Result<Storage, &str> {
        match &self.encoding {
            Encoding::Rows(storage) | Encoding::Columns(storage, _) => Ok(*storage),
            Encoding::Mxfp4 { .. } => Ok(Storage::Blocks(Format::Mxfp4)),
            Encoding::Fp8 { .. } => Ok(Storage::Blocks(Format::Fp8)),
            Encoding::Unsupported(name) => Err(name),
        }
    }

    /// The tensor's format, if it is quantised.
    pub fn format(&self) -> Option<Format> {
        if let Ok(Storage::Blocks(format)) = self.storage() { Some(format) } else { None }
    }

    /// The memory that the tensor takes on the CPU backend.
    pub fn size(&self) -> usize {
        let (outputs, inputs) = self.dims();
        self.storage().map_or(0, |storage| outputs * storage.row_bytes(inputs))
    }

    /// Reads some rows without decoding them.
    pub fn bytes(&self, rows: Range<usize>) -> Result<Vec<u8>> {
        let row_bytes = self.storage().map_err(candle_core::Error::msg)?.row_bytes(self.dims().1);
        let wanted: Vec<usize> = rows.map(|row| self.order.stored_row(row)).collect();
        let span = wanted.iter().min().map_or(0, |&first| first)..wanted.iter().max().map_or(0, |last| last + 1);
        let bytes = self.stored_rows(&span, row_bytes)?;
        if wanted.iter().copied().eq(span.clone()) {
            return Ok(bytes);
        }
        Ok(Vec::from_iter(wanted.iter().map(|row| &bytes[(row - span.start) * row_bytes..][..row_bytes])).concat())
    }

    fn stored_rows(&self, rows: &Range<usize>, row_bytes: usize) -> Result<Vec<u8>> {
        let inputs = self.dims().1;
        match &self.encoding {
            Encoding::Rows(_) | Encoding::Unsupported(_) => self.data.read_rows(rows, row_bytes),
            Encoding::Columns(_, outputs) => {
                let at = |input: usize, output: usize| (input * outputs + output) * self.dtype().size_in_bytes();
                let columns = self.data.read((0..inputs).map(|input| at(input, rows.start)..at(input, rows.end)))?;
                let columns = Tensor::from_raw_buffer(&columns, self.dtype(), &[inputs, rows.len()], &Device::Cpu)?;
                Ok(safetensors::View::data(&columns.t()?.contiguous()?).into_owned())
            }
            Encoding::Mxfp4 { scales } => {
                let (pairs, scales) = (self.data.read_rows(rows, inputs / 2)?, scales.read_rows(rows, inputs / 32)?);
                let block = |(pairs, scale): (&[u8; 16], u8)| -> [u8; 17] {
                    let value = |index: usize| pairs[index / 2] >> (index % 2 * 4) & 15;
                    std::array::from_fn(|at| if at == 0 { scale } else { value(at - 1) | value(at + 15) << 4 })
                };
                Ok(Vec::from_iter(pairs.as_chunks().0.iter().zip(scales).map(block)).into_flattened())
            }
            Encoding::Fp8 { scales, block: (height, width) } => {
                let (values, scales) = (self.data.read_rows(rows, inputs)?, scales.values()?);
                let (weights, mut bytes) = (Format::Fp8.block_weights(), Vec::with_capacity(rows.len() * row_bytes));
                for (row, values) in rows.clone().zip(values.chunks(inputs)) {
                    for (block, values) in values.chunks(weights).enumerate() {
                        bytes.extend(
                            scales[row / height * inputs.div_ceil(*width) + block * weights / width].to_le_bytes(),
                        );
                        bytes.extend_from_slice(values);
                        bytes.resize(bytes.len() + weights - values.len(), 0);
                    }
                }
                Ok(bytes)
            }
        }
    }

    /// Reads the whole tensor as f32.
    pub fn values(&self) -> Result<Vec<f32>> {
        self.rows(0..self.dims().0)?.to_dtype(DType::F32)?.flatten_all()?.to_vec1()
    }
}

impl MatrixSource for StoredTensor {
    /// Quantised rows are decoded to f32.
    fn dtype(&self) -> DType {
        match self.storage() {
            Ok(Storage::Bf16) => DType::BF16,
            Ok(Storage::F16) => DType::F16,
            _ => DType::F32,
        }
    }

    fn dims(&self) -> (usize, usize) {
        (self.shape.first().copied().unwrap_or(1), self.shape.iter().skip(1).product())
    }

    fn rows(&self, rows: Range<usize>) -> Result<Tensor> {
        let (count, inputs, bytes) = (rows.len(), self.dims().1, self.bytes(rows)?);
        let Some(format) = self.format() else {
            return Tensor::from_raw_buffer(&bytes, self.dtype(), &[count, inputs], &Device::Cpu);
        };
        let padded = inputs.next_multiple_of(format.block_weights());
        let mut weights = vec![[0.0]; count * padded];
        format.decode(bytes.as_chunks().0, &mut weights);
        Tensor::from_vec(weights.into_flattened(), (count, padded), &Device::Cpu)?.narrow(1, 0, inputs)?.contiguous()
    }
}
