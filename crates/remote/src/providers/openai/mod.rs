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
    model_list::{ModelList, Software, describe_server},
};
use crate::completion::{Completion, CompletionRequest};
use domain::Result;
use serde_json::Value;

#[derive(Default)]
pub struct OpenAiCompatible {
    is_vllm: bool,
}

#[async_trait::async_trait]
impl Provider for OpenAiCompatible {
    fn auth(&self, api_key: Option<&str>) -> Headers {
        bearer(api_key)
    }

    /// Accepts any server.
    async fn identify(&mut self, discovery: &mut Discovery<'_>) -> Result<Option<ServerInfo>> {
        self.is_vllm = ModelList::fetch(discovery).await?.software() == Software::Vllm;
        describe_server(discovery).await.map(Some)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            raw_prompt: Some(RawPrompt::Tokens),
            continuation_parameter: Some(parameters::CONTINUATION),
            is_vllm: self.is_vllm,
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
