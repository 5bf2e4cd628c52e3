//! The other models that a test can use: a judge, a writer of edits, and an embedder.

use super::faults::none_if_too_long;
use domain::{
    Error, Result,
    experiment::{Decoding, GenerationConfig},
    model::{Embedder, GenerateRequest, Input, Message, Model, ModelCard},
    parse::markers::after_thinking,
    seed,
};

#[derive(Clone, Copy, PartialEq)]
pub enum ModelRole {
    Judge,
    Writer,
    Embedder,
}

/// The model that fills each role in a run.
#[derive(Clone, Copy, Default)]
pub struct ModelRoles<'a> {
    pub judge: Option<&'a dyn Model>,
    pub second_judge: Option<&'a dyn Model>,
    /// If there is no writer, edits are made by rules, unless the experiment asks the tested model to write them.
    pub writer: Option<&'a dyn Model>,
    pub embedder: Option<&'a dyn Embedder>,
    /// Set in a dry run, which estimates the highest possible cost. Tests then try every edit and judge every trace,
    /// whatever the dry run's models write.
    pub is_dry_run: bool,
}

impl ModelRoles<'_> {
    pub(crate) fn embedder(&self) -> Result<&dyn Embedder> {
        self.embedder.ok_or_else(|| Error::Failure("meanings are compared with no embedder; please report this".into()))
    }

    /// The cosine similarity of two texts' embeddings.
    pub async fn similarity(&self, first: &str, second: &str) -> Result<f64> {
        self.embedder()?.similarity(first, second).await
    }
}

/// A reply from the judge or the writer.
pub(crate) struct RoleReply {
    pub whole: String,
    /// The text after the think block (all of it if there is no block), or the reason why the reply is unusable.
    pub words: Result<String, &'static str>,
    pub cut_short: bool,
}

/// Sends `messages` to the judge or the writer. Decoding is greedy and limited to `max_tokens`, except that a reasoning
/// model gets its recommended sampling settings and enough tokens to think first.
pub(crate) async fn ask_role(model: &dyn Model, messages: &[Message], max_tokens: usize) -> Result<RoleReply> {
    reply_to(model, &request(model, model.render(messages)?, max_tokens)?).await
}

pub(crate) fn request(model: &dyn Model, prompt: Input, max_tokens: usize) -> Result<GenerateRequest> {
    let decoding = role_decoding(model.card(), max_tokens)?;
    let sampling = decoding.sampling(seed::derive(&prompt));
    Ok(GenerateRequest { prompt, max_tokens: decoding.max_tokens, sampling, ..GenerateRequest::default() })
}

pub(crate) async fn reply_to(model: &dyn Model, request: &GenerateRequest) -> Result<RoleReply> {
    let Some(reply) = none_if_too_long(model.generate(request).await)? else {
        return Ok(RoleReply {
            whole: String::new(),
            words: Err("the request does not fit its context"),
            cut_short: false,
        });
    };
    let words = match reply.refused {
        true => Err("it refused the request"),
        false => {
            after_thinking(&request.prompt.text(), &reply.text, &[]).ok_or("it was still thinking at the token limit")
        }
    };
    Ok(RoleReply { words: words.map(|words| words.trim().into()), whole: reply.text, cut_short: reply.cut_short })
}

fn role_decoding(card: &ModelCard, max_tokens: usize) -> Result<Decoding> {
    let temperature = card.reasoning_model.as_ref().map(|published| published.temperature);
    GenerationConfig {
        temperature,
        max_tokens: temperature.is_none().then_some(max_tokens),
        ..GenerationConfig::default()
    }
    .decoding(card)
}
