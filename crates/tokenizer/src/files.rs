//! The contents of the files that a tokenizer is built from.

use crate::ModelFolder;
use domain::{Error, Result, error::Context};
use serde_json::Value;
use std::{fs, path::PathBuf};

/// Each JSON field is named after its file, and is null if there is no such file.
pub struct TokenizerFiles {
    /// The file to name if `tokenizer` cannot be read.
    pub origin: PathBuf,
    /// `tokenizer.json`, unparsed.
    pub tokenizer: Vec<u8>,
    pub template: Option<String>,
    pub config: Value,
    pub tokenizer_config: Value,
    pub generation_config: Value,
    pub special_tokens_map: Value,
}

impl TokenizerFiles {
    pub fn read(folder: &ModelFolder) -> Result<Self> {
        let (origin, tokenizer_config) = (folder.required("tokenizer.json")?, folder.json("tokenizer_config.json")?);
        Ok(Self {
            tokenizer: fs::read(&origin).or_input(format_args!("cannot read {}", origin.display()))?,
            template: chat_template(folder, &tokenizer_config)?,
            config: folder.json("config.json")?,
            generation_config: folder.json("generation_config.json")?,
            special_tokens_map: folder.json("special_tokens_map.json")?,
            tokenizer_config,
            origin,
        })
    }
}

fn chat_template(folder: &ModelFolder, tokenizer_json: &Value) -> Result<Option<String>> {
    if let Some(source) = folder.text("chat_template.jinja")? {
        return Ok(Some(source));
    }
    let template = match &tokenizer_json["chat_template"] {
        Value::Array(named) => match named.iter().find(|entry| entry["name"] == "default") {
            Some(entry) => entry["template"].clone(),
            None => return Err(Error::Input("no chat template is named `default`; add chat_template.jinja".into())),
        },
        // A model that also reads images keeps its template in `chat_template.json`.
        Value::Null => folder.json("chat_template.json")?["chat_template"].clone(),
        single => single.clone(),
    };
    Ok(template.as_str().map(String::from))
}
