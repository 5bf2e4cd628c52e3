//! Reads a reply from `/chat/completions` or `/completions`.

use crate::{
    completion::{Completion, TokenLogprobs},
    providers::json::{chat_logprobs, count, text, token_logprobs, top_logprob},
};
use domain::model::{FinishReason, ReasoningKind, provider_reasoning};
use serde_json::Value;

pub fn decode(json: &Value) -> Result<Completion, String> {
    let (choice, usage) = (&json["choices"][0], &json["usage"]);
    let (message, model) = (&choice["message"], text(&json["model"]));
    if !message.is_object() && !choice["text"].is_string() {
        return Err("the server's answer has no completion in it".into());
    }
    let reason = &choice["finish_reason"];
    let finish = reason.as_str().and_then(FinishReason::parse);
    let finish =
        finish.ok_or_else(|| format!("the server did not finish a reply (its `finish_reason` is {reason})"))?;
    let Content { text: content_text, thinking, refusal } = Content::of(message);
    let refused = finish.is_declined() || !refusal.is_empty();
    let details = message["reasoning_details"].as_array().map_or(&[][..], Vec::as_slice);
    let (stated_kind, details_text) = provider_reasoning::joined_reasoning(details, &model);
    let reasoning = [text(&message["reasoning"]), text(&message["reasoning_content"]), thinking, details_text];
    let reasoning = reasoning.into_iter().find(|text| !text.trim().is_empty()).unwrap_or_default();
    let reasoning_tokens = count(&usage["completion_tokens_details"]["reasoning_tokens"]).unwrap_or(0);
    let reasoning_kind = match reasoning.is_empty() {
        false => stated_kind
            .filter(|&kind| kind != ReasoningKind::Hidden)
            .or_else(|| Some(provider_reasoning::kind_from_model_name(&model))),
        true => (reasoning_tokens > 0 || !details.is_empty()).then_some(ReasoningKind::Hidden),
    };
    let content_text = content_text.or_else(|| choice["text"].as_str().map(String::from));
    Ok(Completion {
        lacks_text: content_text.is_none(),
        text: content_text.unwrap_or_default() + &refusal,
        reasoning,
        reasoning_kind,
        cut_short: finish == FinishReason::CutShort && !refused,
        refused,
        filtered: finish == FinishReason::Filtered,
        logprobs: logprobs(&choice["logprobs"]),
        prompt_tokens: count(&usage["prompt_tokens"]),
        completion_tokens: count(&usage["completion_tokens"]),
        reasoning_tokens,
        model,
    })
}

/// A message's `content`, which is a string, null, or a list of typed parts.
struct Content {
    text: Option<String>,
    thinking: String,
    refusal: String,
}

impl Content {
    fn of(message: &Value) -> Self {
        let (content, refusal) = (&message["content"], text(&message["refusal"]));
        let mut parsed = Self { text: content.as_str().map(String::from), thinking: String::new(), refusal };
        for part in content.as_array().into_iter().flatten() {
            match part["type"].as_str() {
                Some("thinking" | "reasoning") => {
                    // Mistral nests another list of parts under `thinking`.
                    let inner = part["thinking"].as_array().into_iter().flatten().map(|inner| &inner["text"]);
                    parsed.thinking.extend([&part["thinking"], &part["text"]].into_iter().chain(inner).map(text));
                }
                Some("refusal") => parsed.refusal += &text(&part["refusal"]),
                _ => {
                    if let Some(words) = part["text"].as_str().or(part.as_str()) {
                        *parsed.text.get_or_insert_default() += words;
                    }
                }
            }
        }
        parsed
    }
}

/// Reads log-probabilities in the shape of Chat Completions, or in the older shape of `/completions`.
fn logprobs(log_probs: &Value) -> Vec<TokenLogprobs> {
    if log_probs["content"].is_array() {
        return chat_logprobs(&log_probs["content"]);
    }
    let position = |(index, token): (usize, &Value)| {
        let top = log_probs["top_logprobs"][index].as_object().into_iter().flatten();
        let top = top.map(|(token, value)| top_logprob(token, value));
        token_logprobs(token, &log_probs["token_logprobs"][index], top)
    };
    log_probs["tokens"].as_array().into_iter().flatten().enumerate().map(position).collect()
}
