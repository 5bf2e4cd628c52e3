//! Streams a text file line by line, in any encoding that [`crate::read_text`] supports.

use super::text::{guess_legacy_encoding, guess_utf16};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
    path::Path,
};

/// How many bytes of a file's non-ASCII lines are used to guess its encoding.
const SAMPLE_BYTES: usize = 1 << 20;

/// Opens a file as a stream of UTF-8 with no byte order mark. A byte order mark overrides the `given` encoding. If
/// there is neither and the file does not look like UTF-16, its bytes pass through unchecked.
pub fn open_decoded(path: &Path, given: Option<&'static Encoding>) -> io::Result<Box<dyn BufRead>> {
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    (&file).take(4096).read_to_end(&mut start).and_then(|_| file.rewind())?;
    let from_bom = Encoding::for_bom(&start).map(|(encoding, _)| encoding);
    let encoding = from_bom.or(given).or_else(|| guess_utf16(&start)).filter(|&encoding| encoding != UTF_8);
    let text = DecodeReaderBytesBuilder::new().encoding(encoding).utf8_passthru(true).strip_bom(true).build(file);
    Ok(Box::new(BufReader::with_capacity(1 << 16, text)))
}

/// The result of one quick pass over a file.
pub struct FileScan {
    /// The number of lines that are not blank.
    pub rows: usize,
    /// The file's guessed encoding, or `None` if it is Unicode.
    pub legacy_encoding: Option<&'static Encoding>,
}

/// Counts a file's lines and guesses its encoding. Stops after more than `max_rows`, or at a line over `max_bytes`.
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
    /// The previous line ended in `\r`, so a `\n` that follows is part of the same line ending.
    is_after_return: bool,
}

impl Lines {
    pub fn open(path: &Path, encoding: Option<&'static Encoding>, max_bytes: u64) -> io::Result<Self> {
        Ok(Self { reader: open_decoded(path, encoding)?, line: Vec::new(), max_bytes, is_after_return: false })
    }

    /// The next line, without its `\n`, `\r\n` or `\r`. A line over `max_bytes` is cut off soon after that length.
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
