//! A temporary file of values, so that an import's memory use does not grow with its size.

use domain::{Result, error::Context};
use serde::{Serialize, de::DeserializeOwned};
use std::{
    fs::File,
    io::{Read, Seek, SeekFrom, Write},
    ops::Range,
    path::Path,
};

pub const WRITING: &str = "cannot keep the traces that were read (is the disk full?)";
const READING: &str = "cannot read the import's temporary file";

pub struct Spool {
    /// The file has no name, so nothing is left behind however the process ends.
    file: File,
    size: u64,
}

impl Spool {
    /// `folder` should be on a disk, because the system's temporary folder may be in memory.
    pub fn new(folder: &Path) -> Result<Self> {
        Ok(Self { file: tempfile::tempfile_in(folder).or_failure(WRITING)?, size: 0 })
    }

    /// Adds a value, and returns the bytes at which [`Self::read`] finds it.
    pub fn write(&mut self, value: &impl Serialize) -> Result<Range<u64>> {
        let (json, start) = (serde_json::to_vec(value).or_failure(WRITING)?, self.size);
        self.file.seek(SeekFrom::Start(start)).and_then(|_| self.file.write_all(&json)).or_failure(WRITING)?;
        self.size += json.len() as u64;
        Ok(start..self.size)
    }

    pub fn read<T: DeserializeOwned>(&self, span: &Range<u64>) -> Result<T> {
        serde_json::from_slice(&bytes_at(&self.file, span).or_failure(READING)?).or_failure(READING)
    }
}

pub fn bytes_at(mut file: &File, span: &Range<u64>) -> std::io::Result<Vec<u8>> {
    let mut bytes = vec![0; (span.end - span.start) as usize];
    file.seek(SeekFrom::Start(span.start)).and_then(|_| file.read_exact(&mut bytes))?;
    Ok(bytes)
}
