//! The `/models` route, which OpenAI-compatible servers, OpenRouter and Ollama all have.

use super::{
    ServerInfo,
    discovery::Discovery,
    json::{count, pick},
};
use crate::http::without_v1;
use domain::{Result, error::Context};
use reqwest::Url;
use serde_json::{Value, json};

pub struct ModelList {
    pub entries: Vec<Value>,
    /// The entry for the experiment's model, or null if there is none.
    pub entry: Value,
}

/// The software behind a server, as far as the `owned_by` field of a model's entry shows it.
#[derive(PartialEq)]
pub enum Software {
    Vllm,
    Sglang,
    LlamaServer,
    /// OpenAI itself, or a server that names no owner. Neither has a route that gives its version.
    Hosted,
    /// Any other owner. Ollama is among these, because it gives a model's namespace as the owner.
    Other,
}

impl ModelList {
    /// The list is empty if the server has no such route.
    pub async fn fetch(discovery: &mut Discovery<'_>) -> Result<Self> {
        let endpoint = discovery.endpoint;
        let response = discovery.get(&format!("{}/models", endpoint.url)).await?;
        let entries = response["data"].as_array().cloned().unwrap_or_default();
        // llama-server answers to any name, so a list's only entry is taken to be the model.
        let only = entries.first().filter(|_| entries.len() == 1);
        let entry = entries.iter().find(|entry| names_model(&entry["id"], &endpoint.name)).or(only);
        Ok(Self { entry: entry.cloned().unwrap_or_default(), entries })
    }

    pub fn software(&self) -> Software {
        match self.entry["owned_by"].as_str() {
            Some("vllm") => Software::Vllm,
            Some("sglang") => Software::Sglang,
            Some("llamacpp") => Software::LlamaServer,
            Some("openai" | "openai-internal" | "system") | None => Software::Hosted,
            Some(_) => Software::Other,
        }
    }

    /// Describes the server from this list and from `details`, which the software's own routes gave.
    pub fn server_info(&self, details: Value) -> ServerInfo {
        let entry = &self.entry;
        // In router mode, llama-server lists `meta` only while the model is loaded. It is left out then, or `version`
        // would change whenever the model was loaded or unloaded.
        let meta = if entry["status"].is_object() { &Value::Null } else { &entry["meta"] };
        ServerInfo {
            version: json!([pick(entry, &["id", "root", "parent"]), pick(meta, &["n_params", "size"]), details]),
            context: count(&entry["max_model_len"]),
            models: self.entries.iter().filter_map(|entry| Some(entry["id"].as_str()?.into())).collect(),
            ..ServerInfo::default()
        }
    }
}

/// Whether `id` is the model's name, with or without Ollama's default tag.
pub fn names_model(id: &Value, name: &str) -> bool {
    id == name || *id == format!("{name}:latest")
}

/// Describes a server, with its version from whichever routes its software has.
pub async fn describe_server(discovery: &mut Discovery<'_>) -> Result<ServerInfo> {
    let list = ModelList::fetch(discovery).await?;
    let details = match list.software() {
        Software::Vllm => discovery.get_at_root("version").await?["version"].clone(),
        Software::Sglang => pick(&discovery.get_at_root("get_model_info").await?, &["model_path", "weight_version"]),
        Software::LlamaServer => return llama_server_info(discovery, &list).await,
        Software::Hosted => Value::Null,
        // The server may give a version on Ollama's route. The null takes the place of Ollama's model digest, which
        // this server did not give.
        Software::Other => {
            let response = discovery.get_at_root("api/version").await?;
            json!([response["version"], null])
        }
    };
    Ok(list.server_info(details))
}

async fn llama_server_info(discovery: &mut Discovery<'_>, list: &ModelList) -> Result<ServerInfo> {
    let endpoint = discovery.endpoint;
    // In router mode, llama-server describes a model only if one is named. Otherwise it gives a context length of 0.
    let url = Url::parse_with_params(&format!("{}/props", without_v1(&endpoint.url)), [("model", &endpoint.name)]);
    let props = discovery.get(url.or_input("`url` is not an address")?.as_str()).await?;
    Ok(ServerInfo {
        context: count(&props["default_generation_settings"]["n_ctx"]).filter(|&tokens| tokens > 0),
        ..list.server_info(pick(&props, &["build_info", "model_path", "chat_template"]))
    })
}
