//! Google's Gemini API.

use super::{
    Capabilities, Headers, Provider, ServerInfo, Target,
    discovery::Discovery,
    json::{count, members, pick, text, token_logprobs, top_logprob},
    messages_of,
};
use crate::{
    completion::{Completion, CompletionRequest, TokenLogprobs},
    http::with_path,
};
use domain::{
    Result,
    model::{FinishReason, Message, ReasoningKind, Role, Sampling},
};
use serde_json::{Value, json};

/// Stands for all of `thinkingConfig`, which a model that cannot think refuses.
const THINKING: &str = "thinking";

#[derive(Default)]
pub struct Gemini {
    /// The experiment's `effort` or `thinking_budget`, as a field of `thinkingConfig`.
    setting: Option<(&'static str, Value)>,
    /// The server says that the model can think.
    can_think: bool,
    max_output_tokens: Option<usize>,
}

#[async_trait::async_trait]
impl Provider for Gemini {
    fn auth(&self, api_key: Option<&str>) -> Headers {
        Vec::from_iter(api_key.map(|key| ("x-goog-api-key", key.into())))
    }

    async fn identify(&mut self, discovery: &mut Discovery<'_>) -> Result<Option<ServerInfo>> {
        let endpoint = discovery.endpoint;
        let model = discovery.get(&model_url(&endpoint.url, &endpoint.name, "")).await?;
        let setting = match (endpoint.effort.as_deref(), endpoint.thinking_budget) {
            (Some("none"), _) => Some(("thinkingBudget", 0.into())),
            (Some(effort), _) => Some(("thinkingLevel", effort.to_uppercase().into())),
            (None, tokens) => tokens.map(|tokens| ("thinkingBudget", tokens.into())),
        };
        *self = Self {
            setting,
            can_think: model["thinking"] == true,
            max_output_tokens: count(&model["outputTokenLimit"]),
        };
        let (version, context) = (pick(&model, &["name", "version"]), count(&model["inputTokenLimit"]));
        Ok(Some(ServerInfo { version, context, ..ServerInfo::default() }))
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { max_output_tokens: self.max_output_tokens, never_continues: true, ..Capabilities::default() }
    }

    fn encode(&self, target: &Target, request: &CompletionRequest) -> Result<(String, Value)> {
        let (system, turns): (Vec<&Message>, Vec<_>) =
            messages_of(request)?.iter().partition(|message| message.role == Role::System);
        let part = |message: &&Message| json!({ "text": message.text() });
        let turn = |message: &&Message| json!({ "role": if message.role == Role::Assistant { "model" } else { "user" }, "parts": [part(message)] });
        let Sampling { temperature, top_p, top_k, seed } = request.sampling_parameters();
        let mut config =
            json!({ "maxOutputTokens": request.max_tokens, "temperature": temperature, "topP": top_p, "seed": seed });
        if let Some(top_k) = top_k {
            config["topK"] = top_k.into();
        }
        // The API takes at most five stop strings. Whether or not they are sent, they are applied afterwards.
        if (1..=5).contains(&request.stop.len()) {
            config["stopSequences"] = json!(request.stop);
        }
        if request.top_logprobs > 0 {
            (config["responseLogprobs"], config["logprobs"]) = (true.into(), request.top_logprobs.into());
        }
        if let Some(schema) = request.schema {
            (config["responseMimeType"], config["responseJsonSchema"]) = ("application/json".into(), schema.clone());
        }
        if !self.is_off() && target.capabilities.accepts(THINKING) {
            config["thinkingConfig"]["includeThoughts"] = true.into();
        }
        if let Some((name, value)) = &self.setting {
            config["thinkingConfig"][name] = value.clone();
        }
        let mut body = json!({ "contents": Value::from_iter(turns.iter().map(turn)), "generationConfig": config });
        if !system.is_empty() {
            body["systemInstruction"]["parts"] = system.iter().map(part).collect();
        }
        Ok((model_url(&target.url, &target.model, ":generateContent"), body))
    }

    fn decode(&self, json: &Value) -> Result<Completion, String> {
        let (candidate, usage) = (&json["candidates"][0], &json["usageMetadata"]);
        let reason = &candidate["finishReason"];
        let finish = match reason.as_str() {
            _ if json["promptFeedback"]["blockReason"].is_string() => Some(FinishReason::Filtered),
            Some("LANGUAGE") => Some(FinishReason::Filtered),
            Some("MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL") => Some(FinishReason::CutShort),
            reason => reason.and_then(FinishReason::parse),
        };
        let finish =
            finish.ok_or_else(|| format!("the server did not finish a reply (its `finishReason` is {reason})"))?;
        let parts = members(&candidate["content"]["parts"]);
        let [reply, reasoning] = [false, true].map(|is_thought| {
            let chosen = parts.iter().filter(|part| (part["thought"] == true) == is_thought);
            chosen.map(|part| text(&part["text"])).collect::<String>()
        });
        let reasoning_tokens = count(&usage["thoughtsTokenCount"]).unwrap_or(0);
        let reasoning_kind = match reasoning.trim() {
            "" => (reasoning_tokens > 0).then_some(ReasoningKind::Hidden),
            _ => Some(ReasoningKind::Summary),
        };
        // The API leaves out a count of zero, and counts the thinking apart from the reply.
        let written = count(&usage["candidatesTokenCount"]).unwrap_or(0) + reasoning_tokens;
        Ok(Completion {
            text: reply,
            reasoning,
            reasoning_kind,
            logprobs: logprobs(&candidate["logprobsResult"]),
            prompt_tokens: count(&usage["promptTokenCount"]),
            completion_tokens: usage.is_object().then_some(written),
            reasoning_tokens,
            model: text(&json["modelVersion"]),
            ..Completion::ended(finish)
        })
    }

    fn parameter_to_drop(&self, message: &str, capabilities: &Capabilities) -> Option<&'static str> {
        capabilities.named_in(&message.to_lowercase(), &[THINKING]).filter(|_| self.setting.is_none())
    }

    /// A probe may need no thinking, or too little for a summary.
    fn reasoning_kind(&self, seen: Option<ReasoningKind>, _: &Capabilities) -> Option<ReasoningKind> {
        match seen {
            Some(ReasoningKind::Full) => seen,
            _ => (seen.is_some() || self.can_think && !self.is_off()).then_some(ReasoningKind::Summary),
        }
    }
}

impl Gemini {
    fn is_off(&self) -> bool {
        self.setting.as_ref().is_some_and(|(_, value)| *value == 0)
    }
}

fn model_url(url: &str, model: &str, method: &str) -> String {
    with_path(url, &["models", &format!("{}{method}", model.trim_start_matches("models/"))])
}

fn logprobs(result: &Value) -> Vec<TokenLogprobs> {
    // Here too the API leaves out a zero.
    let log_prob = |candidate: &Value| candidate.get("logProbability").cloned().unwrap_or(0.into());
    let position = |(index, chosen): (usize, &Value)| {
        let listed = members(&result["topCandidates"][index]["candidates"]).iter();
        let top = listed.map(|other| top_logprob(other["token"].as_str()?, &log_prob(other)));
        token_logprobs(&chosen["token"], &log_prob(chosen), top)
    };
    members(&result["chosenCandidates"]).iter().enumerate().map(position).collect()
}
