//! Writes a request for `/chat/completions` or `/completions`.

use super::parameters::{CONTINUATION, EXTENSIONS};
use crate::{
    completion::{CompletionRequest, Prompt},
    providers::Target,
};
use domain::{
    Result,
    model::{Message, Role, Sampling, ToolArguments},
};
use serde_json::{Map, Value, json};

/// Returns the URL and the body. `extra_fields` is an object of further fields for the body, or null.
pub fn encode(target: &Target, request: &CompletionRequest, extra_fields: Value) -> Result<(String, Value)> {
    let mut body = Body { fields: Map::new(), target, request };
    body.add(json!({ "model": request.adapter.unwrap_or(&target.model), "stream": false }));
    body.add_sampling()?;
    body.add(extra_fields);
    // OpenAI takes at most four stop strings. Whether or not they are sent, they are applied to the reply afterwards.
    if (1..=4).contains(&request.stop.len()) {
        body.add(json!({ "stop": request.stop }));
    }
    match request.prompt {
        Prompt::Tokens(tokens) => body.add_raw_prompt(json!(tokens)),
        Prompt::Text(text, _) => body.add_raw_prompt(json!(text)),
        Prompt::Chat(messages) => body.add_messages(messages),
    }
    body.fields.retain(|key, _| target.capabilities.accepts(key));
    let route = if matches!(request.prompt, Prompt::Chat(_)) { "chat/completions" } else { "completions" };
    Ok((format!("{}/{route}", target.url), body.fields.into()))
}

/// A request body that is being built.
struct Body<'a> {
    fields: Map<String, Value>,
    target: &'a Target,
    request: &'a CompletionRequest<'a>,
}

impl Body<'_> {
    fn add(&mut self, more: Value) {
        if let Value::Object(more) = more {
            self.fields.extend(more);
        }
    }

    fn accepts(&self, parameter: &str) -> bool {
        self.target.capabilities.accepts(parameter)
    }

    /// Fails if the request depends on a parameter that the server rejects, since dropping it would change the result.
    fn add_sampling(&mut self) -> Result<()> {
        let Sampling { temperature, top_p, top_k, seed } = self.request.sampling_parameters();
        let neutral = [("temperature", temperature == 1.0), ("top_p", top_p == 1.0), (EXTENSIONS, top_k.is_none())];
        self.target.capabilities.check_neutral(neutral)?;
        let limit_name = if self.accepts("max_tokens") { "max_tokens" } else { "max_completion_tokens" };
        self.add(json!({
            "temperature": temperature, "top_p": top_p, "seed": seed, "frequency_penalty": 0, "presence_penalty": 0,
            limit_name: self.request.max_tokens,
        }));
        if self.accepts(EXTENSIONS) {
            let top_k = top_k.map_or(-1, |top_k| top_k as i64);
            self.add(json!({ "top_k": top_k, "min_p": 0, "repetition_penalty": 1, "repeat_penalty": 1 }));
        }
        Ok(())
    }

    fn add_messages(&mut self, messages: &[Message]) {
        let written = messages.iter().flat_map(|message| message.to_chat_json(ToolArguments::JsonString));
        self.add(json!({ "messages": Vec::from_iter(written) }));
        if self.request.top_logprobs > 0 {
            self.add(json!({ "logprobs": true, "top_logprobs": self.request.top_logprobs }));
        }
        if let Some(schema) = self.request.schema {
            let schema = json!({ "name": "verdict", "strict": true, "schema": schema });
            self.add(json!({ "response_format": { "type": "json_schema", "json_schema": schema } }));
        }
        if messages.last().is_some_and(|last| last.role == Role::Assistant) && self.accepts(CONTINUATION) {
            self.add(json!({ CONTINUATION: true, "add_generation_prompt": false }));
        }
    }

    fn add_raw_prompt(&mut self, prompt: Value) {
        self.add(json!({ "prompt": prompt, "echo": self.request.echo }));
        if self.request.top_logprobs > 0 {
            self.add(json!({ "logprobs": self.request.top_logprobs }));
        }
        if !self.request.token_ids.is_empty() {
            self.add(json!({ "logprob_token_ids": self.request.token_ids }));
        }
        if self.accepts(EXTENSIONS) {
            self.add(json!({
                "skip_special_tokens": false, "stop_token_ids": self.target.end_ids, "return_tokens_as_token_ids": true,
            }));
        }
    }
}
