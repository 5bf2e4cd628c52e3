//! Reads JSON as Python writes it, which may hold a bare `NaN` or `Infinity`. Every importer and public dataset that
//! meets such JSON uses this one reader.

use serde::de::DeserializeOwned;
use std::borrow::Cow;

/// Parses JSON, and reads each bare `NaN`, `Infinity` or `-Infinity` as null.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_slice(&to_strict_json(text.as_bytes())).map_err(|error| error.to_string())
}

/// Makes Python's JSON valid: removes any byte order mark, and replaces each bare `NaN`, `Infinity` and `-Infinity`
/// with `null`. Strings are left unchanged.
pub fn to_strict_json(bytes: &[u8]) -> Cow<'_, [u8]> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let (mut replaced, mut copied, mut at, mut is_quoted) = (Vec::new(), 0, 0, false);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' if is_quoted => at += 1,
            b'N' | b'I' | b'-' if !is_quoted => {
                let words = ["NaN", "Infinity", "-Infinity"];
                if let Some(word) = words.iter().find(|word| bytes[at..].starts_with(word.as_bytes())) {
                    replaced.extend_from_slice(&bytes[copied..at]);
                    replaced.extend_from_slice(b"null");
                    copied = at + word.len();
                    at = copied - 1;
                }
            }
            _ => {}
        }
        at += 1;
    }
    if copied == 0 {
        return bytes.into();
    }
    replaced.extend_from_slice(&bytes[copied..]);
    replaced.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    #[test]
    fn only_bare_numbers_that_json_lacks_become_null() {
        for (text, expected) in [
            ("[NaN,Infinity, -Infinity, -1]", json!([null, null, null, -1])),
            (r#"["NaN", "a \" NaN", "\\", NaN]"#, json!(["NaN", "a \" NaN", "\\", null])),
            (r#"[NaN, "a \" NaN\\", -Infinity]"#, json!([null, "a \" NaN\\", null])),
            ("\u{feff}NaN", json!(null)),
        ] {
            assert_eq!(serde_json::from_slice::<Value>(&to_strict_json(text.as_bytes())).unwrap(), expected, "{text}");
        }
    }
}
