//! Reads a model folder, as `save_pretrained` in transformers writes it.

use domain::{Error, Result, error::Context};
use serde_json::Value;
use std::{collections::BTreeSet, fs, path::PathBuf};

pub struct ModelFolder(pub PathBuf);

impl ModelFolder {
    /// The safetensors files that hold the weights.
    pub fn shards(&self) -> Result<Vec<PathBuf>> {
        if let Ok(whole) = self.required("model.safetensors") {
            return Ok(vec![whole]);
        }
        let index = self.json("model.safetensors.index.json")?;
        let names: BTreeSet<&str> =
            index["weight_map"].as_object().into_iter().flatten().filter_map(|(_, file)| file.as_str()).collect();
        if names.is_empty() {
            return Err(Error::Input(format!(
                "{} has no model.safetensors; save the model with `save_pretrained`, in the safetensors format",
                self.0.display()
            )));
        }
        names.into_iter().map(|name| self.required(name)).collect()
    }

    /// The path of a file that must exist.
    pub fn required(&self, name: &str) -> Result<PathBuf> {
        Some(self.0.join(name)).filter(|path| path.exists()).ok_or_else(|| {
            Error::Input(format!(
                "{} has no {name}; name a folder that `save_pretrained` wrote, tokenizer included",
                self.0.display()
            ))
        })
    }

    pub fn required_json(&self, name: &str) -> Result<Value> {
        self.required(name).and_then(|_| self.json(name))
    }

    /// Parses a JSON file. Returns null if the file is absent.
    pub fn json(&self, name: &str) -> Result<Value> {
        self.text(name)?.map_or(Ok(Value::Null), |text| serde_json::from_str(&text)).map_err(|error| {
            let path = self.0.join(name);
            Error::Input(format!("{} is not valid JSON ({error}); restore it from the model's source", path.display()))
        })
    }

    /// Reads a text file, with line endings normalised as Python does and without a byte order mark. `None` if the file
    /// is absent.
    pub fn text(&self, name: &str) -> Result<Option<String>> {
        let Ok(path) = self.required(name) else { return Ok(None) };
        let text = fs::read_to_string(&path).or_input(format_args!("cannot read {}", path.display()))?;
        Ok(Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")))
    }
}
