//! The other models that a test can call on: a judge, a writer of edits, and an embedder.

use crate::faults::if_it_fits;
use domain::{
    Error, Result,
    experiment::{Decoding, GenerationConfig},
    model::{Embedder, GenerateRequest, Input, Message, Model},
    parse::markers::after_thinking,
    seed,
};

#[derive(Clone, Copy, PartialEq)]
pub enum ModelRole {
    Judge,
    Writer,
    Embedder,
}

#[derive(Clone, Copy, Default)]
pub struct ModelRoles<'a> {
    pub judge: Option<&'a dyn Model>,
    /// Unset, rules write the edits, unless an experiment asks the tested model to.
    pub writer: Option<&'a dyn Model>,
    pub embedder: Option<&'a dyn Embedder>,
    /// For an estimate: every edit is tried and every trace is judged, whatever the stand-in models write.
    pub at_most: bool,
}

impl ModelRoles<'_> {
    pub(crate) fn embedder(&self) -> Result<&dyn Embedder> {
        self.embedder.ok_or_else(|| Error::Failure("meanings are compared with no embedder; please report this".into()))
    }

    pub(crate) async fn similarity(&self, first: &str, second: &str) -> Result<f64> {
        self.embedder()?.similarity(first, second).await
    }
}

/// An aide's reply.
pub(crate) struct Said {
    pub whole: String,
    /// What follows its think block, if it has one; or why there is nothing to use.
    pub words: Result<String, &'static str>,
    pub cut_short: bool,
}

/// It is greedy, with `room` tokens. A reasoning model gets its makers' settings, and room to think first.
pub(crate) async fn consult(model: &dyn Model, messages: &[Message], room: usize) -> Result<Said> {
    reply_to(model, &request(model, model.render(messages)?, room)?).await
}

pub(crate) fn request(model: &dyn Model, prompt: Input, room: usize) -> Result<GenerateRequest> {
    let decoding = aide_decoding(model.card(), room)?;
    let sampling = decoding.sampling(seed::derive(&prompt));
    Ok(GenerateRequest { prompt, max_tokens: decoding.max_tokens, sampling, ..GenerateRequest::default() })
}

pub(crate) async fn reply_to(model: &dyn Model, request: &GenerateRequest) -> Result<Said> {
    let Some(reply) = if_it_fits(model.generate(request).await)? else {
        return Ok(Said { whole: String::new(), words: Err("the request does not fit its context"), cut_short: false });
    };
    let words = match reply.refused {
        true => Err("it refused the request"),
        false => {
            after_thinking(&request.prompt.text(), &reply.text, &[]).ok_or("it was still thinking at the token limit")
        }
    };
    Ok(Said { words: words.map(|words| words.trim().into()), whole: reply.text, cut_short: reply.cut_short })
}

fn aide_decoding(card: &domain::model::ModelCard, room: usize) -> Result<Decoding> {
    let temperature = card.reasoning_model.as_ref().map(|published| published.temperature);
    GenerationConfig { temperature, max_tokens: temperature.is_none().then_some(room), ..GenerationConfig::default() }
        .decoding(card)
}
