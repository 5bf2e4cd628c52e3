//! How each kind of server reads a request and formats its reply, including its faults and defaults.

use super::{
    Kind::*,
    Script,
    toy::{REPLY, Toy, tokens},
};
use serde_json::{Map, Value, json};

pub type Outcome<T> = Result<T, (u16, String)>;

const CONTEXT: usize = 2048;

/// The only request keys that OpenAI accepts. The other servers ignore unknown keys.
const OPENAI_KEYS: &str = "model messages stream temperature top_p seed frequency_penalty presence_penalty stop \
    logprobs top_logprobs max_completion_tokens max_tokens response_format";

fn refuse<T>(message: impl Into<String>) -> Outcome<T> {
    Err((400, message.into()))
}

fn piece(id: u32) -> String {
    tokens().decode(&[id]).unwrap()
}

fn templated(messages: &[Value], continues: bool) -> String {
    let turn = |message: &Value| {
        format!("<|im_start|>{}\n{}", message["role"].as_str().unwrap(), message["content"].as_str().unwrap())
    };
    let turns = messages.iter().map(turn).collect::<Vec<_>>().join("<|im_end|>\n");
    let is_open = continues && messages.last().is_some_and(|last| last["role"] == "assistant");
    if is_open { format!("<s>{turns}") } else { format!("<s>{turns}<|im_end|>\n{REPLY}") }
}

impl Script {
    /// Returns the prompt that the model would see, after any chat template.
    pub(super) fn prompt(&self, path: &str, body: &Value) -> Option<String> {
        if let Some(messages) = body["messages"].as_array() {
            let continues = match self.kind {
                OpenAi => false,
                Vllm => body["continue_final_message"] == true && body["add_generation_prompt"] == false,
                Sglang => body["continue_final_message"] == true,
                Llama | Ollama => true,
            };
            return Some(templated(messages, continues));
        }
        let (text, opening) = match &body["prompt"] {
            Value::String(text) => (text.clone(), "<s>"),
            ids => (tokens().decode(&serde_json::from_value::<Vec<u32>>(ids.clone()).ok()?).unwrap(), ""),
        };
        let wraps = self.wraps || self.kind == Ollama && (path != "/api/generate" || body["raw"] != true);
        Some(if wraps {
            templated(&[json!({"role": "user", "content": text})], false)
        } else {
            format!("{opening}{text}")
        })
    }

    pub(super) fn reply(&self, path: &str, body: &Value) -> Outcome<Value> {
        let owner = ["system", "vllm", "sglang", "llamacpp", "library"][self.kind as usize];
        let context = matches!(self.kind, Vllm | Sglang).then_some(CONTEXT);
        match (self.kind, path) {
            (_, "/v1/models") => Ok(json!({"data": [{"id": "toy", "owned_by": owner, "max_model_len": context}]})),
            (Vllm, "/version") | (Ollama, "/api/version") => Ok(json!({"version": "0.24.0"})),
            (Sglang, "/get_model_info") => Ok(json!({"model_path": "toy", "weight_version": "default"})),
            (Llama, "/props") => Ok(json!({"build_info": "b1", "default_generation_settings": {"n_ctx": CONTEXT}})),
            (Ollama, "/api/tags") => {
                Ok(json!({"models": [{"name": "toy:latest", "digest": format!("{:064}", self.toy.weights)}]}))
            }
            (Vllm, _) if self.adapters.iter().any(|name| body["model"] == **name) => {
                let mut reply = Self { toy: Toy { weights: 1, ..self.toy }, ..Self::default() }.complete(path, body)?;
                reply["model"] = body["model"].clone();
                Ok(reply)
            }
            _ if body["model"] != "toy" && self.kind != Llama => Err((404, "there is no such model".into())),
            (OpenAi, "/v1/completions") => Err((404, "This is a chat model, not supported in v1/completions".into())),
            (_, "/v1/completions" | "/v1/chat/completions") | (Ollama, "/api/generate" | "/api/chat") => {
                self.validate(body)?;
                self.complete(path, body)
            }
            _ => Err((404, "not found".into())),
        }
    }

