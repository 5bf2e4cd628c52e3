//! The size limits of an import. docs/reference/import.md lists them.

use encoding_rs::Encoding;
use std::path::Path;

const MB: u64 = 1 << 20;

/// How much of a file is read to detect its format.
pub const HEAD_BYTES: u64 = MB;
/// The size of a file, or of all an archive's members once unpacked.
pub const MAX_FILE_BYTES: u64 = 16_384 * MB;
/// The size of a line, or of one sample of a log. Inspect has the same limit on its own header.
pub const MAX_ROW_BYTES: u64 = 256 * MB;
/// The size of one prompt or reply. An attachment counts each time that it is used.
pub const MAX_TEXT_BYTES: u64 = 8 * MB;
/// The size of all the text that an import keeps. A prompt counts once for each reply to it.
pub const MAX_TOTAL_TEXT_BYTES: u64 = 4096 * MB;
/// The number of JSON values in a row. A value that takes two bytes in the file takes about 80 once it is parsed.
pub const MAX_VALUES_IN_ROW: usize = 20_000_000;
const MAX_ROWS: usize = 1_000_000;
/// The number of samples of one item. Our JSON Lines format cannot number more.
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

/// Fails if the JSON has more than `limit` values, without parsing it. A list or an object counts as one value, and so
/// does each of its members.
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

/// Checks a file's size and its number of lines in one quick pass, before any line is parsed. Returns the file's
/// guessed encoding if it is not Unicode.
pub fn check_lines(path: &Path) -> Result<Option<&'static Encoding>, String> {
    let unreadable = |error| format!("it cannot be read ({error}); check the path");
    check_size("the file", path.metadata().map_err(unreadable)?.len(), MAX_FILE_BYTES)?;
    let scan = crate::formats::lines::scan(path, MAX_ROWS, MAX_ROW_BYTES).map_err(unreadable)?;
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
