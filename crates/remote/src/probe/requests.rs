//! Sends probe requests. For a probe, a rejection is a finding and not a failure, so it is returned as an inner error.

use crate::{
    completion::{Completion, CompletionRequest},
    http::{Rejection, RequestError},
    protocols::exact::SHORT_LIST,
    server::{Server, THINKING_TOKENS},
};
use domain::{Result, model::Sampling};

/// Sends one probe, and returns a rejection as the inner error. A redirect or a bad API key says nothing about the
/// model, so either one is an outer error, which ends the probing.
pub async fn try_send(server: &Server, request: CompletionRequest<'_>) -> Result<Result<Completion, Rejection>> {
    match server.send_within_context(request).await {
        Err(RequestError::Rejected(rejection)) if rejection.status >= 400 && rejection.status != 401 => {
            Ok(Err(rejection))
        }
        other => Ok(Ok(other?)),
    }
}

/// Sends the request until the server accepts it, dropping one parameter after each rejection.
pub async fn negotiate(
    server: &mut Server,
    mut request: CompletionRequest<'_>,
) -> Result<Result<Completion, Rejection>> {
    loop {
        if !server.can_be_greedy() {
            // A model that rejects a temperature is taken to be a reasoning model. Its server may reject a token limit
            // that would cut the reasoning short.
            request.sampling = Some(Sampling { temperature: 1.0, top_p: 1.0, top_k: None, seed: 0 });
            request.max_tokens = THINKING_TOKENS;
        }
        let (status, message) = match try_send(server, request).await? {
            Err(Rejection { status: status @ (400 | 422), message }) => (status, message),
            outcome => return Ok(outcome),
        };
        let capabilities = &mut server.target.capabilities;
        match server.provider.parameter_to_drop(&message, capabilities).filter(|name| capabilities.accepts(name)) {
            Some(name) => capabilities.refused_parameters.push(name),
            None => return Ok(Err(Rejection { status, message })),
        }
    }
}

/// Asks for the top N log-probabilities, trying each N in `lengths` until the server gives a list. Returns the N to use
/// in later requests, and the reply that held the list.
pub async fn longest_list(
    server: &Server,
    request: CompletionRequest<'_>,
    lengths: &[usize],
) -> Result<Option<(usize, Completion)>> {
    for &top_logprobs in lengths {
        let Ok(reply) = try_send(server, CompletionRequest { top_logprobs, ..request }).await? else { continue };
        let length = reply.logprobs.first().filter(|first| first.is_complete).map_or(0, |first| first.top.len());
        if length > 1 {
            return Ok(Some((if length > SHORT_LIST { top_logprobs } else { top_logprobs.min(SHORT_LIST) }, reply)));
        }
    }
    Ok(None)
}
