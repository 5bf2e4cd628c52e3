//! OpenRouter: OpenAI's API in front of many upstream hosts, whose quantisations of one model differ. A run pins one
//! upstream, so that all of its replies come from the same weights.

use super::{
    Capabilities, Headers, Provider, ServerInfo, Target, bearer,
    discovery::Discovery,
    json::{count, text},
    model_list::ModelList,
    openai::{self, OpenAiCompatible},
};
use crate::{
    completion::{Completion, CompletionRequest},
    http::with_path,
};
use domain::{Error, Result, error::unknown_name, model::endpoint::Endpoint};

use serde_json::{Value, json};

/// Quantisations, the most precise first. The empty one is for hosts of closed models, which state none.
const PRECISIONS: [&str; 9] = ["fp32", "bf16", "fp16", "", "fp8", "int8", "fp6", "fp4", "int4"];

#[derive(Default)]
pub struct OpenRouter {
    upstream: Upstream,
}

/// One host's copy of a model. OpenRouter calls the host a provider.
#[derive(Default)]
struct Upstream {
    /// The host's name in a request.
    tag: String,
    /// The host's name in a reply.
    display_name: String,
    /// Empty if the host states none.
    quantisation: String,
    supported_parameters: Vec<String>,
    context: Option<usize>,
    max_output_tokens: Option<usize>,
}

#[async_trait::async_trait]
impl Provider for OpenRouter {
    fn auth(&self, api_key: Option<&str>) -> Headers {
        bearer(api_key)
    }

    async fn identify(&mut self, discovery: &mut Discovery<'_>) -> Result<Option<ServerInfo>> {
        let list = ModelList::fetch(discovery).await?;
        if list.entries.iter().any(|entry| entry["top_provider"].is_object()) {
            self.upstream = choose_upstream(discovery).await?;
            let (label, context) = (self.upstream.label(), self.upstream.context);
            Ok(Some(ServerInfo { version: json!(label), context, upstream: Some(label), ..ServerInfo::default() }))
        } else if discovery.endpoint.upstream.is_some() {
            Err(Error::Input("`upstream` is for OpenRouter, and this server lists no providers; remove it".into()))
        } else {
            Ok(None)
        }
    }

    /// OpenRouter lists the parameters that each upstream supports, so probing need not discover them.
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            max_output_tokens: self.upstream.max_output_tokens,
            refused_parameters: openai::unsupported_parameters(|name| self.upstream.supports(name)),
            ..OpenAiCompatible::default().capabilities()
        }
    }

    fn encode(&self, target: &Target, request: &CompletionRequest) -> Result<(String, Value)> {
        openai::encode(target, request, json!({ "provider": self.upstream.routing() }))
    }

    fn decode(&self, json: &Value) -> Result<Completion, String> {
        let completion = OpenAiCompatible::default().decode(json)?;
        let (expected, actual) = (&self.upstream.display_name, text(&json["provider"]));
        if !expected.is_empty() && !actual.is_empty() && *expected != actual {
            return Err(format!("the reply came from the provider {actual}, and not {expected}"));
        }
        Ok(completion)
    }

    fn parameter_to_drop(&self, message: &str, capabilities: &Capabilities) -> Option<&'static str> {
        OpenAiCompatible::default().parameter_to_drop(message, capabilities)
    }
}

impl Upstream {
    fn from_json(json: &Value) -> Option<Self> {
        Some(Self {
            tag: json["tag"].as_str()?.into(),
            display_name: text(&json["provider_name"]),
            quantisation: json["quantization"].as_str().filter(|name| *name != "unknown").unwrap_or_default().into(),
            supported_parameters: json["supported_parameters"].as_array().into_iter().flatten().map(text).collect(),
            context: count(&json["context_length"]),
            max_output_tokens: count(&json["max_completion_tokens"]).filter(|&tokens| tokens > 0),
        })
    }

    fn supports(&self, parameter: &str) -> bool {
        self.supported_parameters.iter().any(|supported| supported == parameter)
    }

    /// The `provider` field of a request. Without `require_parameters`, OpenRouter would silently drop a parameter that
    /// the upstream does not support.
    fn routing(&self) -> Value {
        let mut routing = json!({ "order": [self.tag], "allow_fallbacks": false, "require_parameters": true });
        if !self.quantisation.is_empty() {
            routing["quantizations"] = json!([self.quantisation]);
        }
        routing
    }

    /// The tag with the quantisation, such as "deepinfra (fp8)".
    fn label(&self) -> String {
        if self.quantisation.is_empty() { self.tag.clone() } else { format!("{} ({})", self.tag, self.quantisation) }
    }

    /// A sort key that puts the best upstream first. It ignores price and load, so that a resumed run makes the same
    /// choice as before.
    fn rank(&self) -> (bool, usize, String) {
        let precision = PRECISIONS.iter().position(|name| *name == self.quantisation).unwrap_or(PRECISIONS.len());
        (!self.supports("top_logprobs"), precision, self.tag.clone())
    }
}

/// Chooses the upstream that the experiment names. If it names none, prefers one that gives log-probabilities, and then
/// the highest precision.
async fn choose_upstream(discovery: &mut Discovery<'_>) -> Result<Upstream> {
    let Endpoint { url, name, upstream: wanted, .. } = discovery.endpoint;
    let path = Vec::from_iter(["models"].into_iter().chain(name.split('/')).chain(["endpoints"]));
    let response = discovery.get(&with_path(url, &path)).await?;
    let mut upstreams: Vec<Upstream> =
        response["data"]["endpoints"].as_array().into_iter().flatten().filter_map(Upstream::from_json).collect();
    upstreams.sort_by_key(Upstream::rank);
    match (upstreams.iter().position(|upstream| wanted.as_ref().is_none_or(|tag| upstream.tag == *tag)), wanted) {
        (Some(index), _) => Ok(upstreams.swap_remove(index)),
        (None, Some(tag)) if !upstreams.is_empty() => {
            Err(Error::Input(unknown_name("`upstream`", tag, upstreams.iter().map(|upstream| upstream.tag.as_str()))))
        }
        (None, _) => Err(Error::Input(format!(
            "the router lists no provider for `{name}`; give one model's `name`, as AUTHOR/MODEL"
        ))),
    }
}
