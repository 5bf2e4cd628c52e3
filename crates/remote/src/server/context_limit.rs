//! Fits a request into the model's context.
//!
//! Some servers stop a reply where the context ends. Others reject any request whose `max_tokens` could exceed it.

use super::Server;
use crate::{
    completion::{Completion, CompletionRequest},
    http::RequestError,
};

impl Server {
    /// Lowers `max_tokens` until the server accepts the request. The request fails as too long only if the prompt alone
    /// leaves no room in the context for a reply.
    pub async fn send_within_context(&self, request: CompletionRequest<'_>) -> Result<Completion, RequestError> {
        let output_limit = self.target.capabilities.max_output_tokens.unwrap_or(usize::MAX);
        let request = CompletionRequest { max_tokens: request.max_tokens.min(output_limit), ..request };
        let context = match self.send(request).await {
            Err(RequestError::Rejected(rejection)) if rejection.is_too_long() && request.max_tokens > 1 => {
                rejection.stated_context().unwrap_or(self.target.context)
            }
            outcome => return outcome,
        };
        // Not every error message gives the prompt's length, so we take it from the usage of a one-token reply.
        let shortest = self.send(CompletionRequest { max_tokens: 1, ..request }).await?;
        // One token is left spare, because some servers refuse to fill the context completely.
        let room = shortest.prompt_tokens.map(|prompt| context.saturating_sub(prompt + 1));
        let mut max_tokens = room.filter(|&room| room < request.max_tokens).unwrap_or(request.max_tokens / 2);
        while max_tokens > 1 {
            match self.send(CompletionRequest { max_tokens, ..request }).await {
                Err(RequestError::Rejected(rejection)) if rejection.is_too_long() => max_tokens /= 2,
                outcome => return outcome,
            }
        }
        Ok(shortest)
    }
}
