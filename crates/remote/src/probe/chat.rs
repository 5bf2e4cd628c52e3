//! Finds how a server handles chat requests: whether the model reasons, gives log-probabilities, continues a partly
//! written reply, and honours a temperature of 0.

use super::requests::{longest_list, negotiate, try_send};
use crate::{
    completion::{Completion, CompletionRequest, Prompt},
    http::Rejection,
    protocols::{
        chat::{ANSWER_TOKENS, ChatSupport},
        exact::SHORT_LIST,
    },
    server::{SIMPLE_REQUEST, Server, THINKING_TOKENS},
};
use domain::{
    Error, Result,
    model::{Message, ReasoningKind, Role, Sampling},
    parse::markers,
};
use futures::future::try_join_all;
use std::collections::HashSet;

/// The first word of a reply to [`SIMPLE_REQUEST`], which the server is asked to continue.
const REPLY_START: &str = "One";

pub struct ChatProbe {
    pub support: ChatSupport,
    /// The server can continue a partly written reply.
    pub continues: bool,
    /// `None` if the model does not reason before it answers.
    pub reasoning_kind: Option<ReasoningKind>,
    /// The model's name as replies give it.
    pub reply_model: String,
}

/// Probes the server's chat route. The inner error is the server's rejection of the simplest chat request.
pub async fn probe(server: &mut Server) -> Result<Result<ChatProbe, Rejection>> {
    // Forget the parameters that earlier probes dropped: one rejected with a raw prompt may be accepted in a chat.
    server.target.capabilities = server.provider.capabilities();
    let messages = [Message::user(SIMPLE_REQUEST)];
    let request = CompletionRequest::greedy(Prompt::Chat(&messages), 16);
    let mut reply = match negotiate(server, request).await? {
        Ok(reply) => reply,
        Err(rejection) => return Ok(Err(rejection)),
    };

    let ignores_limit = reply.completion_tokens.is_some_and(|written| written > request.max_tokens + 1);
    if reply.cut_short && reasoning_kind(server, &reply).is_none() {
        // If the template opens the reasoning block, only the closing marker reveals it, so let the reply finish.
        reply = try_send(server, CompletionRequest { max_tokens: THINKING_TOKENS, ..request }).await?.unwrap_or(reply);
    }
    let mut probe = ChatProbe {
        support: ChatSupport { opened: markers::closed_without_opening(&reply.text), ..ChatSupport::default() },
        continues: false,
        reasoning_kind: reasoning_kind(server, &reply),
        reply_model: reply.model,
    };
    if probe.reasoning_kind.is_some() || !server.can_be_greedy() {
        return Ok(Ok(probe));
    } else if ignores_limit {
        return Err(Error::Input("the server ignores the limit on a reply's tokens; upgrade it".into()));
    }
    let readout = CompletionRequest { max_tokens: ANSWER_TOKENS, ..request };
    probe.support.listed = longest_list(server, readout, &[SHORT_LIST, 5]).await?.map_or(0, |(listed, _)| listed);

    if let Some(Completion { prompt_tokens: Some(with_start), text, .. }) = try_continuing(server).await? {
        // If the server continued our partial reply, `REPLY_START` made the prompt only a token or two longer. A larger
        // increase means that the server closed the turn and opened another.
        probe.continues = reply.prompt_tokens.is_some_and(|without| (without + 1..=without + 2).contains(&with_start));
        probe.support.repeats_start = probe.continues && text.trim_start().starts_with(REPLY_START);
    }
    Ok(Ok(probe))
}

/// Whether the server samples even at a temperature of 0. Rounding can make a few greedy replies differ, but not nearly
/// all of them.
pub async fn ignores_temperature(server: &Server) -> Result<bool> {
    const REPLIES: u64 = 6;
    let messages = [Message::user("Invent a name for a ship, and explain it.")];
    let ask = |number: u64| {
        // Only the top 31 bits of a seed are sent, so shift `number` into them to keep the seeds distinct.
        let sampling = Some(Sampling { temperature: 0.0, top_p: 1.0, top_k: None, seed: number << 33 });
        server.complete(CompletionRequest { sampling, ..CompletionRequest::greedy(Prompt::Chat(&messages), 32) })
    };
    let replies = try_join_all((0..REPLIES).map(ask)).await?;
    let distinct: HashSet<_> = replies.iter().map(|reply| (&reply.reasoning, &reply.text)).collect();
    Ok(distinct.len() as u64 >= REPLIES - 1)
}

/// Sends a chat that ends in a partly written reply. If the server rejects it, tries again without the provider's
/// continuation parameter.
async fn try_continuing(server: &mut Server) -> Result<Option<Completion>> {
    if server.target.capabilities.never_continues {
        return Ok(None);
    }
    let messages = [Message::user(SIMPLE_REQUEST), Message::new(Role::Assistant, REPLY_START)];
    let request = CompletionRequest::greedy(Prompt::Chat(&messages), 4);
    let mut outcome = try_send(server, request).await?;
    if let (Err(_), Some(parameter)) = (&outcome, server.target.capabilities.continuation_parameter) {
        server.target.capabilities.refused_parameters.push(parameter);
        outcome = try_send(server, request).await?;
    }
    Ok(outcome.ok())
}

fn reasoning_kind(server: &Server, reply: &Completion) -> Option<ReasoningKind> {
    let has_markers = markers::closed_without_opening(&reply.text).is_some()
        || markers::block("", &reply.text, &[]).is_some_and(|block| block.markers.is_some());
    match reply.reasoning_kind {
        None | Some(ReasoningKind::Hidden) if has_markers => Some(ReasoningKind::Full),
        kind => server.provider.reasoning_kind(kind, &server.target.capabilities),
    }
}
