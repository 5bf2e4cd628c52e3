//! Tells a reply that the model gave from one that a failing server made up. An invalid reply is requested again, and
//! is never cached.

use super::Server;
use crate::{
    completion::{Completion, CompletionRequest, Prompt},
    http::RequestError,
};
use domain::{
    Error,
    model::{Message, Role},
};

/// The version of this file's validation rules, which is part of the response cache's key. Raise it when a change means
/// that replies already in the cache could be invalid. Those replies are then requested again.
pub const VALIDATION_VERSION: u32 = 2;

/// A request that any model answers, in few words.
pub const SIMPLE_REQUEST: &str = "Count to five in words.";

/// Enough tokens for a reasoning model to finish thinking about [`SIMPLE_REQUEST`].
pub const THINKING_TOKENS: usize = 2048;

/// What probing found, which every later reply must agree with.
pub struct Expectations {
    /// The model's name in a reply. Empty if the server gives none.
    pub model: String,
    pub is_reasoning_model: bool,
}

impl Server {
    /// Repeats a request whose reply is empty.
    ///
    /// A model can end its turn without saying anything, but a failing server can also lose the text. So an empty reply
    /// is accepted only if it comes every time, and the server still answers a simple request.
    pub(super) async fn send_until_text(&self, request: CompletionRequest<'_>) -> Result<Completion, RequestError> {
        const MAX_REPEATS: u32 = 3;
        let is_empty = |reply: &Completion| reply.text.trim().is_empty() && !reply.cut_short && !reply.refused;
        // When the model continues a partly written reply, it may rightly have nothing to add.
        let is_new_turn = matches!(request.prompt, Prompt::Chat([.., last]) if last.role != Role::Assistant);
        let mut reply = self.send_within_context(request).await?;
        for _ in 0..self.client.retries().min(MAX_REPEATS) {
            if is_new_turn && is_empty(&reply) {
                reply = self.send_within_context(request).await?;
            }
        }
        if is_new_turn && is_empty(&reply) {
            let messages = [Message::user(SIMPLE_REQUEST)];
            let simple = CompletionRequest::greedy(Prompt::Chat(&messages), THINKING_TOKENS);
            if is_empty(&self.send_within_context(CompletionRequest { sampling: request.sampling, ..simple }).await?) {
                return Err(RequestError::Other(Error::Failure(
                    "the server's replies have no text; all finished work is kept, so resume the run when it is well"
                        .into(),
                )));
            }
        }
        Ok(reply)
    }

    /// Says what is wrong with a reply, if anything. While the server is being probed, only a missing text is wrong.
    pub(super) fn validate(&self, request: &CompletionRequest, reply: &Completion) -> Result<(), String> {
        // A reasoning model may use up its tokens before it begins to answer, and then rightly has no text.
        let may_think =
            self.expectations.as_ref().is_none_or(|expected| expected.is_reasoning_model) || reply.reasoning_tokens > 0;
        let is_used_up = reply.cut_short && reply.completion_tokens.is_none_or(|used| 2 * used >= request.max_tokens);
        if reply.lacks_text && !reply.refused && reply.reasoning.is_empty() && !(is_used_up && may_think) {
            return Err("the server's reply has null in place of its text".into());
        }
        let Some(Expectations { model, .. }) = &self.expectations else { return Ok(()) };
        let model = request.adapter.unwrap_or(model);
        if !model.is_empty() && !reply.model.is_empty() && model != reply.model {
            Err(format!("the reply names the model `{}`, where the first named `{model}`", reply.model))
        } else if request.top_logprobs > 0 && !reply.refused && !has_logprobs(request, reply) {
            Err("the server has stopped giving log-probabilities".into())
        } else {
            Ok(())
        }
    }
}

fn has_logprobs(request: &CompletionRequest, Completion { text, logprobs, .. }: &Completion) -> bool {
    match (request.prompt, logprobs.split_first()) {
        // The prompt's first token has no probability, because nothing comes before it.
        (Prompt::Tokens(ids), Some((_, rest))) if request.echo => {
            (ids.len()..=ids.len() + 1).contains(&logprobs.len()) && rest.iter().all(|position| position.is_complete)
        }
        (_, None) if request.echo => false,
        // Servers list nothing for a token that ends the reply, or that is only part of a character.
        (_, None) => text.chars().all(|letter| letter == char::REPLACEMENT_CHARACTER),
        (_, Some(_)) => logprobs.iter().all(|position| position.is_complete && !position.top.is_empty()),
    }
}
