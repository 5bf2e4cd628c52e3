//! Requests in OpenAI's dialect, as OpenAI, OpenRouter, vLLM, SGLang and llama-server each take them.

use crate::server::{Call, Input, Server, verdict_schema};
use domain::{Error, Result, model::Role};
use serde_json::{Value, json};

/// OpenAI's own settings that some of its models refuse.
const REFUSABLE: [&str; 5] = ["temperature", "top_p", "frequency_penalty", "presence_penalty", "seed"];

/// Stands for all the settings that OpenAI does not have.
const EXTRAS: &str = "top_k";

/// Stands for the two that tell vLLM and SGLang to go on from a reply's beginning.
pub const CONTINUING: &str = "continue_final_message";

/// What a server has refused.
#[derive(Default)]
pub struct Habits {
    pub refused: Vec<&'static str>,
    /// The tokens that end a reply, for a raw prompt.
    pub end_ids: Vec<u32>,
}

impl Habits {
    /// What is known before the server has refused anything. A router lists the settings that each provider takes.
    pub fn of(server: &Server) -> Self {
        let optional = REFUSABLE.into_iter().chain([EXTRAS, "min_p", "repetition_penalty", "stop"]);
        let lacks = |name: &&str| server.upstream.as_ref().is_some_and(|upstream| !upstream.takes(name));
        let is_renamed = lacks(&"max_tokens") && !lacks(&"max_completion_tokens");
        Self { refused: optional.filter(lacks).chain(is_renamed.then_some("max_tokens")).collect(), ..Self::default() }
    }

    /// Gives up what a refusal names, or else the extras. `false` if there is nothing left to give up.
    pub fn yield_to(&mut self, message: &str) -> bool {
        let renamed = message.contains("max_completion_tokens").then_some("max_tokens");
        let named =
            REFUSABLE.into_iter().filter(|name| message.contains(name) && message.to_lowercase().contains("support"));
        let next = renamed.into_iter().chain(named).chain([EXTRAS]).find(|name| self.takes(name));
        self.refused.extend(next);
        next.is_some()
    }

    pub fn takes(&self, setting: &str) -> bool {
        !self.refused.contains(&setting)
    }

    pub fn request(&self, server: &Server, call: &Call) -> Result<(String, Value)> {
        let (temperature, top_p, top_k, seed) = call.settings();
        let idle = [("temperature", temperature == 1.0), ("top_p", top_p == 1.0), (EXTRAS, top_k.is_none())];
        if let Some((name, _)) = idle.iter().find(|(name, is_idle)| !is_idle && !self.takes(name)) {
            return Err(Error::Input(format!(
                "the server refuses to have `{name}` set; remove it from the experiment"
            )));
        }
        let mut body = json!({
            "model": server.name, "stream": false, "temperature": temperature, "top_p": top_p, "seed": seed,
            "frequency_penalty": 0, "presence_penalty": 0,
        });
        let mut add =
            |more: Value| more.as_object().into_iter().flatten().for_each(|(key, value)| body[key] = value.clone());
        add(
            json!({ (if self.takes("max_tokens") { "max_tokens" } else { "max_completion_tokens" }): call.max_tokens }),
        );
        if self.takes(EXTRAS) {
            add(
                json!({ "top_k": top_k.map_or(-1, |top_k| top_k as i64), "min_p": 0, "repetition_penalty": 1, "repeat_penalty": 1 }),
            );
        }
        if let Some(upstream) = &server.upstream {
            add(json!({ "provider": upstream.routing() }));
        }
        // OpenAI takes four. Whatever is sent, they are applied to the reply afterwards.
        if (1..=4).contains(&call.stop.len()) {
            add(json!({ "stop": call.stop }));
        }
        let prompt = match call.input {
            Input::Tokens(tokens) => json!(tokens),
            Input::Text(text, _) => json!(text),
            Input::Chat(messages) => {
                let written =
                    messages.iter().flat_map(|message| message.to_chat_json(domain::model::ToolArguments::JsonString));
                add(json!({ "messages": Vec::from_iter(written) }));
                if call.listed > 0 {
                    add(json!({ "logprobs": true, "top_logprobs": call.listed }));
                }
                if call.is_verdict {
                    let schema = json!({ "name": "verdict", "strict": true, "schema": verdict_schema() });
                    add(json!({ "response_format": { "type": "json_schema", "json_schema": schema } }));
                }
                if messages.last().is_some_and(|last| last.role == Role::Assistant) && self.takes(CONTINUING) {
                    add(json!({ CONTINUING: true, "add_generation_prompt": false }));
                }
                Value::Null
            }
        };
        let route = if prompt.is_null() { "chat/completions" } else { "completions" };
        if !prompt.is_null() {
            add(json!({ "prompt": prompt, "echo": call.echo }));
            if call.listed > 0 {
                add(json!({ "logprobs": call.listed }));
            }
            if self.takes(EXTRAS) {
                add(
                    json!({ "skip_special_tokens": false, "stop_token_ids": self.end_ids, "return_tokens_as_token_ids": true }),
                );
            }
        }
        body.as_object_mut().into_iter().for_each(|body| body.retain(|key, _| self.takes(key)));
        Ok((format!("{}/{route}", server.url), body))
    }
}
