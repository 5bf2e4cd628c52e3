//! Anthropic's Messages API, which llama-server serves too.

mod batches;

use super::{
    Capabilities, Headers, Provider, ServerInfo, Target,
    discovery::Discovery,
    json::{count, members, text},
    messages_of,
    model_list::describe_server,
};
use crate::{
    batch::BatchApi,
    completion::{Completion, CompletionRequest},
    http::with_path,
};
use domain::{
    Result,
    model::{
        FinishReason, Message, ReasoningKind, Role, Sampling,
        provider_reasoning::{combine_kinds, is_sonnet_3_7, kind_from_model_name},
    },
};
use serde_json::{Value, json};

const SAMPLING: [&str; 3] = ["top_k", "top_p", "temperature"];
/// `max_tokens` includes the thinking, so it must leave this much room beyond the thinking's budget.
const ROOM_TO_ANSWER: usize = 1024;

#[derive(Default)]
pub struct Anthropic {
    model: String,
    is_at_maker: bool,
    thinking: Thinking,
    max_output_tokens: Option<usize>,
}

#[derive(Default)]
enum Thinking {
    /// The request says nothing, and the model does what it does by default.
    #[default]
    Unset,
    Off,
    /// The model decides how long to think, guided by an effort if there is one.
    Adaptive(Option<String>),
    Budget(usize),
}

impl Anthropic {
    fn thinks(&self) -> bool {
        matches!(self.thinking, Thinking::Adaptive(_) | Thinking::Budget(_))
    }
}

#[async_trait::async_trait]
impl Provider for Anthropic {
    fn auth(&self, api_key: Option<&str>) -> Headers {
        let version = ("anthropic-version", "2023-06-01".into());
        [version].into_iter().chain(api_key.map(|key| ("x-api-key", key.into()))).collect()
    }

