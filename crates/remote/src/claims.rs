//! Asks a server what it is, by the routes that each kind has for that.

use crate::{
    link::{Fault, Request},
    ollama, openrouter,
    server::{Dialect, Server, count},
};
use domain::{Error, Result, error::Context};
use reqwest::Url;
use serde_json::{Value, json};

/// What a server says of itself.
#[derive(Default)]
pub struct Claims {
    /// All of it that could change a result.
    pub version: Value,
    /// It gives a hash of the weights.
    pub has_digest: bool,
    pub context: Option<usize>,
    pub models: Vec<String>,
}

impl Server {
    /// It also finds out whether this is Ollama, and chooses a router's provider: `upstream`, if that is given.
    pub async fn claims(&mut self, upstream: Option<&str>) -> Result<Claims> {
        let listing = self.get(format!("{}/models", self.url)).await?;
        let all = listing["data"].as_array().map_or(&[][..], Vec::as_slice);
        if all.iter().any(openrouter::is_routed) {
            let chosen = self.choose_upstream(upstream).await?;
            let claims = Claims { version: chosen.phrase().into(), context: chosen.context, ..Claims::default() };
            self.upstream = Some(chosen);
            return Ok(claims);
        } else if upstream.is_some() {
            return Err(Error::Input(
                "`upstream` is for OpenRouter, and this server lists no providers; remove it".into(),
            ));
        }
        let is_it = |id: &Value| [self.name.clone(), format!("{}:latest", self.name)].iter().any(|name| id == name);
        // llama-server answers to any name.
        let own = all
            .iter()
            .find(|model| is_it(&model["id"]))
            .or(all.first().filter(|_| all.len() == 1))
            .unwrap_or(&Value::Null);
        let at_root = async |route: &str| self.get(format!("{}/{route}", self.root())).await;
        let pick = |json: &Value, keys: &[&str]| keys.iter().map(|key| json[key].clone()).collect::<Value>();
        let mut claims = Claims { context: count(&own["max_model_len"]), ..Claims::default() };
        claims.models = all.iter().filter_map(|model| Some(model["id"].as_str()?.into())).collect();
        let more = match own["owned_by"].as_str() {
            Some("vllm") => at_root("version").await?["version"].clone(),
            Some("sglang") => pick(&at_root("get_model_info").await?, &["model_path", "weight_version"]),
            Some("llamacpp") => {
                // In router mode it describes a model only if one is named, and gives a context of 0 otherwise.
                let url = Url::parse_with_params(&format!("{}/props", self.root()), [("model", &self.name)]);
                let props = self.get(url.or_input("`url` is not an address")?.into()).await?;
                claims.context = count(&props["default_generation_settings"]["n_ctx"]).filter(|&tokens| tokens > 0);
                pick(&props, &["build_info", "model_path", "chat_template"])
            }
            Some("openai" | "openai-internal" | "system") | None => Value::Null,
            Some(_) => {
                let version = at_root("api/version").await?["version"].clone();
                let tags = if version.is_string() { at_root("api/tags").await? } else { Value::Null };
                let tag = tags["models"].as_array().into_iter().flatten().find(|model| is_it(&model["name"]));
                let digest = tag.and_then(|tag| tag["digest"].as_str()).filter(|digest| !digest.is_empty());
                claims.has_digest = digest.is_some();
                json!([version, digest])
            }
        };
        // In router mode, llama-server lists these only while the model is loaded.
        let meta = if own["status"].is_object() { &Value::Null } else { &own["meta"] };
        claims.version = json!([pick(own, &["id", "root", "parent"]), pick(meta, &["n_params", "size"]), more]);
        if claims.has_digest {
            (self.dialect, claims.context) = (Dialect::Ollama, Some(ollama::CONTEXT));
        }
        Ok(claims)
    }

    /// Null where it has no such route.
    pub async fn get(&self, url: String) -> Result<Value> {
        let request = Request { url, body: None, tokens: 0, retries: self.link.pace.manners.retries };
        match self.link.send(request, |json| Ok((json, [0, 0]))).await {
            Err(Fault::Refused(_)) => Ok(Value::Null),
            other => Ok(other?),
        }
    }
}
