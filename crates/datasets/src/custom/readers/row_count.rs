//! Counts a text file's rows without storing them, so that a file with too many is refused before it fills the memory.

use super::{delimited, header::HEADER_SEARCH_ROWS};
use crate::{
    custom::limits::MAX_ROWS,
    formats::{table, text::normalise_newlines},
};
use domain::experiment::custom_dataset::ColumnMapping;
use std::io::{self, BufRead, Read};

/// How much delimited text is held in memory at a time.
const WINDOW_BYTES: u64 = 4 << 20;

/// Counts the rows below the header. Counting stops soon after `MAX_ROWS`, or at a row that does not end within
/// `WINDOW_BYTES`. The `delimited` reader reports a malformed row later.
pub fn count_delimited(mut text: impl BufRead, mapping: &ColumnMapping) -> io::Result<usize> {
    let (mut window, mut layout, mut rows) = (Vec::new(), None, 0);
    while rows <= MAX_ROWS + HEADER_SEARCH_ROWS && window.len() as u64 <= WINDOW_BYTES {
        let is_last = text.by_ref().take(WINDOW_BYTES).read_to_end(&mut window)? == 0;
        let line_end = window.iter().rposition(|byte| matches!(byte, b'\n' | b'\r')).map_or(0, |at| at + 1);
        let next = window.split_off(if is_last { window.len() } else { line_end });
        let lines = normalise_newlines(String::from_utf8_lossy(&window));
        layout = layout.or_else(|| delimited::layout(&lines, mapping));
        let Some((header, separator)) = &layout else { break };
        let (count, unfinished) = table::count_records(&lines, *separator, &header.headings);
        rows += count;
        window = [unfinished.as_bytes(), &next].concat();
        if is_last {
            break;
        }
    }
    Ok(rows.saturating_sub(layout.map_or(0, |(header, _)| header.above)))
}

/// Counts the rows of JSON Lines, of a top-level list, or of the longest list or column in a top-level object. Strings
/// may use Python's single quotes.
pub fn count_json(mut text: impl BufRead) -> io::Result<usize> {
    let (mut depth, mut closer, mut is_escaped, mut is_list) = (0_usize, None, false, false);
    // `values` counts top-level values. `members` counts the members of a top-level list, or of one field of a
    // top-level object.
    let (mut values, mut members, mut max_members, mut is_open) = (0, 0, 0, false);
    while values <= MAX_ROWS {
        let bytes = text.fill_buf()?;
        for &byte in bytes {
            match byte {
                b'\n' | b'\r' => (closer, is_escaped) = (None, false),
                _ if is_escaped => is_escaped = false,
                _ if closer.is_some() => {
                    (is_escaped, closer) = (byte == b'\\', closer.filter(|&closer| closer != byte))
                }
                b'"' | b'\'' => closer = Some(byte),
                b'#' | b'/' => closer = Some(b'\n'),
                b'[' | b'{' => {
                    (values, is_list) = if depth == 0 { (values + 1, byte == b'[') } else { (values, is_list) };
                    members = if depth == usize::from(!is_list) { 0 } else { members };
                    depth += 1;
                }
                b']' | b'}' => depth = depth.saturating_sub(1),
                b',' if depth == 1 + usize::from(!is_list) => (members, is_open) = (members + 1, false),
                _ => {}
            }
            // Count a member when it begins, and not at a comma, because a list may have a trailing comma.
            if !is_open && depth > usize::from(!is_list) && !matches!(byte, b',' | b' ' | b'\t' | b'\n' | b'\r') {
                (max_members, is_open) = (max_members.max(members + 1), true);
            }
        }
        match bytes.len() {
            0 => break,
            length => text.consume(length),
        }
    }
    Ok(if values > 1 { values } else { max_members })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_counted_and_not_lines() {
        let long = format!("question,answer\n{}", format!("\"{}\",7\n", "a\n".repeat(999)).repeat(3000));
        for (text, rows) in [
            ("A title\r\n\r\nquestion;answer\r\n\"a\r\nb\";7\r\n;\r\n5\" nail;8\r\nquestion;answer\r\nc;9", 3),
            (&long, 3000),
        ] {
            assert_eq!(count_delimited(text.as_bytes(), &ColumnMapping::default()).unwrap(), rows, "{text:.40}");
        }
        for (text, rows) in [
            ("{\"q\": \"}{\\\"\", \"options\": [1, 2, 3, 4]}\n# it's {\n{'q': '{'}", 2),
            ("[{\"q\": [1, 2, 3, 4]}, {}, {},\n]", 3),
            ("{\"tags\": [1, 2], \"data\": [{\"a\": 1, \"b\": 2}, {}, {}], \"version\": 1}", 3),
            ("{\"question\": {\"0\": \"a,b\", \"1\": \"c\"}, \"answer\": {\"0\": 1, \"1\": 2}}", 2),
        ] {
            assert_eq!(count_json(text.as_bytes()).unwrap(), rows, "{text}");
        }
    }
}