    async fn identify(&mut self, discovery: &mut Discovery<'_>) -> Result<Option<ServerInfo>> {
        let endpoint = discovery.endpoint;
        let model = discovery.get(&with_path(&endpoint.url, &["models", &endpoint.name])).await?;
        let is_adaptive = model["capabilities"]["thinking"]["types"]["adaptive"]["supported"] == true;
        let thinking = match (endpoint.effort.as_deref(), endpoint.thinking_budget) {
            (Some("none"), _) => Thinking::Off,
            (Some(effort), _) => Thinking::Adaptive(Some(effort.into())),
            (None, Some(tokens)) => Thinking::Budget(tokens),
            (None, None) if is_adaptive => Thinking::Adaptive(None),
            (None, None) => Thinking::Unset,
        };
        let max_output_tokens = count(&model["max_tokens"]).filter(|&tokens| tokens > 0);
        *self = Self { model: endpoint.name.clone(), is_at_maker: endpoint.is_at_maker(), thinking, max_output_tokens };
        if model["type"] != "model" {
            return describe_server(discovery).await.map(Some);
        }
        let context = count(&model["max_input_tokens"]).filter(|&tokens| tokens > 0);
        Ok(Some(ServerInfo { version: json!([model["id"], self.thinks()]), context, ..ServerInfo::default() }))
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            max_output_tokens: self.max_output_tokens,
            min_output_tokens: if let Thinking::Budget(tokens) = self.thinking { tokens + ROOM_TO_ANSWER } else { 1 },
            // A model that thinks takes no sampling settings, and no start of a reply.
            refused_parameters: if self.thinks() { SAMPLING.into() } else { Vec::new() },
            never_continues: self.thinks(),
            ..Capabilities::default()
        }
    }

    fn encode(&self, target: &Target, request: &CompletionRequest) -> Result<(String, Value)> {
        let (system, turns): (Vec<&Message>, Vec<_>) =
            messages_of(request)?.iter().partition(|message| message.role == Role::System);
        // The API refuses white space at the end of a reply's start.
        let turn = |message: &&Message| match message.role {
            Role::Assistant => json!({ "role": "assistant", "content": message.text().trim_end() }),
            _ => json!({ "role": "user", "content": message.text() }),
        };
        let messages: Value = turns.iter().map(turn).collect();
        let mut body = json!({ "model": target.model, "max_tokens": request.max_tokens, "messages": messages });
        if !system.is_empty() {
            body["system"] = system.iter().map(|message| message.text()).collect::<Vec<_>>().join("\n\n").into();
        }
        // It also refuses a stop string that is only white space. Every stop string is applied to the reply afterwards.
        let stops: Vec<&String> = request.stop.iter().filter(|stop| !stop.trim().is_empty()).collect();
        if !stops.is_empty() {
            body["stop_sequences"] = json!(stops);
        }
        if let Some(schema) = request.schema {
            body["output_config"]["format"] = json!({ "type": "json_schema", "schema": schema });
        }
        match &self.thinking {
            Thinking::Unset => {}
            Thinking::Off => body["thinking"] = json!({ "type": "disabled" }),
            Thinking::Budget(tokens) => body["thinking"] = json!({ "type": "enabled", "budget_tokens": tokens }),
            Thinking::Adaptive(effort) => {
                body["thinking"] = json!({ "type": "adaptive" });
                effort.iter().for_each(|effort| body["output_config"]["effort"] = json!(effort));
            }
        }
        // Without this, newer models return no thinking at all.
        if self.thinks() && target.capabilities.accepts("display") {
            body["thinking"]["display"] = "summarized".into();
        }
        let Sampling { temperature, top_p, top_k, .. } = request.sampling_parameters();
        let neutral = [("temperature", temperature == 1.0), ("top_p", top_p == 1.0), ("top_k", top_k.is_none())];
        target.capabilities.check_neutral(neutral)?;
        // Anthropic's defaults are the neutral values, and some of its models refuse two settings at once. Another
        // server has defaults of its own, so it is sent every setting.
        let values = [json!(temperature), json!(top_p), json!(top_k.unwrap_or(0))];
        for ((name, is_neutral), value) in neutral.into_iter().zip(values) {
            if target.capabilities.accepts(name) && !(is_neutral && self.is_at_maker) {
                body[name] = value;
            }
        }
        Ok((format!("{}/messages", target.url), body))
    }

    fn decode(&self, json: &Value) -> Result<Completion, String> {
        let (reason, usage, model) = (&json["stop_reason"], &json["usage"], text(&json["model"]));
        let finish = match reason.as_str() {
            Some("pause_turn" | "tool_use" | "schema_enforcement_failed") => Some(FinishReason::CutShort),
            reason => reason.and_then(FinishReason::parse),
        };
        let finish =
            finish.ok_or_else(|| format!("the server did not finish a reply (its `stop_reason` is {reason})"))?;
        let mut reply = Completion { lacks_text: !json["content"].is_array(), ..Completion::ended(finish) };
        let mut thoughts = Vec::new();
        for block in members(&json["content"]) {
            let thinking = text(&block["thinking"]);
            let kind = match block["type"].as_str() {
                Some("thinking" | "redacted_thinking") if thinking.trim().is_empty() => ReasoningKind::Hidden,
                // Only Anthropic's own models sign their thinking, whatever a gateway calls them.
                Some("thinking") if !text(&block["signature"]).is_empty() && !is_sonnet_3_7(&model) => {
                    ReasoningKind::Summary
                }
                Some("thinking") => kind_from_model_name(&model),
                _ => {
                    reply.text += &text(&block["text"]);
                    continue;
                }
            };
            reply.reasoning_kind = Some(combine_kinds(reply.reasoning_kind, kind));
            thoughts.push(thinking);
        }
        // `input_tokens` leaves out the tokens that were read from the server's cache or written to it.
        let cached = ["cache_read_input_tokens", "cache_creation_input_tokens"].map(|key| count(&usage[key]));
        Ok(Completion {
            reasoning: thoughts.join("\n").trim().into(),
            prompt_tokens: count(&usage["input_tokens"]).map(|new| new + cached.iter().flatten().sum::<usize>()),
            completion_tokens: count(&usage["output_tokens"]),
            reasoning_tokens: count(&usage["output_tokens_details"]["thinking_tokens"]).unwrap_or(0),
            model,
            ..reply
        })
    }

    fn parameter_to_drop(&self, message: &str, capabilities: &Capabilities) -> Option<&'static str> {
        capabilities.named_in(message, &SAMPLING).or(capabilities.named_in(message, &["display"]))
    }

    /// This API always shows that a model has thought, but a model that thinks adaptively may not need to for a probe.
    fn reasoning_kind(&self, seen: Option<ReasoningKind>, _: &Capabilities) -> Option<ReasoningKind> {
        seen.or(self.thinks().then(|| kind_from_model_name(&self.model)))
    }

    fn batch_api(&self) -> Option<&'static dyn BatchApi> {
        Some(&batches::MessageBatches)
    }
}
