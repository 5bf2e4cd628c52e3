//! Ollama's own dialect.

use crate::server::{Call, Input, Position, Reply, Server, count, text, verdict_schema};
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
            body["messages"] = json!(messages);
            if call.is_verdict {
                body["format"] = verdict_schema();
            }
            "chat"
        }
        Input::Text(prompt, _) => {
            (body["prompt"], body["raw"]) = (prompt.into(), true.into());
            "generate"
        }
        Input::Tokens(_) => unreachable!("Ollama is sent text"),
    };
    (format!("{}/api/{route}", server.root()), body)
}

pub fn reply(json: &Value) -> Result<Reply, String> {
    if json["done"] != true {
        return Err("the server gave a request up".into());
    }
    Ok(Reply {
        text: text(&json["response"]) + &text(&json["message"]["content"]),
        reasoning: text(&json["thinking"]) + &text(&json["message"]["thinking"]),
        cut_short: json["done_reason"] == "length",
        positions: Position::list(&json["logprobs"]),
        prompt_tokens: count(&json["prompt_eval_count"]),
        completion_tokens: count(&json["eval_count"]),
        reasoning_tokens: 0,
        model: text(&json["model"]),
    })
}
