//! Ollama's native API. Its OpenAI-compatible routes are not used, because they always apply the chat template,
//! silently truncate long prompts, and ignore half of the sampling parameters.

use super::{
    Capabilities, Headers, Provider, RawPrompt, ServerInfo, Target, bearer,
    discovery::Discovery,
    json::{chat_logprobs, count, text},
    model_list::{ModelList, Software, names_model},
};
use crate::{
    completion::{Completion, CompletionRequest, Prompt},
    http::without_v1,
};
use domain::{
    Result,
    model::{FinishReason, ReasoningKind, Sampling, ToolArguments},
};
use serde_json::{Value, json};

/// Ollama allocates memory for the whole context, so it is asked for a modest one unless the experiment sets `context`.
const DEFAULT_CONTEXT: usize = 8192;

#[derive(Default)]
pub struct Ollama;

#[async_trait::async_trait]
impl Provider for Ollama {
    fn auth(&self, api_key: Option<&str>) -> Headers {
        bearer(api_key)
    }

    /// A server is Ollama if its native routes give a version and a digest of the model.
    async fn identify(&mut self, discovery: &mut Discovery<'_>) -> Result<Option<ServerInfo>> {
        let (endpoint, list) = (discovery.endpoint, ModelList::fetch(discovery).await?);
        if list.software() != Software::Other {
            return Ok(None);
        }
        let version = discovery.get_at_root("api/version").await?["version"].clone();
        if !version.is_string() {
            return Ok(None);
        }
        let tags = discovery.get_at_root("api/tags").await?;
        let tag = tags["models"].as_array().into_iter().flatten().find(|tag| names_model(&tag["name"], &endpoint.name));
        let digest = tag.and_then(|tag| tag["digest"].as_str()).filter(|digest| !digest.is_empty());
        Ok(digest.map(|digest| ServerInfo {
            has_digest: true,
            context: Some(endpoint.context.unwrap_or(DEFAULT_CONTEXT)),
            ..list.server_info(json!([version, digest]))
        }))
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { raw_prompt: Some(RawPrompt::Text), ..Capabilities::default() }
    }

    fn encode(&self, target: &Target, request: &CompletionRequest) -> Result<(String, Value)> {
        let Sampling { temperature, top_p, top_k, seed } = request.sampling_parameters();
        let mut body = json!({
            "model": target.model, "stream": false, "truncate": false, "shift": false,
            "logprobs": request.top_logprobs > 0, "top_logprobs": request.top_logprobs,
            "options": {
                "num_predict": request.max_tokens, "num_ctx": target.context, "seed": seed, "temperature": temperature,
                "top_p": top_p, "top_k": top_k.unwrap_or(0), "min_p": 0, "repeat_penalty": 1, "frequency_penalty": 0,
                "presence_penalty": 0,
            },
        });
        let route = match request.prompt {
            Prompt::Chat(messages) => {
                body["messages"] =
                    messages.iter().flat_map(|message| message.to_chat_json(ToolArguments::Object)).collect();
                if let Some(schema) = request.schema {
                    body["format"] = schema.clone();
                }
                "chat"
            }
            Prompt::Text(prompt, _) => {
                // Without `think: false`, Ollama moves a think block out of the reply even to a raw prompt.
                (body["prompt"], body["raw"], body["think"]) = (prompt.into(), true.into(), false.into());
                "generate"
            }
            Prompt::Tokens(_) => unreachable!("Ollama is sent text"),
        };
        Ok((format!("{}/api/{route}", without_v1(&target.url)), body))
    }

    fn decode(&self, json: &Value) -> Result<Completion, String> {
        let (message, reason) = (&json["message"], &json["done_reason"]);
        let finish = reason.as_str().and_then(FinishReason::parse).filter(|_| json["done"] == true);
        let finish =
            finish.ok_or_else(|| format!("the server did not finish a reply (its `done_reason` is {reason})"))?;
        let content = json["response"].as_str().or(message["content"].as_str());
        let reasoning = text(&json["thinking"]) + &text(&message["thinking"]);
        Ok(Completion {
            text: content.unwrap_or_default().into(),
            lacks_text: content.is_none(),
            reasoning_kind: (!reasoning.is_empty()).then_some(ReasoningKind::Full),
            reasoning,

            logprobs: chat_logprobs(&json["logprobs"]),
            prompt_tokens: count(&json["prompt_eval_count"]),
            completion_tokens: count(&json["eval_count"]),
            model: text(&json["model"]),
            ..Completion::ended(finish)
        })
    }
}
