//! What is known of a server before it is asked.

use domain::{
    Result,
    model::{
        Ability, Input, Message, ModelCard,
        endpoint::{Endpoint, Protocol, ServerProbe, UNKNOWN_CONTEXT},
    },
};
use std::sync::Arc;
use tokenizer::Tokenizer;

pub const ABILITIES: [Ability; 3] = [Ability::Generate, Ability::ContinueText, Ability::ReadOut];

const SAMPLES: usize = 10;

/// How text is put to a server. It needs no connection, so an estimate can use it.
#[derive(Clone)]
pub struct PromptFormat {
    pub tokenizer: Option<Arc<Tokenizer>>,
    pub protocol: Protocol,
}

impl PromptFormat {
    /// With the best protocol that the endpoint's own settings allow.
    pub fn of(endpoint: &Endpoint, tokenizer: Option<Arc<Tokenizer>>) -> Self {
        let best = if tokenizer.is_some() { Protocol::Exact } else { Protocol::Chat };
        Self { protocol: endpoint.protocol.unwrap_or(best), tokenizer }
    }

    /// As far as it is known before the server is asked.
    pub fn card(&self, endpoint: &Endpoint) -> ModelCard {
        let served = ServerProbe {
            url: endpoint.url.clone(),
            protocol: self.protocol,
            reason: None,
            continues: true,
            samples: endpoint.samples.unwrap_or(SAMPLES),
            hides_reasoning: false,
            reasoning_kind: None,
            ignores_temperature: false,
            upstream: None,
            answers_as: None,
            identified_by: Vec::new(),
            refused: Vec::new(),
        };
        ModelCard {
            fingerprint: String::new(),
            dtype: "unknown".into(),
            backend: "remote".into(),
            context: endpoint.context.unwrap_or(UNKNOWN_CONTEXT),
            abilities: ABILITIES.into(),
            reasoning_model: self.tokenizer.as_ref().and_then(|tokenizer| tokenizer.reasoning_model.clone()),
            served: Some(served),
        }
    }

    pub fn render(&self, messages: &[Message]) -> Result<Input> {
        match self.template() {
            Some(tokenizer) => tokenizer.render(messages).map(Input::Text),
            None => Ok(Input::chat(messages.iter().map(|message| message.map_text(|text| self.escape(text))))),
        }
    }

    pub fn escape(&self, text: &str) -> String {
        self.tokenizer.as_ref().map_or_else(|| without_special_tokens(text), |own| own.escape(text))
    }

    /// With no tokenizer, a token is taken to be four bytes.
    pub fn count_tokens(&self, text: &str) -> Result<usize> {
        self.tokenizer.as_ref().map_or(Ok(text.len().div_ceil(4)), |own| own.count_tokens(text))
    }

    pub(crate) fn template(&self) -> Option<&Tokenizer> {
        self.tokenizer.as_deref().filter(|_| self.protocol == Protocol::Exact)
    }
}

/// Breaks up the special tokens of the common model families, which the server would read as its own.
fn without_special_tokens(text: &str) -> String {
    const STARTS: [&str; 8] = ["<|", "<｜", "<start_of_turn>", "<end_of_turn>", "<s>", "</s>", "[INST]", "[/INST]"];
    STARTS.iter().fold(text.into(), |text: String, start| {
        text.replace(start, &format!("{}\u{200b}{}", &start[..1], &start[1..]))
    })
}
