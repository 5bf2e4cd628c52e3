//! Parses values as JSON, Python and NumPy print them.
//!
//! A user's JSON files are parsed here too. `serde_json` would round long numbers, keep only the last of two fields
//! with the same name, and reject Python's quotes and its `NaN`.

use super::cell::Cell;
use crate::custom::{
    limits::{self, MAX_CELLS, MAX_DEPTH},
    messages::abbreviate,
};
use std::borrow::Cow;

pub struct Parser<'a> {
    /// The text that is not yet parsed. After an error, it begins where the error is.
    pub rest: &'a str,
    cells: usize,
}

impl Cell {
    /// Parses a cell whose text is a printed list or object. Any other cell is returned unchanged.
    pub fn parse_nested(&self) -> Cow<'_, Self> {
        match self {
            Self::Text(text) => collection(text).map_or(Cow::Borrowed(self), Cow::Owned),
            _ => Cow::Borrowed(self),
        }
    }
}

/// Parses `text` if all of it is one list or object.
fn collection(text: &str) -> Option<Cell> {
    if !text.starts_with(['[', '{', '(']) && !text.starts_with("array(") {
        return None;
    }
    let mut parser = Parser::new(text);
    parser.value().ok().filter(|_| parser.is_done())
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, cells: 0 }
    }

    pub fn value(&mut self) -> Result<Cell, String> {
        self.nested(0)
    }

    /// Skips whitespace and comments, and returns whether the text has ended.
    pub fn is_done(&mut self) -> bool {
        loop {
            self.rest = self.rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
            if !self.rest.starts_with("//") && !self.rest.starts_with('#') {
                return self.rest.is_empty();
            }
            self.rest = self.rest.split_once('\n').map_or("", |(_, after)| after);
        }
    }

    /// Consumes `mark` if it comes next, and returns whether it did.
    pub fn take(&mut self, mark: char) -> bool {
        !self.is_done() && self.rest.strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn nested(&mut self, depth: usize) -> Result<Cell, String> {
        self.cells += 1;
        if depth > MAX_DEPTH {
            Err(limits::too_deep())
        } else if self.cells > MAX_CELLS {
            Err(limits::exceeded(MAX_CELLS, "values"))
        } else if self.take('[') {
            self.list(']', depth)
        } else if self.take('(') {
            self.list(')', depth)
        } else if self.take('{') {
            self.map(depth)
        } else if self.rest.starts_with(['"', '\'']) {
            Ok(Cell::from_text(&self.string()?))
        } else {
            self.word(depth)
        }
    }

    /// NumPy prints lists without commas. A list must have commas between all of its members or between none.
    fn list(&mut self, close: char, depth: usize) -> Result<Cell, String> {
        let (mut cells, mut has_commas) = (Vec::new(), None);
        while !self.take(close) {
            cells.push(self.nested(depth + 1)?);
            let (is_spaced, has_comma) = (self.rest.starts_with(char::is_whitespace), self.take(','));
            let is_separated = (has_comma || is_spaced) && *has_commas.get_or_insert(has_comma) == has_comma;
            if !is_separated && !self.rest.starts_with(close) {
                return Err(self.expected(&format!("a comma or `{close}`")));
            }
        }
        Ok(Cell::List(cells.into()))
    }

    fn map(&mut self, depth: usize) -> Result<Cell, String> {
        let mut fields = Vec::new();
        while !self.take('}') {
            let name = match self.rest.chars().next() {
                Some('"' | '\'') => self.string()?,
                Some('0'..='9') => self.word(depth)?.text()?.into(),
                _ => return Err(self.expected("a quoted name or `}`")),
            };
            if !self.take(':') {
                return Err(self.expected("a colon"));
            }
            fields.push((name.trim().into(), self.nested(depth + 1)?));
            if !self.take(',') && !self.rest.starts_with('}') {
                return Err(self.expected("a comma or `}`"));
            }
        }
        Ok(Cell::Map(fields.into()))
    }

    /// Parses a number, which is kept as written; a constant such as `None`; or NumPy's `array([…], dtype=…)` or
    /// `np.str_(…)`.
    fn word(&mut self, depth: usize) -> Result<Cell, String> {
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && !"+-._".contains(c));
        let (word, after) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        if let Some(inside) = after.strip_prefix('(').filter(|_| word == "array" || word.starts_with("np.")) {
            self.rest = inside;
            let cell = self.nested(depth + 1)?;
            // Only a `dtype` or a `shape` can remain, so the search for the closing bracket is kept short.
            let close = self.rest.bytes().take(200).position(|byte| byte == b')');
            self.rest = &self.rest[close.ok_or_else(|| self.expected("`)`"))? + 1..];
            return Ok(cell);
        }
        // Reject leading zeros, so that `[1,000, 2,000]` is not read as the four numbers 1, 000, 2 and 000.
        let is_padded = matches!(word.as_bytes(), [b'0', b'0'..=b'9', ..]);
        let cell = match word {
            "null" | "None" | "NaN" | "nan" => Cell::Empty,
            "true" | "false" | "True" | "False" => Cell::from_text(word),
            _ if word.parse::<f64>().is_ok() && !is_padded => Cell::from_text(word.trim_end_matches('.')),
            _ => return Err(self.expected("a value")),
        };
        self.rest = after;
        Ok(cell)
    }

    fn string(&mut self) -> Result<String, String> {
        let (quote, mut text) = (char::from(self.rest.as_bytes()[0]), String::new());
        self.rest = &self.rest[1..];
        loop {
            let (plain, rest) = self.rest.split_at(self.rest.find([quote, '\\', '\n']).unwrap_or(self.rest.len()));
            text.push_str(plain);
            self.rest = rest;
            if let Some(after) = rest.strip_prefix(quote) {
                self.rest = after;
                return Ok(text);
            }
            let escape = rest.strip_prefix('\\').ok_or("a quotation mark is never closed; close it")?;
            let (unescaped, length) = unescape(escape).ok_or("a backslash begins no valid escape; write it as \\\\")?;
            text.push(unescaped);
            self.rest = &escape[length..];
        }
    }

    pub fn expected(&self, what: &str) -> String {
        match self.rest.lines().next() {
            Some(line) => format!("{what} should come before `{}`; mend the JSON", abbreviate(line)),
            None => format!("it ends where {what} should come; check that the file is whole"),
        }
    }
}

