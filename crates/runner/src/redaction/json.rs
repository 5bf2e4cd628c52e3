//! Rewrites the strings in a stream of JSON. serde_json would need the whole document in memory, and that can be a
//! whole run.

use super::{CANNOT_REDACT, Field, Redaction};
use domain::{Result, error::Context};
use engine::ADAPTER_FILES;

/// Buffers only the string that it is reading. Every other byte is copied unchanged.
#[derive(Default)]
pub struct Rewriter {
    /// The stack of objects and arrays that are open.
    open: Vec<Container>,
    /// The string being read, from its opening quote. Empty between strings.
    string: Vec<u8>,
    is_escaped: bool,
}

struct Container {
    is_object: bool,
    expects_key: bool,
    /// The kind of field that holds this container.
    field: Field,
    /// The kind of field that holds the container's next value.
    next: Field,
}

impl Rewriter {
    pub fn feed(&mut self, redaction: &Redaction, chunk: &[u8]) -> Result<Vec<u8>> {
        let mut written = Vec::with_capacity(chunk.len());
        for &byte in chunk {
            if !self.string.is_empty() {
                self.string.push(byte);
                if byte == b'"' && !self.is_escaped {
                    self.end_string(redaction, &mut written)?;
                }
                self.is_escaped = byte == b'\\' && !self.is_escaped;
                continue;
            }
            match (byte, self.open.last_mut()) {
                (b'"', _) => {
                    self.string.push(byte);
                    continue;
                }
                (b'{' | b'[', outer) => {
                    let (field, is_object) = (outer.map(|outer| outer.next).unwrap_or_default(), byte == b'{');
                    self.open.push(Container { is_object, expects_key: is_object, field, next: field });
                }
                (b'}' | b']', _) => drop(self.open.pop()),
                (b',', Some(inner)) => inner.expects_key = inner.is_object,
                _ => {}
            }
            written.push(byte);
        }
        Ok(written)
    }

    fn end_string(&mut self, redaction: &Redaction, written: &mut Vec<u8>) -> Result<()> {
        let text: String = serde_json::from_slice(&std::mem::take(&mut self.string)).or_failure(CANNOT_REDACT)?;
        let field = match self.open.last_mut() {
            // Keys are redacted too, because some maps are keyed by a model's name.
            Some(inner) if inner.expects_key => {
                (inner.expects_key, inner.next) = (false, inner.field.within(&text));
                if inner.field == Field::Evidence { Field::Evidence } else { Field::Name }
            }
            Some(inner) if inner.next == Field::AdapterPiece && ADAPTER_FILES.contains(&text.as_str()) => {
                std::mem::replace(&mut inner.next, inner.field.within(&text))
            }
            inner => inner.map(|inner| inner.next).unwrap_or_default(),
        };
        serde_json::to_writer(written, &redaction.string(&text, field)).or_failure(CANNOT_REDACT)
    }
}
