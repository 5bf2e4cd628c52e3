//! How much is read before an import is refused. docs/import.md states each.

use encoding_rs::Encoding;
use std::path::Path;

const MB: u64 = 1 << 20;

/// The start of a file, from which its format is told.
pub const HEAD_BYTES: u64 = MB;
/// A file, or an archive's members once unpacked.
pub const MOST_BYTES: u64 = 16_384 * MB;
/// A line, or one sample of a log. Inspect allows its own header as much.
pub const MOST_ROW_BYTES: u64 = 256 * MB;
/// One prompt or reply. An attachment counts each time that it is used.
pub const MAX_TEXT_BYTES: u64 = 8 * MB;
/// All that an import keeps. A prompt counts once for each reply to it.
pub const MAX_TOTAL_TEXT_BYTES: u64 = 4096 * MB;
/// Once parsed, a value of two bytes takes forty times as much memory.
pub const MAX_VALUES_IN_ROW: usize = 20_000_000;
const MAX_ROWS: usize = 1_000_000;
/// Of one item. It is as many as our own JSON Lines can number.
const MAX_SAMPLES: usize = 65_536;
pub const MAX_FILES: usize = 100_000;
pub const MAX_FOLDER_DEPTH: usize = 8;

pub fn check_size(what: &str, bytes: u64, limit: u64) -> Result<(), String> {
    if bytes <= limit {
        return Ok(());
    }
    let limit = if limit >= 1024 * MB { format!("{} GB", limit / MB / 1024) } else { format!("{} MB", limit / MB) };
    Err(format!("{what} is over the limit of {limit}; import a smaller log"))
}

/// It counts a list or an object as one, and each of its members as another.
pub fn check_values(json: &[u8], limit: usize) -> Result<(), String> {
    if json.len() <= limit {
        return Ok(());
    }
    let (mut bytes, mut values, mut previous) = (json.iter().copied(), 1, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => {
                while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(b'\\') {
                    bytes.next();
                }
            }
            b',' | b'[' | b'{' => values += 1,
            b']' | b'}' if matches!(previous, b'[' | b'{') => values -= 1,
            _ if byte.is_ascii_whitespace() => continue,
            _ => {}
        }
        previous = byte;
    }
    if values <= limit { Ok(()) } else { Err(format!("it has more than {limit} values; import a smaller log")) }
}

/// Checks a file of lines in one quick pass, before any is parsed. Gives its encoding, if that had to be guessed.
pub fn check_lines(path: &Path) -> Result<Option<&'static Encoding>, String> {
    let unreadable = |error| format!("it cannot be read ({error}); check the path");
    check_size("the file", path.metadata().map_err(unreadable)?.len(), MOST_BYTES)?;
    let scan = crate::formats::lines::scan(path, MAX_ROWS, MOST_ROW_BYTES).map_err(unreadable)?;
    check_rows(scan.rows).map(|()| scan.legacy_encoding)
}

pub fn check_rows(rows: usize) -> Result<(), String> {
    if rows <= MAX_ROWS { Ok(()) } else { Err(format!("there are more than {MAX_ROWS} rows; import a smaller log")) }
}

pub fn check_samples(samples: usize) -> Result<(), String> {
    if samples <= MAX_SAMPLES {
        Ok(())
    } else {
        Err(format!("an item has more than {MAX_SAMPLES} samples; import fewer"))
    }
}

#[cfg(test)]
mod tests {
    use super::check_values;

    #[test]
    fn values_are_counted_outside_strings_alone() {
        for (json, values) in [("[0,0]", 3), ("[ ]", 1), (r#"{"a,[": "\",{\\", "b": [[], {}, [""]]}"#, 7)] {
            assert_eq!([values, values - 1].map(|limit| check_values(json.as_bytes(), limit).is_ok()), [true, false]);
        }
    }
}