/// Decodes the escape that follows a backslash. Returns the character, and the escape's length in bytes.
fn unescape(text: &str) -> Option<(char, usize)> {
    let hex = |from: usize, digits: usize| u32::from_str_radix(text.get(from..from + digits)?, 16).ok();
    let (code, length) = match text.chars().next()? {
        same @ ('"' | '\'' | '\\' | '/') => (same.into(), 1),
        'n' => (10, 1),
        't' => (9, 1),
        'r' => (13, 1),
        'b' => (8, 1),
        'f' => (12, 1),
        'x' => (hex(1, 2)?, 3),
        'U' => (hex(1, 8)?, 9),
        'u' => match hex(1, 4)? {
            high @ 0xd800..0xdc00 if text.get(5..7) == Some("\\u") => {
                let low = hex(7, 4).filter(|low| (0xdc00..0xe000).contains(low))?;
                (0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00), 11)
            }
            code => (code, 5),
        },
        _ => return None,
    };
    Some((char::from_u32(code)?, length))
}

#[cfg(test)]
mod tests {
    use super::*;
    use domain::seed::SeededRng;

    fn list(texts: &[&str]) -> Option<Cell> {
        Some(Cell::List(texts.iter().map(|text| Cell::from_text(text)).collect()))
    }

    #[test]
    fn a_list_is_read_as_json_python_and_numpy_print_it() {
        for (text, expected) in [
            (r#"["it's", "\u00e9\ud83d\ude00"]"#, list(&["it's", "é😀"])),
            (r#"('it\'s', "\xe9",)"#, list(&["it's", "é"])),
            ("['a, b' 'c'\n 'd']", list(&["a, b", "c", "d"])),
            ("array(['a', 'b'], dtype='<U1')", list(&["a", "b"])),
            ("[np.str_('a'), None, np.int64(3)]", list(&["a", "", "3"])),
            ("[ 1.  2.5 nan]", list(&["1", "2.5", ""])),
            ("[123456789012345678901234567890, 2.50]", list(&["123456789012345678901234567890", "2.50"])),
            ("['a' 'b' ... 'y' 'z']", None),
            ("['a', 'b' 'c']", None),
            ("['it''s']", None),
            ("[1,000, 2,000]", None),
            ("[a, b]", None),
            ("[1, 2] or [3]", None),
        ] {
            assert_eq!(collection(text), expected, "{text}");
        }
    }

    #[test]
    fn whatever_serde_writes_is_read_back() {
        let letters: Vec<char> = "ab \"'\\/\n\t,:[]{}#é€😀\u{1}".chars().collect();
        for seed in 0..500 {
            let mut random = SeededRng::new(&seed);
            let mut text = || (0..random.below(8)).map(|_| letters[random.below(letters.len())]).collect::<String>();
            let texts = [text(), text(), text()];
            let expected = list(&texts.each_ref().map(String::as_str));
            assert_eq!(collection(&serde_json::to_string_pretty(&texts).unwrap()), expected, "{texts:?}");
        }
    }
}
