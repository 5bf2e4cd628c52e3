//! Parses a log's JSON within the size limits, and explains its errors in plain words.

use super::files::open;
use crate::transcripts::error::import_error;
use crate::{
    formats::python_json::to_strict_json,
    transcripts::{limits, spool::bytes_at},
};
use serde::{
    Deserializer,
    de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor},
};
use serde_json::error::Category;
use std::{fmt, fs::File, ops::Range, path::Path};

/// Parses a line or one sample. Fields that `T` lacks are skipped however deeply they nest. In other fields, the parser
/// stops at 128 levels.
pub fn parse_row<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    limits::check_values(bytes, limits::MAX_VALUES_IN_ROW)?;
    serde_json::from_slice(&to_strict_json(bytes)).map_err(|error| match error.classify() {
        Category::Eof => format!("its JSON is cut off ({error}); copy the file again"),
        _ if error.to_string().contains("recursion limit") => {
            format!("its JSON is nested beyond the limit of 128 levels ({error}); flatten it")
        }
        Category::Data => format!("it is not as the harness writes it ({error}); restore the file"),
        _ => format!("it is not JSON ({error}); restore the file"),
    })
}

/// Parses a byte range of a file, as [`parse_row`] does.
pub fn parse_span<T: DeserializeOwned>(file: &File, span: &Range<u64>) -> Result<T, String> {
    limits::check_size("it", span.end - span.start, limits::MAX_ROW_BYTES)?;
    parse_row(&bytes_at(file, span).map_err(|error| format!("it cannot be read ({error})"))?)
}

pub fn parse_file<T: DeserializeOwned>(path: &Path) -> domain::Result<T> {
    let file = open(path)?;
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    parse_span(&file, &(0..size)).map_err(|problem| import_error(path.display(), problem))
}

/// The keys of the JSON object at the start of `head`, up to where `head` ends or stops being valid.
pub fn keys(head: &[u8]) -> Vec<String> {
    struct Keys<'a>(&'a mut Vec<String>);

    impl<'de> Visitor<'de> for Keys<'_> {
        type Value = ();

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while let Some(key) = map.next_key()? {
                self.0.push(key);
                map.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }

    let mut keys = Vec::new();
    // `head` usually ends in the middle of the object, so an error is expected.
    let _ = serde_json::Deserializer::from_slice(&to_strict_json(head)).deserialize_map(Keys(&mut keys));
    keys
}
