//! Parses the header of a GGUF file: its settings, and where each tensor is.

use domain::{Error, Result, model::gguf::MAX_HEADER_BYTES};
use serde_json::{Map, Value};
use std::{
    fs::File,
    io::{self, BufReader, Read, Take},
    path::Path,
};

/// The most settings, list entries and tensors that a header may have together. A large vocabulary has under a million.
const MAX_ENTRIES: u64 = 4_000_000;

pub struct Header {
    pub(super) settings: Map<String, Value>,
    pub(super) tensors: Vec<TensorInfo>,
    /// Where the tensors' data begins in the file.
    pub(super) data_start: u64,
}

pub struct TensorInfo {
    pub name: String,
    /// The outermost dimension comes first, as in PyTorch.
    pub shape: Vec<usize>,
    /// ggml's number for the tensor's type.
    pub type_id: u32,
    /// From the start of the tensors' data.
    pub offset: u64,
}

impl Header {
    /// Reads a GGUF file, or the first part of one.
    pub fn read(path: &Path) -> Result<Self> {
        let parsed = File::open(path)
            .and_then(|file| Parser { bytes: BufReader::new(file).take(MAX_HEADER_BYTES), entries: 0 }.header());
        parsed.map_err(|error| {
            Error::Input(format!("{} cannot be read as GGUF ({error}); delete it and fetch it again", path.display()))
        })
    }

    pub(super) fn get(&self, key: &str) -> &Value {
        self.settings.get(key).unwrap_or(&Value::Null)
    }

    pub(super) fn tensor(&self, name: &str) -> Option<&TensorInfo> {
        self.tensors.iter().find(|tensor| tensor.name == name)
    }
}

struct Parser {
    bytes: Take<BufReader<File>>,
    entries: u64,
}

impl Parser {
    fn header(mut self) -> io::Result<Header> {
        if self.array()? != *b"GGUF" || !(2..=3).contains(&self.u32()?) {
            return Err(io::Error::other("it is not a GGUF file of version 2 or 3"));
        }
        let (tensors, settings) = (self.count()?, self.count()?);
        let settings = (0..settings).map(|_| Ok((self.text()?, self.u32().and_then(|kind| self.value(kind))?)));
        let settings: Map<_, _> = settings.collect::<io::Result<_>>()?;
        let tensors = (0..tensors).map(|_| self.tensor()).collect::<io::Result<_>>()?;
        let alignment = settings.get("general.alignment").and_then(Value::as_u64).unwrap_or(32).clamp(1, 1 << 30);
        Ok(Header {
            settings,
            tensors,
            data_start: (MAX_HEADER_BYTES - self.bytes.limit()).next_multiple_of(alignment),
        })
    }

    fn tensor(&mut self) -> io::Result<TensorInfo> {
        /// No tensor comes near this many values, and sizes computed from it fit 64 bits.
        const MAX_VALUES: u64 = 1 << 40;
        let (name, dimensions) = (self.text()?, self.u32()?);
        let shape: Vec<u64> = (0..dimensions.min(4)).map(|_| self.u64()).collect::<io::Result<_>>()?;
        let values = shape.iter().fold(1, |values: u64, &size| values.saturating_mul(size));
        if !(1..=4).contains(&dimensions) || !(1..=MAX_VALUES).contains(&values) {
            return Err(io::Error::other("a tensor has an impossible shape"));
        }
        let shape = shape.into_iter().rev().map(|size| size as usize).collect();
        Ok(TensorInfo { name, shape, type_id: self.u32()?, offset: self.u64()? })
    }

    /// Reads a value whose type has this number in the format's specification.
    fn value(&mut self, kind: u32) -> io::Result<Value> {
        const LIST: u32 = 9;
        Ok(match kind {
            0 => u8::from_le_bytes(self.array()?).into(),
            1 => i8::from_le_bytes(self.array()?).into(),
            2 => u16::from_le_bytes(self.array()?).into(),
            3 => i16::from_le_bytes(self.array()?).into(),
            4 => self.u32()?.into(),
            5 => i32::from_le_bytes(self.array()?).into(),
            // Through its shortest decimal form, a temperature of 0.6 stays 0.6.
            6 => f32::from_le_bytes(self.array()?).to_string().parse::<f64>().ok().into(),
            7 => (self.array()? != [0]).into(),
            8 => self.text()?.into(),
            LIST => match self.u32()? {
                LIST => return Err(io::Error::other("a setting is a list of lists")),
                kind => (0..self.count()?).map(|_| self.value(kind)).collect::<io::Result<_>>()?,
            },
            10 => self.u64()?.into(),
            11 => i64::from_le_bytes(self.array()?).into(),
            12 => f64::from_le_bytes(self.array()?).into(),
            _ => return Err(io::Error::other("a setting has an unknown type")),
        })
    }

    fn count(&mut self) -> io::Result<u64> {
        let count = self.u64()?;
        self.entries = self.entries.saturating_add(count);
        if self.entries > MAX_ENTRIES { Err(io::Error::other("its header has too many entries")) } else { Ok(count) }
    }

    fn text(&mut self) -> io::Result<String> {
        let (length, mut text) = (self.u64()?, String::new());
        let read = (&mut self.bytes).take(length).read_to_string(&mut text)?;
        if (read as u64) < length { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(text) }
    }

    fn u32(&mut self) -> io::Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> io::Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.bytes.read_exact(&mut bytes).map(|()| bytes)
    }
}
