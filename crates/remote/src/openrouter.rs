//! OpenRouter spreads one model's requests over providers, whose quantisations differ. A run keeps to one of them.

use crate::server::{Server, count, text};
use domain::{
    Error, Result,
    error::{Context, unknown},
};
use reqwest::Url;
use serde_json::{Value, json};

/// From the most precise. Closed models' providers do not state one.
const PRECISIONS: [&str; 9] = ["fp32", "bf16", "fp16", "", "fp8", "int8", "fp6", "fp4", "int4"];

/// One provider's copy of a model.
pub struct Upstream {
    /// What a request names it by.
    pub tag: String,
    /// What a reply names it by.
    pub provider: String,
    /// Empty if it is not stated.
    quantisation: String,
    settings: Vec<String>,
    pub context: Option<usize>,
    /// The most tokens of one reply.
    pub longest_reply: Option<usize>,
}

impl Upstream {
    fn read(json: &Value) -> Option<Self> {
        Some(Self {
            tag: json["tag"].as_str()?.into(),
            provider: text(&json["provider_name"]),
            quantisation: json["quantization"].as_str().filter(|name| *name != "unknown").unwrap_or_default().into(),
            settings: json["supported_parameters"].as_array().into_iter().flatten().map(text).collect(),
            context: count(&json["context_length"]),
            longest_reply: count(&json["max_completion_tokens"]).filter(|&most| most > 0),
        })
    }

    pub fn takes(&self, setting: &str) -> bool {
        self.settings.iter().any(|own| own == setting)
    }

    /// A request's `provider`. Without `require_parameters`, a setting that the provider lacks is dropped in silence.
    pub fn routing(&self) -> Value {
        let mut routing = json!({ "order": [self.tag], "allow_fallbacks": false, "require_parameters": true });
        if !self.quantisation.is_empty() {
            routing["quantizations"] = json!([self.quantisation]);
        }
        routing
    }

    /// "deepinfra (fp8)".
    pub fn phrase(&self) -> String {
        if self.quantisation.is_empty() { self.tag.clone() } else { format!("{} ({})", self.tag, self.quantisation) }
    }

    /// The least is the best. Price and load have no part in it, so that a resumed run chooses as it did before.
    fn rank(&self) -> (bool, usize, String) {
        let precision = PRECISIONS.iter().position(|name| *name == self.quantisation).unwrap_or(PRECISIONS.len());
        (!self.takes("top_logprobs"), precision, self.tag.clone())
    }
}

/// Whether an entry of `/models` is OpenRouter's.
pub fn is_routed(model: &Value) -> bool {
    model["top_provider"].is_object()
}

impl Server {
    /// The provider with the `wanted` tag; or else one that gives log-probabilities, at the highest precision.
    pub async fn choose_upstream(&self, wanted: Option<&str>) -> Result<Upstream> {
        let mut url = Url::parse(&self.url).or_input("`url` is not an address")?;
        if let Ok(mut path) = url.path_segments_mut() {
            path.push("models").extend(self.name.split('/')).push("endpoints");
        }
        let listing = self.get(url.into()).await?;
        let mut all: Vec<Upstream> =
            listing["data"]["endpoints"].as_array().into_iter().flatten().filter_map(Upstream::read).collect();
        all.sort_by_key(Upstream::rank);
        match (all.iter().position(|own| wanted.is_none_or(|tag| own.tag == tag)), wanted) {
            (Some(index), _) => Ok(all.swap_remove(index)),
            (None, Some(tag)) if !all.is_empty() => {
                Err(Error::Input(unknown("`upstream`", tag, all.iter().map(|own| own.tag.as_str()))))
            }
            (None, _) => Err(Error::Input(format!(
                "the router lists no provider for `{}`; give one model's `name`, as AUTHOR/MODEL",
                self.name
            ))),
        }
    }
}