    fn validate(&self, body: &Value) -> Outcome<()> {
        let settings = if body["options"].is_object() { &body["options"] } else { body };
        let unknown =
            body.as_object().unwrap().keys().find(|key| OPENAI_KEYS.split_whitespace().all(|known| known != *key));
        match (self.kind, self.toy.thinks) {
            _ if settings["seed"].as_u64().is_some_and(|seed| seed >= 1 << 31) => refuse("the seed is too large"),
            (OpenAi, _) if unknown.is_some() => refuse(format!("Unrecognized request argument: {}", unknown.unwrap())),
            (OpenAi, _) if !body["max_tokens"].is_null() => {
                refuse("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
            }
            (OpenAi, true) if body["temperature"].as_f64().is_some_and(|value| value != 1.0) => {
                refuse("Unsupported value: 'temperature' does not support 0 with this model.")
            }
            (OpenAi, true) if body["logprobs"] == true => refuse("Unsupported parameter: 'logprobs'"),
            (Sglang, _) if body["echo"] == true && body["max_tokens"] == 0 => refuse("max_tokens must be positive"),
            _ => Ok(()),
        }
    }

    fn complete(&self, path: &str, body: &Value) -> Outcome<Value> {
        let (prompt, is_chat) = (self.prompt(path, body).unwrap(), body["messages"].is_array());
        // A real tokenizer has a single token for "One", but the tiny one has three. Substitute a one-token word.
        let (ids, settings) =
            (tokens().encode(&prompt.replace("\nOne", "\n1")).unwrap(), body.get("options").unwrap_or(body));
        let named =
            ["max_tokens", "max_completion_tokens", "num_predict"].iter().find_map(|key| settings[key].as_u64());
        let max_tokens = named.unwrap_or(if is_chat { 1000 } else { 16 }) as usize;
        let listed = body["top_logprobs"].as_u64().or(body["logprobs"].as_u64()).unwrap_or(0) as usize;
        if listed > 20 && matches!(self.kind, OpenAi | Vllm | Ollama) {
            return refuse("the most log-probabilities that can be asked for is 20");
        } else if self.kind == Sglang && ids.len() >= CONTEXT {
            return refuse(format!(
                "Input length ({} tokens) exceeds the maximum allowed length (2042 tokens)",
                ids.len()
            ));
        } else if self.kind == Sglang && ids.len() + max_tokens >= CONTEXT {
            return refuse(format!(
                "Requested token count exceeds the model's maximum context length of {CONTEXT} tokens"
            ));
        } else if ids.len() + if self.kind == Vllm { max_tokens } else { 0 } > CONTEXT {
            return refuse(format!("This model's maximum context length is {CONTEXT} tokens"));
        }
        // If the request gives no temperature, the server's default applies. That default is above zero, so the reply
        // is sampled.
        let seed = (settings["temperature"] != 0.0).then(|| settings["seed"].as_u64().unwrap_or(self.log.len() as u64));
        let mut text = self.toy.write(&prompt, seed);
        let stops = settings["stop"].as_array().into_iter().flatten().filter_map(|stop| text.find(stop.as_str()?));
        text.truncate(stops.min().unwrap_or(text.len()));
        let mut written = tokens().encode(&text).unwrap();
        let (is_cut, used) = (written.len() > max_tokens, written.len().min(max_tokens));
        written.truncate(max_tokens);
        let (mut text, mut thought) = (tokens().decode(&written).unwrap(), None);
        let is_parsed = if self.kind == Ollama { is_chat || body["think"] != false } else { is_chat };
        if let Some(inner) = text.strip_prefix("<think>").filter(|_| is_parsed) {
            let (inner, rest) = inner.split_once("</think>").unwrap_or((inner, ""));
            (thought, text) = (Some(inner.to_string()), rest.trim_start().into());
        }
        if self.kind == Llama && is_chat {
            text.insert_str(0, prompt.rsplit(REPLY).next().unwrap());
        }

        let echoed = if body["echo"] == true && matches!(self.kind, Vllm | Sglang) { 0 } else { ids.len() };
        let all = [&ids[..], &written[..used.min(1)]].concat();
        let positions: Vec<Position> =
            (echoed..all.len()).filter(|_| listed > 0).map(|at| self.position(&all, at, listed, body)).collect();
        let log_probs = match self.kind {
            _ if self.null_log_probs || listed == 0 => Value::Null,
            Vllm | Sglang if !is_chat => {
                legacy(&positions, self.kind == Vllm && body["return_tokens_as_token_ids"] == true)
            }
            _ => {
                json!({"content": positions.iter().map(|position| position.in_chat(self.kind == Llama)).collect::<Value>()})
            }
        };
        let finish = if is_cut { "length" } else { "stop" };
        if path.starts_with("/api") {
            let output = if is_chat { json!({"content": text, "thinking": thought}) } else { text.into() };
            return Ok(json!({
                "model": "toy", "done": true, "done_reason": finish, (if is_chat { "message" } else { "response" }): output,
                "thinking": thought.filter(|_| !is_chat), "logprobs": log_probs["content"], "prompt_eval_count": ids.len(), "eval_count": used,
            }));
        }
        let mut usage = json!({"prompt_tokens": ids.len(), "completion_tokens": used});
        let mut choice = json!({"finish_reason": finish, "logprobs": log_probs});
        match (is_chat, self.kind) {
            (false, _) => choice["text"] = text.into(),
            (true, OpenAi) => {
                usage["completion_tokens_details"] =
                    json!({"reasoning_tokens": thought.map_or(0, |thought| thought.len() / 2)});
                choice["message"] = json!({"content": text});
            }
            (true, Vllm | Ollama) => choice["message"] = json!({"content": text, "reasoning": thought}),
            (true, Sglang | Llama) => choice["message"] = json!({"content": text, "reasoning_content": thought}),
        }
        Ok(json!({"model": "toy", "choices": [choice], "usage": usage}))
    }

    fn position(&self, ids: &[u32], at: usize, listed: usize, body: &Value) -> Position {
        // Clients read only the last few positions of an echoed prompt. Skip the others, since each would cost a whole
        // distribution.
        if at + 4 < ids.len() && at > 0 {
            return Position { token: (ids[at], Some(-9999.0)), likeliest: Vec::new() };
        }
        let probs = self.toy.next(&tokens().decode(&ids[..at]).unwrap());
        let mut likeliest: Vec<(u32, f64)> = (0..).zip(probs.iter().map(|prob| prob.ln())).collect();
        likeliest.sort_by(|a, b| b.1.total_cmp(&a.1));
        match body["logprob_token_ids"].as_array().filter(|_| self.selects_ids) {
            Some(chosen) => likeliest.retain(|&(id, _)| id == ids[at] || chosen.contains(&id.into())),
            None => likeliest.truncate(listed),
        }
        Position { token: (ids[at], (at > 0).then(|| probs[ids[at] as usize].ln())), likeliest }
    }
}

struct Position {
    token: (u32, Option<f64>),
    likeliest: Vec<(u32, f64)>,
}

impl Position {
    fn in_chat(&self, has_ids: bool) -> Value {
        let token =
            |id: u32, value: Option<f64>| json!({"token": piece(id), "logprob": value, "id": has_ids.then_some(id)});
        let mut entry = token(self.token.0, self.token.1);
        entry["top_logprobs"] = self.likeliest.iter().map(|&(id, value)| token(id, Some(value))).collect();
        entry
    }
}

fn legacy(positions: &[Position], by_id: bool) -> Value {
    let name = |id: u32| if by_id { format!("token_id:{id}") } else { piece(id) };
    let top = |position: &Position| {
        position.likeliest.iter().map(|&(id, value)| (name(id), value.into())).collect::<Map<_, _>>()
    };
    json!({
        "tokens": positions.iter().map(|position| name(position.token.0)).collect::<Value>(),
        "token_logprobs": positions.iter().map(|position| position.token.1).collect::<Value>(),
        "top_logprobs": positions.iter().map(top).collect::<Value>(),
    })
}
