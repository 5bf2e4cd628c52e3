//! Finds the byte ranges of the members of a JSON list or object in a file, so that they can be parsed one at a time.
//!
//! `serde_json` can stream a list too, but it cannot accept Python's bare `NaN` or limit each member's size.

use crate::transcripts::limits;
use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Seek, SeekFrom},
    ops::Range,
};

pub struct Member {
    /// The member's key, including its quotation marks. The range is empty for a member of a list.
    pub name: Range<u64>,
    pub value: Range<u64>,
}

/// Finds the members of the list or object in `span`. Only brackets, commas and strings are checked, not the values.
pub fn find(mut file: &File, span: Range<u64>) -> Result<Vec<Member>, String> {
    let unreadable = |error| format!("it cannot be read ({error})");
    file.seek(SeekFrom::Start(span.start)).map_err(unreadable)?;
    let (mut reader, mut offset) = (BufReader::with_capacity(1 << 16, file.take(span.end - span.start)), span.start);
    let mut scan = Scan::default();
    loop {
        let (bytes, mut index) = (reader.fill_buf().map_err(unreadable)?, 0);
        let length = bytes.len();
        while index < length {
            if scan.is_quoted && !scan.is_escaped {
                let Some(plain) = memchr::memchr2(b'"', b'\\', &bytes[index..]) else { break };
                index += plain;
            }
            scan.take(bytes[index], offset + index as u64)?;
            index += 1;
        }
        match length {
            0 if scan.is_closed => return Ok(scan.members),
            0 if scan.depth == 0 => return Err("it holds no list or object; restore the file".into()),
            0 => return Err("its JSON is cut off; copy the file again".into()),
            _ => reader.consume(length),
        }
        offset += length as u64;
    }
}

#[derive(Default)]
struct Scan {
    members: Vec<Member>,
    /// The current member's key, once its colon has been seen.
    name: Range<u64>,
    /// The bytes of the current key or value that have been seen so far.
    seen: Option<Range<u64>>,
    depth: usize,
    is_quoted: bool,
    is_escaped: bool,
    is_closed: bool,
}

impl Scan {
    fn take(&mut self, byte: u8, at: u64) -> Result<(), String> {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' if self.is_quoted => self.is_escaped = true,
            b'"' if self.is_quoted => self.is_quoted = false,
            _ if byte.is_ascii_whitespace() => return Ok(()),
            _ if self.is_closed => return Err(format!("more follows its JSON, from byte {at}; restore the file")),
            _ if self.depth == 0 => {
                self.depth += usize::from(matches!(byte, b'[' | b'{'));
                return Ok(());
            }
            b':' if self.depth == 1 => {
                self.name = self.seen.take().unwrap_or_default();
                return Ok(());
            }
            b',' | b']' | b'}' if self.depth == 1 => {
                let name = std::mem::take(&mut self.name);
                self.members.extend(self.seen.take().map(|value| Member { name, value }));
                self.is_closed = byte != b',';
                return limits::check_rows(self.members.len());
            }
            b'"' => self.is_quoted = true,
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth -= 1,
            _ => {}
        }
        self.seen.get_or_insert(at..at).end = at + 1;
        Ok(())
    }
}
