//! Ollama's own dialect.

use crate::server::{Call, Input, Position, Reply, Server, count, text, verdict_schema};
use domain::model::{ReasoningKind, finish_reason::FinishReason};
use serde_json::{Value, json};

/// Ollama sets memory aside for a whole context, so it is given this one unless the user names another.
pub const CONTEXT: usize = 8192;

pub fn request(server: &Server, call: &Call) -> (String, Value) {
    let (temperature, top_p, top_k, seed) = call.settings();
    let mut body = json!({
        "model": server.name, "stream": false, "truncate": false, "shift": false,
        "logprobs": call.listed > 0, "top_logprobs": call.listed,
        "options": {
            "num_predict": call.max_tokens, "num_ctx": server.context, "seed": seed, "temperature": temperature,
            "top_p": top_p, "top_k": top_k.unwrap_or(0), "min_p": 0, "repeat_penalty": 1, "frequency_penalty": 0,
            "presence_penalty": 0,
        },
    });
    let route = match call.input {
        Input::Chat(messages) => {
            body["messages"] = messages
                .iter()
                .flat_map(|message| message.to_chat_json(domain::model::ToolArguments::Object))
                .collect();
            if call.is_verdict {
                body["format"] = verdict_schema();
            }
            "chat"
        }
        Input::Text(prompt, _) => {
            // Unless told not to, it moves a think block out of a raw reply too.
            (body["prompt"], body["raw"], body["think"]) = (prompt.into(), true.into(), false.into());
            "generate"
        }
        Input::Tokens(_) => unreachable!("Ollama is sent text"),
    };
    (format!("{}/api/{route}", server.root()), body)
}

pub fn reply(json: &Value) -> Result<Reply, String> {
    let (message, reason) = (&json["message"], &json["done_reason"]);
    let ending = reason.as_str().and_then(FinishReason::named).filter(|_| json["done"] == true);
    let ending = ending.ok_or_else(|| format!("the server did not finish a reply (its `done_reason` is {reason})"))?;
    let said = json["response"].as_str().or(message["content"].as_str());
    let reasoning = text(&json["thinking"]) + &text(&message["thinking"]);
    Ok(Reply {
        text: said.unwrap_or_default().into(),
        lacks_text: said.is_none(),
        reasoning_kind: (!reasoning.is_empty()).then_some(ReasoningKind::Full),
        reasoning,
        cut_short: ending == FinishReason::CutShort,
        refused: ending == FinishReason::Refused,
        positions: Position::list(&json["logprobs"]),
        prompt_tokens: count(&json["prompt_eval_count"]),
        completion_tokens: count(&json["eval_count"]),
        model: text(&json["model"]),
        ..Reply::default()
    })
}
