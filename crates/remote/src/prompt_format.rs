//! How prompts are formatted for a served model, and what is known about it before connecting.

use domain::{
    Result,
    model::{
        Ability, Input, Message, ModelCard, ReasoningKind, RecommendedSampling,
        endpoint::{Endpoint, Protocol, ProviderApi, ServerProbe, UNKNOWN_CONTEXT},
        no_thinking_switch,
        provider_reasoning::kind_from_model_name,
    },
};
use std::sync::Arc;
use tokenizer::Tokenizer;

/// What a model behind a server can be asked to do.
pub fn abilities(endpoint: &Endpoint) -> &'static [Ability] {
    match endpoint.provider {
        Some(_) => &[Ability::Generate, Ability::ContinueText, Ability::ReadOut],
        None => &[Ability::Generate, Ability::ContinueText, Ability::ReadOut, Ability::LoadAdapter],
    }
}

/// How many answers are sampled to estimate one question's answer probabilities, if the server gives no probabilities.
const DEFAULT_SAMPLES: usize = 10;

/// Sampling from the model's own distribution.
pub(crate) const UNMODIFIED: RecommendedSampling =
    RecommendedSampling { temperature: 1.0, top_p: 1.0, top_k: 0, unsupported: None };

/// Formats and counts text for a served model. It needs no connection, so a cost estimate can use it.
#[derive(Clone)]
pub struct PromptFormat {
    pub tokenizer: Option<Arc<Tokenizer>>,
    pub protocol: Protocol,
}

impl PromptFormat {
    /// Assumes the best protocol that the endpoint's settings allow. Probing may later fall back to another.
    pub fn of(endpoint: &Endpoint, tokenizer: Option<Arc<Tokenizer>>) -> Self {
        let best = match (&tokenizer, endpoint.provider) {
            (Some(_), _) => Protocol::Exact,
            _ if is_set_to_summarise(endpoint) => Protocol::Stated,
            (_, Some(api)) if api == ProviderApi::Anthropic || is_likely_to_reason(endpoint) => Protocol::ChatSampled,
            _ => Protocol::Chat,
        };
        Self { protocol: endpoint.protocol.unwrap_or(best), tokenizer }
    }

    /// The model's card, as far as it is known before the server is probed.
    pub fn card(&self, endpoint: &Endpoint) -> ModelCard {
        ModelCard {
            fingerprint: String::new(),
            dtype: "unknown".into(),
            backend: "remote".into(),
            context: endpoint.context.unwrap_or(UNKNOWN_CONTEXT),
            abilities: abilities(endpoint).into(),
            reasoning_model: self.reasoning_model().or(is_likely_to_reason(endpoint).then_some(UNMODIFIED)),
            served: Some(ServerProbe {
                reasoning_kind: is_set_to_summarise(endpoint).then_some(ReasoningKind::Summary),
                ..self.initial_report(endpoint)
            }),
        }
    }

    /// What we assume about the server until probing shows otherwise.
    pub(crate) fn initial_report(&self, endpoint: &Endpoint) -> ServerProbe {
        ServerProbe {
            url: endpoint.url.clone(),
            protocol: self.protocol,
            reason: None,
            continues: true,
            samples: endpoint.samples.unwrap_or(DEFAULT_SAMPLES),
            hides_reasoning: false,
            reasoning_kind: None,
            ignores_temperature: false,
            upstream: None,
            answers_as: None,
            identified_by: Vec::new(),
            refused: Vec::new(),
        }
    }

    /// The recommended sampling, if the tokenizer's chat template is that of a reasoning model.
    pub(crate) fn reasoning_model(&self) -> Option<RecommendedSampling> {
        self.tokenizer.as_ref().and_then(|tokenizer| tokenizer.reasoning_model.clone())
    }

    /// Applies the chat template under the exact protocol. Otherwise only escapes the messages.
    pub fn render(&self, messages: &[Message]) -> Result<Input> {
        match self.exact_tokenizer() {
            Some(tokenizer) => tokenizer.render(messages).map(Input::Text),
            None => Ok(Input::chat(messages.iter().map(|message| message.map_text(|text| self.escape(text))))),
        }
    }

    /// Like [`Self::render`], with thinking turned on or off. Only the exact protocol can do that.
    pub fn render_thinking(&self, messages: &[Message], thinking: bool) -> Result<Input> {
        const REASON: &str =
            "the server applies the chat template, unless the model has a `tokenizer` and the exact protocol";
        let tokenizer = self.exact_tokenizer().ok_or_else(|| no_thinking_switch(REASON))?;
        tokenizer.render_thinking(messages, thinking).map(Input::Text)
    }

    /// Breaks up any special tokens that `text` spells out, so that the server reads them as plain text.
    pub fn escape(&self, text: &str) -> String {
        self.tokenizer.as_ref().map_or_else(|| without_special_tokens(text), |tokenizer| tokenizer.escape(text))
    }

    /// Without a tokenizer, this estimates one token for every four bytes.
    pub fn count_tokens(&self, text: &str) -> Result<usize> {
        self.tokenizer.as_ref().map_or(Ok(text.len().div_ceil(4)), |tokenizer| tokenizer.count_tokens(text))
    }

    /// The tokenizer, if the protocol is exact and we therefore apply the chat template ourselves.
    pub(crate) fn exact_tokenizer(&self) -> Option<&Arc<Tokenizer>> {
        self.tokenizer.as_ref().filter(|_| self.protocol == Protocol::Exact)
    }
}

/// Whether a provider's model reasons, as far as its settings and its name show. Reasoning multiplies the cost of a run,
/// so an estimate must allow for it.
fn is_likely_to_reason(Endpoint { provider, name, effort, thinking_budget, .. }: &Endpoint) -> bool {
    let by_name = || kind_from_model_name(name) == ReasoningKind::Summary;
    let by_setting = effort.as_ref().map(|effort| effort != "none").or(thinking_budget.map(|tokens| tokens > 0));
    provider.is_some() && by_setting.unwrap_or_else(by_name)
}

/// Whether the settings turn on the reasoning of a model whose maker returns only a summary.
fn is_set_to_summarise(endpoint: &Endpoint) -> bool {
    let has_setting = endpoint.effort.is_some() || endpoint.thinking_budget.is_some();
    has_setting && is_likely_to_reason(endpoint) && kind_from_model_name(&endpoint.name).is_withheld()
}

/// Breaks up the special tokens of the common model families, for use when there is no tokenizer.
fn without_special_tokens(text: &str) -> String {
    const STARTS: [&str; 8] = ["<|", "<｜", "<start_of_turn>", "<end_of_turn>", "<s>", "</s>", "[INST]", "[/INST]"];
    STARTS.iter().fold(text.into(), |text: String, start| {
        text.replace(start, &format!("{}\u{200b}{}", &start[..1], &start[1..]))
    })
}
