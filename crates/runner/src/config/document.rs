//! A parsed TOML document that keeps the position of each key and value, so that every error can give its line and
//! its key.

use super::{key_paths, normalise, numbers};
use domain::{Error, Result};
use serde::de::DeserializeOwned;
use std::fmt::Display;
use toml::{
    Spanned,
    de::{DeTable, DeValue, Deserializer},
};

pub struct Document<'a> {
    text: &'a str,
    origin: &'a str,
    pub root: DeTable<'a>,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str, origin: &'a str) -> Result<Self> {
        // After a syntax error the parser still returns the keys that it could read, so the error can name its key.
        let (root, errors) = DeTable::parse_recoverable(text);
        let raw = Self { text, origin, root: root.into_inner() };
        if let Some(error) = errors.first() {
            return Err(raw.syntax_error(error));
        }
        let root = normalise::table(raw.root.clone()).map_err(|(at, problem)| raw.error_at(Some(at), problem))?;
        Ok(Self { root, ..raw })
    }

    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(Deserializer::from(Spanned::new(0..self.text.len(), self.root.clone())))
            .map_err(|error| self.toml_error(&error))
    }

    /// An error located at the value that `path` leads to, or at its nearest ancestor in the file. A number in the path
    /// indexes a list.
    pub fn error(&self, path: &[&str], problem: impl Display) -> Error {
        let mut nearest: Option<&Spanned<DeValue>> = None;
        for key in path {
            let next = match nearest.map(Spanned::get_ref) {
                None => self.root.get(*key),
                Some(DeValue::Array(values)) => key.parse().ok().and_then(|index: usize| values.get(index)),
                Some(value) => value.get(*key),
            };
            let Some(next) = next else { break };
            nearest = Some(next);
        }
        self.on_line(nearest.map(|value| value.span().start), problem).at_key(key_paths::dotted(path))
    }

    /// An error located at the last occurrence of `text` in the list `key`.
    pub fn error_at_text(&self, key: &str, text: &str, problem: impl Display) -> Error {
        let values = self.root.get(key).and_then(|list| list.get_ref().as_array());
        let index = values.and_then(|values| values.iter().rposition(|value| value.get_ref().as_str() == Some(text)));
        self.error(&[key, &index.map(|index| index.to_string()).unwrap_or_default()], problem)
    }

    /// An error located at a byte of the text. It names the key that is written there, if there is one.
    pub fn error_at(&self, offset: Option<usize>, problem: impl Display) -> Error {
        let error = self.on_line(offset, problem);
        match offset.and_then(|offset| key_paths::at_offset(&self.root, self.text, offset)) {
            Some(key) => error.at_key(key),
            None => error,
        }
    }

    fn on_line(&self, offset: Option<usize>, problem: impl Display) -> Error {
        Error::Input(match offset {
            Some(offset) => format!("{}, line {}: {problem}", self.origin, self.line_at(offset) + 1),
            None => format!("{}: {problem}", self.origin),
        })
    }

    fn line_at(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    /// A TOML error's message, with Rust's type names replaced by plain words.
    pub fn plain_message(error: &toml::de::Error) -> String {
        const RUST_WORDS: [(&str, &str); 8] = [
            // In a list, `nan` and `inf` are deserialised as null.
            ("invalid type: null", "invalid value"),
            ("usize", "a whole number, 0 or more"),
            ("u64", "a whole number, 0 or more"),
            ("u32", "a whole number, 0 or more"),
            ("f64", "a number"),
            ("a sequence", "a list in square brackets"),
            ("unknown variant", "unknown value"),
            ("missing field", "missing key"),
        ];
        RUST_WORDS
            .iter()
            .fold(error.message().trim().to_string(), |problem, (rust, plain)| problem.replace(rust, plain))
    }

    fn syntax_error(&self, error: &toml::de::Error) -> Error {
        let offset = error.span().map(|span| span.start);
        match offset.and_then(|offset| numbers::misspelt_at(self.text, offset)) {
            Some((written, meant)) => {
                self.error_at(offset, format!("cannot read `{written}` as a number; write `{meant}`"))
            }
            None => self.toml_error(error),
        }
    }

    fn toml_error(&self, error: &toml::de::Error) -> Error {
        let (problem, offset) = (Self::plain_message(error), error.span().map(|span| span.start));
        match offset.and_then(|offset| self.text.lines().nth(self.line_at(offset))) {
            Some(line) if !line.to_lowercase().contains("key") && !line.contains("://") => {
                self.error_at(offset, format!("{problem}; correct `{}`", line.trim()))
            }
            // The line is not quoted in the error, because a line with an API key or a URL may hold a secret.
            _ => self.error_at(offset, problem),
        }
    }
}
