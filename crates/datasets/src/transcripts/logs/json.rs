//! A log's JSON, with its faults in plain words.

use super::{fault, limits, open};
use crate::python_json::strict;
use serde::{
    Deserializer,
    de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor},
};
use serde_json::error::Category;
use std::{fmt, io::Read, path::Path};

/// A line, or a member of an archive.
pub fn parse_row<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    parse(bytes, limits::VALUES_IN_ROW)
}

/// Fields that `T` lacks are skipped at any depth. In the rest, the parser stops at 128 levels.
fn parse<T: DeserializeOwned>(bytes: &[u8], most_values: usize) -> Result<T, String> {
    limits::check_values(bytes, most_values)?;
    serde_json::from_slice(&strict(bytes)).map_err(|error| match error.classify() {
        Category::Eof => format!("its JSON is cut off ({error}); copy the file again"),
        _ if error.to_string().contains("recursion limit") => {
            format!("its JSON is nested beyond the limit of 128 levels ({error}); flatten it")
        }
        Category::Data => format!("it is not as the harness writes it ({error}); restore the file"),
        _ => format!("it is not JSON ({error}); restore the file"),
    })
}

pub fn parse_file<T: DeserializeOwned>(path: &Path) -> domain::Result<T> {
    let (file, mut bytes) = (open(path)?, Vec::new());
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    limits::check_size("the file", size, limits::JSON_FILE)
        .and_then(|()| file.take(limits::JSON_FILE).read_to_end(&mut bytes).map_err(|error| error.to_string()))
        .and_then(|_| parse(&bytes, limits::VALUES_IN_JSON_FILE))
        .map_err(|problem| fault(path.display(), problem))
}

/// The keys of the object that `head` begins, as far as it can be read.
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
    // A head usually ends inside the object.
    let _ = serde_json::Deserializer::from_slice(&strict(head)).deserialize_map(Keys(&mut keys));
    keys
}
