//! A text file a line at a time, in any encoding that [`crate::read_text`] reads.

use super::text::{guess_legacy_encoding, guess_utf16};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
    path::Path,
};

/// An encoding is guessed from this much of a file's text that is not ASCII.
const SAMPLE_BYTES: usize = 1 << 20;

/// The file as UTF-8 without a byte order mark, which overrules `given`. With neither, the bytes are not checked.
pub fn open_decoded(path: &Path, given: Option<&'static Encoding>) -> io::Result<Box<dyn BufRead>> {
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    (&file).take(4096).read_to_end(&mut start).and_then(|_| file.rewind())?;
    let from_bom = Encoding::for_bom(&start).map(|(encoding, _)| encoding);
    let encoding = from_bom.or(given).or_else(|| guess_utf16(&start)).filter(|&encoding| encoding != UTF_8);
    let text = DecodeReaderBytesBuilder::new().encoding(encoding).utf8_passthru(true).strip_bom(true).build(file);
    Ok(Box::new(BufReader::with_capacity(1 << 16, text)))
}

/// What one quick pass over a file finds.
pub struct FileScan {
    /// The lines that are not blank.
    pub rows: usize,
    /// The encoding that it seems to be in, if that is no form of Unicode.
    pub legacy_encoding: Option<&'static Encoding>,
}

/// Stops once it has seen more than `most_rows`, or a line of more than `most_bytes`.
pub fn scan(path: &Path, max_rows: usize, max_bytes: u64) -> io::Result<FileScan> {
    let (mut lines, mut rows, mut sample, mut is_unicode) = (Lines::open(path, None, max_bytes)?, 0, Vec::new(), true);
    while let Some(line) = lines.next_line()?.filter(|line| rows <= max_rows && line.len() as u64 <= max_bytes) {
        rows += usize::from(!line.trim_ascii().is_empty());
        let is_first_damage = is_unicode && str::from_utf8(line).is_err();
        is_unicode &= !is_first_damage;
        if is_first_damage || sample.len() < SAMPLE_BYTES && !line.is_ascii() {
            sample.extend_from_slice(line);
            sample.push(b'\n');
        }
    }
    Ok(FileScan { rows, legacy_encoding: if is_unicode { None } else { guess_legacy_encoding(&sample) } })
}

pub struct Lines {
    reader: Box<dyn BufRead>,
    line: Vec<u8>,
    max_bytes: u64,
    /// The last line ended in `\r`, so a `\n` that follows belongs to it.
    is_after_return: bool,
}

impl Lines {
    pub fn open(path: &Path, encoding: Option<&'static Encoding>, max_bytes: u64) -> io::Result<Self> {
        Ok(Self { reader: open_decoded(path, encoding)?, line: Vec::new(), max_bytes, is_after_return: false })
    }

    /// Without its ending, which is `\n`, `\r\n` or `\r`. A longer line than `most_bytes` is cut soon after that many.
    pub fn next_line(&mut self) -> io::Result<Option<&[u8]>> {
        self.line.clear();
        if std::mem::take(&mut self.is_after_return) && self.reader.fill_buf()?.starts_with(b"\n") {
            self.reader.consume(1);
        }
        while self.line.len() as u64 <= self.max_bytes {
            let bytes = self.reader.fill_buf()?;
            let (length, end) = (bytes.len(), memchr::memchr2(b'\n', b'\r', bytes));
            self.line.extend_from_slice(&bytes[..end.unwrap_or(length)]);
            self.is_after_return = end.is_some_and(|end| bytes[end] == b'\r');
            self.reader.consume(end.map_or(length, |end| end + 1));
            if length == 0 && self.line.is_empty() {
                return Ok(None);
            } else if length == 0 || end.is_some() {
                break;
            }
        }
        Ok(Some(&self.line))
    }
}
