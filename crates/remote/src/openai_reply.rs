//! Reads a reply in OpenAI's dialect.

use crate::server::{Listed, Position, Reply, count, text};
use domain::model::{
    ReasoningKind,
    finish_reason::{self, FinishReason},
};
use serde_json::Value;

pub fn read(json: &Value) -> Result<Reply, String> {
    let (choice, usage) = (&json["choices"][0], &json["usage"]);
    let (message, model) = (&choice["message"], text(&json["model"]));
    if !message.is_object() && !choice["text"].is_string() {
        return Err("the server's answer has no completion in it".into());
    }
    let finish = &choice["finish_reason"];
    let ending = finish.as_str().and_then(FinishReason::named);
    let ending =
        ending.ok_or_else(|| format!("the server did not finish a reply (its `finish_reason` is {finish})"))?;
    let Content { text: said, thinking, refusal } = Content::of(message);
    let refused = ending == FinishReason::Refused || !refusal.is_empty();
    let details = message["reasoning_details"].as_array().map_or(&[][..], Vec::as_slice);
    let (typed, detailed) = finish_reason::joined_reasoning(details, &model);
    let reasoning = [text(&message["reasoning"]), text(&message["reasoning_content"]), thinking, detailed];
    let reasoning = reasoning.into_iter().find(|text| !text.trim().is_empty()).unwrap_or_default();
    let reasoning_tokens = count(&usage["completion_tokens_details"]["reasoning_tokens"]).unwrap_or(0);
    let reasoning_kind = match reasoning.is_empty() {
        false => {
            typed.filter(|&kind| kind != ReasoningKind::Hidden).or_else(|| Some(finish_reason::kind_by_name(&model)))
        }
        true => (reasoning_tokens > 0 || !details.is_empty()).then_some(ReasoningKind::Hidden),
    };
    let said = said.or_else(|| choice["text"].as_str().map(String::from));
    Ok(Reply {
        lacks_text: said.is_none(),
        text: said.unwrap_or_default() + &refusal,
        reasoning,
        reasoning_kind,
        cut_short: ending == FinishReason::CutShort && !refused,
        refused,
        positions: positions(&choice["logprobs"]),
        prompt_tokens: count(&usage["prompt_tokens"]),
        completion_tokens: count(&usage["completion_tokens"]),
        reasoning_tokens,
        model,
        provider: text(&json["provider"]),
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
        let mut found = Self { text: content.as_str().map(String::from), thinking: String::new(), refusal };
        for part in content.as_array().into_iter().flatten() {
            match part["type"].as_str() {
                Some("thinking" | "reasoning") => {
                    // Mistral's is a list of parts again.
                    let inner = part["thinking"].as_array().into_iter().flatten().map(|inner| &inner["text"]);
                    found.thinking.extend([&part["thinking"], &part["text"]].into_iter().chain(inner).map(text));
                }
                Some("refusal") => found.refusal += &text(&part["refusal"]),
                _ => {
                    if let Some(words) = part["text"].as_str().or(part.as_str()) {
                        *found.text.get_or_insert_default() += words;
                    }
                }
            }
        }
        found
    }
}

/// In chat's shape, or in the older one of `/completions`.
fn positions(log_probs: &Value) -> Vec<Position> {
    if log_probs["content"].is_array() {
        return Position::list(&log_probs["content"]);
    }
    let position = |(index, token): (usize, &Value)| {
        let likeliest = log_probs["top_logprobs"][index].as_object().into_iter().flatten();
        let likeliest = likeliest.map(|(token, value)| Listed::new(token, value));
        Position::new(token, &log_probs["token_logprobs"][index], likeliest)
    };
    log_probs["tokens"].as_array().into_iter().flatten().enumerate().map(position).collect()
}
