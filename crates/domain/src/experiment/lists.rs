//! Reads the keys of an experiment file that take one value or several.

use serde::{Deserialize, Deserializer, de::DeserializeOwned};

/// Accepts either a list or a single value.
pub(super) fn one_or_many<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Vec<T>, D::Error> {
    use serde_json::Value;
    let values = match Value::deserialize(deserializer)? {
        Value::Array(values) => values,
        one => vec![one],
    };
    values.into_iter().map(|value| T::deserialize(value).map_err(serde::de::Error::custom)).collect()
}
