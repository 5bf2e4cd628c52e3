//! OpenAI's Responses API, which llama-server and vLLM serve too.

mod batches;

use super::{
    Capabilities, Headers, Provider, ServerInfo, Target, bearer,
    discovery::Discovery,
    json::{chat_logprobs, count, members, text},
    messages_of,
    model_list::{ModelList, Software, describe_server},
};
use crate::{
    batch::BatchApi,
    completion::{Completion, CompletionRequest},
};
use domain::{
    Result,
    model::{FinishReason, Message, ReasoningKind, Role, Sampling, provider_reasoning::combine_kinds},
};
use serde_json::{Value, json};

/// The parameter that asks for a summary. Models that do not reason refuse it, and so do unverified accounts.
const SUMMARY: &str = "reasoning.summary";

#[derive(Default)]
pub struct Responses {
    effort: Option<String>,
    is_at_maker: bool,
    /// The server takes `top_k` and `min_p`, and has defaults for them that are not neutral.
    is_llama_server: bool,
}

#[async_trait::async_trait]
impl Provider for Responses {
    fn auth(&self, api_key: Option<&str>) -> Headers {
        bearer(api_key)
    }

    async fn identify(&mut self, discovery: &mut Discovery<'_>) -> Result<Option<ServerInfo>> {
        let (endpoint, info) = (discovery.endpoint, describe_server(discovery).await?);
        let is_llama_server = ModelList::fetch(discovery).await?.software() == Software::LlamaServer;
        *self = Self { effort: endpoint.effort.clone(), is_at_maker: endpoint.is_at_maker(), is_llama_server };
        Ok(Some(info))
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            min_output_tokens: 16,
            never_continues: true,
            hides_truncation: !self.is_at_maker,
            refused_parameters: if self.is_llama_server { Vec::new() } else { vec!["top_k"] },
            ..Capabilities::default()
        }
    }

    fn encode(&self, target: &Target, request: &CompletionRequest) -> Result<(String, Value)> {
        let item = |message: &Message| {
            let role = if message.role == Role::Tool { Role::User } else { message.role };
            json!({ "type": "message", "role": role, "content": message.text() })
        };
        let input: Value = messages_of(request)?.iter().map(item).collect();
        // Without `store: false`, the provider keeps every question and reply.
        let mut body =
            json!({ "model": target.model, "input": input, "max_output_tokens": request.max_tokens, "store": false });
        let (capabilities, Sampling { temperature, top_p, top_k, .. }) =
            (&target.capabilities, request.sampling_parameters());
        capabilities.check_neutral([
            ("temperature", temperature == 1.0),
            ("top_p", top_p == 1.0),
            ("top_k", top_k.is_none()),
        ])?;
        for (name, value) in [("temperature", temperature), ("top_p", top_p)] {
            if capabilities.accepts(name) {
                body[name] = value.into();
            }
        }
        if self.is_llama_server {
            (body["top_k"], body["min_p"]) = (top_k.unwrap_or(0).into(), 0.into());
        }
        if let Some(effort) = &self.effort {
            body["reasoning"]["effort"] = json!(effort);
        }
        if capabilities.accepts(SUMMARY) {
            body["reasoning"]["summary"] = "auto".into();
        }
        if request.top_logprobs > 0 {
            body["include"] = json!(["message.output_text.logprobs"]);
            body["top_logprobs"] = request.top_logprobs.into();
        }
        if let Some(schema) = request.schema {
            body["text"]["format"] =
                json!({ "type": "json_schema", "name": "verdict", "strict": true, "schema": schema });
        }
        Ok((format!("{}/responses", target.url), body))
    }

    fn decode(&self, json: &Value) -> Result<Completion, String> {
        let (status, usage) = (&json["status"], &json["usage"]);
        let finish = match (status.as_str(), json["incomplete_details"]["reason"].as_str()) {
            (Some("completed"), _) => FinishReason::Finished,
            (Some("incomplete"), Some("content_filter")) => FinishReason::Filtered,
            (Some("incomplete"), _) => FinishReason::CutShort,
            _ => return Err(format!("the server did not finish a reply (its `status` is {status})")),
        };
        let mut reply = Completion { lacks_text: !json["output"].is_array(), ..Completion::ended(finish) };
        let mut thoughts = Vec::new();
        for item in members(&json["output"]) {
            if item["type"] == "reasoning" {
                let [own, summary] = ["content", "summary"].map(|key| joined(&item[key]));
                let (kind, thought) = match (own.is_empty(), summary.is_empty()) {
                    (false, _) => (ReasoningKind::Full, own),
                    (true, false) => (ReasoningKind::Summary, summary),
                    (true, true) => (ReasoningKind::Hidden, String::new()),
                };
                reply.reasoning_kind = Some(combine_kinds(reply.reasoning_kind, kind));
                thoughts.push(thought);
                continue;
            }
            for part in members(&item["content"]) {
                reply.refused |= part["type"] == "refusal";
                reply.text += &(text(&part["text"]) + &text(&part["refusal"]));
                reply.logprobs.extend(chat_logprobs(&part["logprobs"]));
            }
        }
        let thought_tokens = count(&usage["output_tokens_details"]["reasoning_tokens"]);
        let reasoning: String = thoughts.join("\n\n").trim().into();
        // A model that was told not to reason still returns an empty reasoning item.
        if reasoning.is_empty() && thought_tokens.is_some() {
            reply.reasoning_kind = (thought_tokens > Some(0)).then_some(ReasoningKind::Hidden);
        }
        Ok(Completion {
            reasoning,
            cut_short: reply.cut_short && !reply.refused,
            prompt_tokens: count(&usage["input_tokens"]),
            completion_tokens: count(&usage["output_tokens"]),
            reasoning_tokens: thought_tokens.unwrap_or(0),
            model: text(&json["model"]),
            ..reply
        })
    }

    fn parameter_to_drop(&self, message: &str, capabilities: &Capabilities) -> Option<&'static str> {
        // An effort that the user chose is never dropped. Without one, only the summary can be at fault.
        let is_summary = message.contains("summar") || message.contains("reasoning") && self.effort.is_none();
        capabilities.named_in(message, &["temperature", "top_p"]).or(is_summary.then_some(SUMMARY))
    }

    /// Brief reasoning, as for a probe, often gets no summary.
    fn reasoning_kind(&self, seen: Option<ReasoningKind>, capabilities: &Capabilities) -> Option<ReasoningKind> {
        let is_asked = self.is_at_maker && self.effort.as_deref().is_some_and(|effort| effort != "none");
        match seen.or((is_asked || !capabilities.accepts("temperature")).then_some(ReasoningKind::Hidden)) {
            Some(ReasoningKind::Hidden) if capabilities.accepts(SUMMARY) => Some(ReasoningKind::Summary),
            kind => kind,
        }
    }

    fn batch_api(&self) -> Option<&'static dyn BatchApi> {
        Some(&batches::Batches)
    }
}

fn joined(parts: &Value) -> String {
    members(parts).iter().map(|part| text(&part["text"])).collect::<Vec<_>>().join("\n\n").trim().into()
}
