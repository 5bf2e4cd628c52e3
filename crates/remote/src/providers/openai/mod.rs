//! OpenAI's Completions and Chat Completions APIs, as OpenAI, vLLM, SGLang and llama-server serve them.
//!
//! The servers differ in which parameters they accept. Requests begin with all of them, and probing drops those that a
//! server rejects.

mod decode;
mod encode;
mod parameters;

pub use encode::encode;
pub use parameters::unsupported_parameters;

use super::{
    Capabilities, Headers, Provider, RawPrompt, ServerInfo, Target, bearer,
    discovery::Discovery,
    json::{count, pick},
    model_list::{ModelList, Software},
};
use crate::{
    completion::{Completion, CompletionRequest},
    http::without_v1,
};
use domain::{Result, error::Context};
use reqwest::Url;
use serde_json::{Value, json};

#[derive(Default)]
pub struct OpenAiCompatible;

#[async_trait::async_trait]
impl Provider for OpenAiCompatible {
    fn auth(&self, api_key: Option<&str>) -> Headers {
        bearer(api_key)
    }

    /// Accepts any server, and gets its version from whichever routes its software has.
    async fn identify(&mut self, discovery: &mut Discovery<'_>) -> Result<Option<ServerInfo>> {
        let list = ModelList::fetch(discovery).await?;
        let details = match list.software() {
            Software::Vllm => discovery.get_at_root("version").await?["version"].clone(),
            Software::Sglang => {
                pick(&discovery.get_at_root("get_model_info").await?, &["model_path", "weight_version"])
            }
            Software::LlamaServer => return llama_server_info(discovery, &list).await.map(Some),
            Software::Hosted => Value::Null,
            // The server may give a version on Ollama's route. The null takes the place of Ollama's model digest, which
            // this server did not give.
            Software::Other => {
                let response = discovery.get_at_root("api/version").await?;
                json!([response["version"], null])
            }
        };
        Ok(Some(list.server_info(details)))
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            raw_prompt: Some(RawPrompt::Tokens),
            continuation_parameter: Some(parameters::CONTINUATION),
            ..Capabilities::default()
        }
    }

    fn encode(&self, target: &Target, request: &CompletionRequest) -> Result<(String, Value)> {
        encode(target, request, Value::Null)
    }

    fn decode(&self, json: &Value) -> Result<Completion, String> {
        decode::decode(json)
    }

    fn parameter_to_drop(&self, message: &str, capabilities: &Capabilities) -> Option<&'static str> {
        parameters::parameter_to_drop(message, capabilities)
    }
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
