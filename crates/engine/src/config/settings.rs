//! Typed access to a table of `config.json`. Missing keys take the family's defaults, and errors name the key.

use domain::{Error, Result};
use serde_json::Value;

/// The largest size that is accepted. No model comes near it, and products of such sizes still fit 64 bits.
const MAX_SIZE: u64 = 1 << 24;

pub struct Settings {
    pub given: Value,
    pub defaults: Value,
}

impl Settings {
    /// The value of `key`, or its default. As in transformers, an explicit null overrides the default.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.given.get(key).or(self.defaults.get(key)).filter(|value| !value.is_null())
    }

    pub fn has_default(&self, key: &str) -> bool {
        self.defaults.get(key).is_some()
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.read(key, "true or false", Value::as_bool)?.unwrap_or(false))
    }

    pub fn count(&self, key: &str) -> Result<usize> {
        self.read(key, "a whole number", |value| value.as_u64()?.try_into().ok())?.ok_or_else(|| self.missing(key))
    }

    pub fn size(&self, key: &str) -> Result<usize> {
        self.optional_size(key)?.ok_or_else(|| self.missing(key))
    }

    pub fn optional_size(&self, key: &str) -> Result<Option<usize>> {
        let size = |value: &Value| value.as_u64().filter(|size| (1..=MAX_SIZE).contains(size));
        Ok(self.read(key, &format!("a whole number from 1 to {MAX_SIZE}"), size)?.map(|size| size as usize))
    }

    pub fn number(&self, key: &str) -> Result<f64> {
        self.optional_number(key)?.ok_or_else(|| self.missing(key))
    }

    pub fn optional_number(&self, key: &str) -> Result<Option<f64>> {
        self.read(key, "a number above 0", positive)
    }

    pub fn numbers(&self, key: &str, count: usize) -> Result<Vec<f64>> {
        let list = |value: &Value| value.as_array().filter(|list| list.len() == count)?.iter().map(positive).collect();
        self.read(key, &format!("a list of {count} numbers above 0"), list)?.ok_or_else(|| self.missing(key))
    }

    pub fn missing(&self, key: &str) -> Error {
        Error::Input(format!("config.json has no `{key}`; restore the file from the model's source"))
    }

    pub fn unsupported(&self, key: &str) -> Error {
        Error::Input(format!(
            "config.json sets `{key}` to {}, which is not supported; choose a checkpoint without that",
            self.shown(key)
        ))
    }

    fn read<T>(&self, key: &str, wanted: &str, read: impl Fn(&Value) -> Option<T>) -> Result<Option<T>> {
        let refusal = || {
            Error::Input(format!(
                "config.json sets `{key}` to {}, but it must be {wanted}; restore the file from the model's source",
                self.shown(key)
            ))
        };
        self.get(key).map(|value| read(value).ok_or_else(refusal)).transpose()
    }

    /// The value of `key` for an error message, shortened to 80 characters.
    fn shown(&self, key: &str) -> String {
        let text = self.get(key).unwrap_or(&Value::Null).to_string();
        text.char_indices().nth(80).map_or(text.clone(), |(cut, _)| format!("{}…", &text[..cut]))
    }
}

fn positive(value: &Value) -> Option<f64> {
    value.as_f64().filter(|&number| number > 0.0)
}
