//! A complete provider for an imaginary API, to copy when adding a real one. Only tests compile it.

use super::{
    Capabilities, Headers, Provider, ServerInfo, Target,
    discovery::Discovery,
    json::{count, text},
};
use crate::completion::{Completion, CompletionRequest, Prompt};
use domain::{Error, Result};
use serde_json::{Value, json};

#[derive(Default)]
pub struct Toy;

#[async_trait::async_trait]
impl Provider for Toy {
    fn auth(&self, api_key: Option<&str>) -> Headers {
        let mut headers = vec![("toy-version", "1".into())];
        headers.extend(api_key.map(|key| ("x-toy-key", key.into())));
        headers
    }

    async fn identify(&mut self, discovery: &mut Discovery<'_>) -> Result<Option<ServerInfo>> {
        let is_toy = discovery.endpoint.url == "https://toy.example/v1";
        Ok(is_toy.then(|| ServerInfo { context: Some(4096), ..ServerInfo::default() }))
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { max_output_tokens: Some(1024), ..Capabilities::default() }
    }

    fn encode(&self, target: &Target, request: &CompletionRequest) -> Result<(String, Value)> {
        let Prompt::Chat(messages) = request.prompt else {
            return Err(Error::Input("the toy API takes only chat messages".into()));
        };
        let turns: Value = messages.iter().map(|message| json!([message.role, message.text()])).collect();
        let temperature = request.sampling_parameters().temperature;
        let body = json!({ "model": target.model, "turns": turns, "limit": request.max_tokens, "heat": temperature });
        Ok((format!("{}/talk", target.url), body))
    }

    fn decode(&self, json: &Value) -> Result<Completion, String> {
        let cut_short = match json["ending"].as_str() {
            Some("done") => false,
            Some("limit") => true,
            _ => return Err(format!("the server did not finish a reply (its `ending` is {})", json["ending"])),
        };
        Ok(Completion {
            text: text(&json["reply"]),
            lacks_text: !json["reply"].is_string(),
            cut_short,
            prompt_tokens: count(&json["tokens_in"]),
            completion_tokens: count(&json["tokens_out"]),
            ..Completion::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::providers::{new, sensitive_headers};
    use domain::model::Message;

    #[test]
    fn the_key_goes_in_the_providers_own_header() {
        let headers = sensitive_headers(new::<Toy>().auth(Some("secret"))).unwrap();
        assert_eq!(headers.len(), 2);
        assert!(headers["x-toy-key"] == "secret" && headers["x-toy-key"].is_sensitive());
        assert_eq!(Toy.auth(None), [("toy-version", "1".to_string())]);
    }

    #[test]
    fn a_request_gets_the_providers_own_path_and_body() {
        let target = Target { url: "https://toy.example/v1".into(), model: "small".into(), ..Target::default() };
        let messages = [Message::user("2 + 3?")];
        let (url, body) = Toy.encode(&target, &CompletionRequest::greedy(Prompt::Chat(&messages), 8)).unwrap();
        assert_eq!(url, "https://toy.example/v1/talk");
        assert_eq!(body, json!({ "model": "small", "turns": [["user", "2 + 3?"]], "limit": 8, "heat": 0.0 }));
    }

    #[test]
    fn a_finished_reply_is_decoded_and_an_unfinished_one_is_invalid() {
        let reply = Toy.decode(&json!({ "reply": "5", "ending": "limit", "tokens_in": 7, "tokens_out": 1 })).unwrap();
        assert_eq!((&*reply.text, reply.cut_short), ("5", true));
        assert_eq!((reply.prompt_tokens, reply.completion_tokens), (Some(7), Some(1)));
        assert!(Toy.decode(&json!({ "reply": "5", "ending": "crash" })).is_err());
    }
}
